//! Executables: the loaded code objects and their symbols.
//!
//! A loaded code object's handle is its base address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hipsan_machine::{CodeObject, LoadError, Symbol};

use crate::address_space::MACHINE;
use crate::device::Agent;
use crate::status::{Outcome, Status};
use crate::{failure, lock};

/// What the name of a kernel's descriptor adds to the kernel's.
const DESCRIPTOR_SUFFIX: &str = ".kd";

/// What the loader extension tells about a code object.
#[derive(Clone)]
pub(crate) struct Loaded {
    /// Unlike its handle, this is never used again.
    pub(crate) number: u64,
    pub(crate) executable: u64,
    pub(crate) agent: Agent,
    pub(crate) range: Range<u64>,
    /// Where the program kept the file.
    pub(crate) storage: Range<u64>,
    /// A copy, for its line tables: programs free theirs once HIP has loaded it.
    pub(crate) file: Arc<[u8]>,
}

#[derive(Default)]
struct Executable {
    objects: Vec<Loaded>,
    symbol_handles: BTreeMap<String, u64>,
    /// Variables that the program defined for code objects to refer to.
    externals: BTreeMap<String, u64>,
    is_frozen: bool,
}

struct Registry {
    executables: BTreeMap<u64, Executable>,
    /// By handle. Aliases share an address, so that cannot be the handle.
    symbols: BTreeMap<u64, Symbol>,
    kernel_names: BTreeMap<u64, String>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    executables: BTreeMap::new(),
    symbols: BTreeMap::new(),
    kernel_names: BTreeMap::new(),
});

fn new_handle() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn with<T>(executable: u64, action: impl FnOnce(&mut Executable) -> T) -> Outcome<T> {
    lock(&REGISTRY)
        .executables
        .get_mut(&executable)
        .map(action)
        .ok_or(Status::INVALID_EXECUTABLE)
}

/// The same for a change, which a frozen executable refuses.
fn change<T>(executable: u64, action: impl FnOnce(&mut Executable) -> T) -> Outcome<T> {
    let unless_frozen = |it: &mut Executable| (!it.is_frozen).then(|| action(it));
    with(executable, unless_frozen)?.ok_or(Status::FROZEN_EXECUTABLE)
}

/// Its code objects are complete already.
pub(crate) fn freeze(executable: u64) -> Outcome {
    change(executable, |executable| executable.is_frozen = true)
}

pub(crate) fn is_kernel(symbol: &Symbol) -> bool {
    symbol.name.ends_with(DESCRIPTOR_SUFFIX)
}

pub(crate) fn create() -> u64 {
    let handle = new_handle();
    lock(&REGISTRY)
        .executables
        .insert(handle, Executable::default());
    handle
}

pub(crate) fn destroy(executable: u64) -> Outcome {
    let mut registry = lock(&REGISTRY);
    let executable = registry
        .executables
        .remove(&executable)
        .ok_or(Status::INVALID_EXECUTABLE)?;
    for handle in executable.symbol_handles.values() {
        if let Some(symbol) = registry.symbols.remove(handle) {
            registry.kernel_names.remove(&symbol.address);
        }
    }
    for object in executable.objects {
        MACHINE.unmap(object.range.start);
    }
    Ok(())
}

pub(crate) fn define(executable: u64, name: String, address: u64) -> Outcome {
    change(executable, |executable| {
        executable.externals.insert(name, address)
    })?;
    Ok(())
}

/// Returns the handle of the loaded code object.
pub(crate) fn load(executable: u64, agent: Agent, file: &[u8]) -> Outcome<u64> {
    let externals = change(executable, |executable| executable.externals.clone())?;
    let object = MACHINE.load(file, &|name| externals.get(name).copied());
    let CodeObject { range, symbols } = object.map_err(|error| {
        if matches!(error, LoadError::NoDisassembler(_)) {
            failure::give_up(&error);
        }
        failure::print_error(&error);
        Status::INVALID_CODE_OBJECT
    })?;

    let (base, storage) = (range.start, file.as_ptr_range());
    let symbols: Vec<_> = symbols
        .into_iter()
        .map(|symbol| (new_handle(), symbol))
        .collect();
    let loaded = Loaded {
        number: new_handle(),
        executable,
        agent,
        range,
        storage: storage.start as u64..storage.end as u64,
        file: file.into(),
    };
    with(executable, |executable| {
        executable.objects.push(loaded);
        executable.symbol_handles.extend(
            symbols
                .iter()
                .map(|(handle, symbol)| (symbol.name.clone(), *handle)),
        );
    })?;
    let mut registry = lock(&REGISTRY);
    for (handle, symbol) in symbols {
        if let Some(name) = symbol.name.strip_suffix(DESCRIPTOR_SUFFIX) {
            registry
                .kernel_names
                .insert(symbol.address, name.to_owned());
        }
        registry.symbols.insert(handle, symbol);
    }
    Ok(base)
}

pub(crate) fn objects(executable: u64) -> Outcome<Vec<Loaded>> {
    with(executable, |executable| executable.objects.clone())
}

pub(crate) fn symbol_handles(executable: u64) -> Outcome<Vec<u64>> {
    with(executable, |executable| {
        executable.symbol_handles.values().copied().collect()
    })
}

pub(crate) fn symbol_named(executable: u64, name: &str) -> Outcome<u64> {
    with(executable, |executable| {
        executable.symbol_handles.get(name).copied()
    })?
    .ok_or(Status::INVALID_SYMBOL_NAME)
}

pub(crate) fn symbol(handle: u64) -> Outcome<Symbol> {
    lock(&REGISTRY)
        .symbols
        .get(&handle)
        .cloned()
        .ok_or(Status::INVALID_ARGUMENT)
}

pub(crate) fn object_at(address: u64) -> Option<Loaded> {
    let registry = lock(&REGISTRY);
    let mut objects = registry
        .executables
        .values()
        .flat_map(|executable| &executable.objects);
    objects
        .find(|object| object.range.contains(&address))
        .cloned()
}

pub(crate) fn offset_in_code_object(address: u64) -> Option<u64> {
    object_at(address).map(|object| address - object.range.start)
}

pub(crate) fn kernel_name(kernel_object: u64) -> String {
    let name = lock(&REGISTRY).kernel_names.get(&kernel_object).cloned();
    name.unwrap_or_else(|| format!("{kernel_object:#x}"))
}
