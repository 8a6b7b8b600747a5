//! Executables: the loaded code objects and their symbols.
//!
//! A loaded code object's handle is its base address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use hipsan_machine::{CodeObject, KernelDescriptor, LoadError, Machine, Symbol};

use crate::client::{self, Client};
use crate::lock;
use crate::status::{Outcome, Status};
use crate::topology::Agent;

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

#[derive(Default)]
struct Registry {
    executables: BTreeMap<u64, Executable>,
    /// By handle. Aliases share an address, so that cannot be the handle.
    symbols: BTreeMap<u64, Symbol>,
    kernel_names: BTreeMap<u64, String>,
}

pub(crate) struct Executables {
    machine: Arc<Machine>,
    client: Arc<Client>,
    registry: Mutex<Registry>,
    next_handle: AtomicU64,
}

impl Executables {
    pub(crate) fn new(machine: &Arc<Machine>, client: &Arc<Client>) -> Self {
        Self {
            machine: Arc::clone(machine),
            client: Arc::clone(client),
            registry: Mutex::default(),
            next_handle: AtomicU64::new(1),
        }
    }

    fn new_handle(&self) -> u64 {
        self.next_handle.fetch_add(1, Ordering::Relaxed)
    }

    fn with<T>(&self, executable: u64, action: impl FnOnce(&mut Executable) -> T) -> Outcome<T> {
        lock(&self.registry)
            .executables
            .get_mut(&executable)
            .map(action)
            .ok_or(Status::INVALID_EXECUTABLE)
    }

    /// The same for a change, which a frozen executable refuses.
    fn change<T>(&self, executable: u64, action: impl FnOnce(&mut Executable) -> T) -> Outcome<T> {
        let unless_frozen = |it: &mut Executable| (!it.is_frozen).then(|| action(it));
        self.with(executable, unless_frozen)?
            .ok_or(Status::FROZEN_EXECUTABLE)
    }

    /// Its code objects are complete already.
    pub(crate) fn freeze(&self, executable: u64) -> Outcome {
        self.change(executable, |executable| executable.is_frozen = true)
    }

    pub(crate) fn create(&self) -> u64 {
        let handle = self.new_handle();
        lock(&self.registry)
            .executables
            .insert(handle, Executable::default());
        handle
    }

    pub(crate) fn destroy(&self, executable: u64) -> Outcome {
        let mut registry = lock(&self.registry);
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
            self.machine.unmap(object.range.start);
        }
        Ok(())
    }

    pub(crate) fn define(&self, executable: u64, name: String, address: u64) -> Outcome {
        self.change(executable, |executable| {
            executable.externals.insert(name, address)
        })?;
        Ok(())
    }

    /// Returns the handle of the loaded code object.
    pub(crate) fn load(
        &self,
        executable: u64,
        agent: Agent,
        file: &[u8],
        storage: Range<u64>,
    ) -> Outcome<u64> {
        let externals = self.change(executable, |executable| executable.externals.clone())?;
        let object = self
            .machine
            .load(file, &|name| externals.get(name).copied());
        let CodeObject { range, symbols } = object.map_err(|error| {
            if matches!(error, LoadError::NoDisassembler(_)) {
                self.client.give_up(&error);
            }
            client::print_error(&error);
            Status::INVALID_CODE_OBJECT
        })?;

        let base = range.start;
        let symbols: Vec<_> = symbols
            .into_iter()
            .map(|symbol| (self.new_handle(), symbol))
            .collect();
        let loaded = Loaded {
            number: self.new_handle(),
            executable,
            agent,
            range,
            storage,
            file: file.into(),
        };
        self.with(executable, |executable| {
            executable.objects.push(loaded);
            executable.symbol_handles.extend(
                symbols
                    .iter()
                    .map(|(handle, symbol)| (symbol.name.clone(), *handle)),
            );
        })?;
        let mut registry = lock(&self.registry);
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

    pub(crate) fn objects(&self, executable: u64) -> Outcome<Vec<Loaded>> {
        self.with(executable, |executable| executable.objects.clone())
    }

    pub(crate) fn symbol_handles(&self, executable: u64) -> Outcome<Vec<u64>> {
        self.with(executable, |executable| {
            executable.symbol_handles.values().copied().collect()
        })
    }

    pub(crate) fn symbol_named(&self, executable: u64, name: &str) -> Outcome<u64> {
        self.with(executable, |executable| {
            executable.symbol_handles.get(name).copied()
        })?
        .ok_or(Status::INVALID_SYMBOL_NAME)
    }

    pub(crate) fn symbol(&self, handle: u64) -> Outcome<Symbol> {
        lock(&self.registry)
            .symbols
            .get(&handle)
            .cloned()
            .ok_or(Status::INVALID_ARGUMENT)
    }

    pub(crate) fn descriptor(&self, kernel: &Symbol) -> Outcome<KernelDescriptor> {
        KernelDescriptor::read(self.machine.memory(), kernel.address)
            .map_err(|_| Status::INVALID_ARGUMENT)
    }

    pub(crate) fn object_at(&self, address: u64) -> Option<Loaded> {
        let registry = lock(&self.registry);
        let mut objects = registry
            .executables
            .values()
            .flat_map(|executable| &executable.objects);
        objects
            .find(|object| object.range.contains(&address))
            .cloned()
    }

    pub(crate) fn offset_in_code_object(&self, address: u64) -> Option<u64> {
        self.object_at(address)
            .map(|object| address - object.range.start)
    }

    pub(crate) fn kernel_name(&self, kernel_object: u64) -> String {
        let name = lock(&self.registry)
            .kernel_names
            .get(&kernel_object)
            .cloned();
        name.unwrap_or_else(|| format!("{kernel_object:#x}"))
    }
}

pub(crate) fn is_kernel(symbol: &Symbol) -> bool {
    symbol.name.ends_with(DESCRIPTOR_SUFFIX)
}
