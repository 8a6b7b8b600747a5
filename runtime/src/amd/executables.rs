//! Follows the loading of code objects: binds the checked ones, and learns every kernel's name.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Context, Result};
use hipsan_abi::symbols;
use hipsan_host::demangle;

use super::hsa::{self, Handle, LoaderTable, SUCCESS, Status, attribute, check};
use super::{agent, hip};
use crate::device::DeviceId;
use crate::interpose::exports;
use crate::launches::Kernel;
use crate::objects::{Kind, Layer, Object};
use crate::process::{lock, with_session};
use crate::session::Session;

const LOADER_EXTENSION: u16 = 0x201;
const LOAD_BASE: u32 = 9;
const LOAD_SIZE: u32 = 10;
const SYMBOL_TYPE: u32 = 0;
const SYMBOL_NAME_LENGTH: u32 = 1;
const SYMBOL_NAME: u32 = 2;
const SYMBOL_STACK_SIZE: u32 = 14;
const SYMBOL_HAS_DYNAMIC_STACK: u32 = 15;
const SYMBOL_VARIABLE_ADDRESS: u32 = 21;
const SYMBOL_KERNEL_OBJECT: u32 = 22;
const TYPE_KERNEL: u32 = 1;
/// HIP's own kernels, which count as neither checked nor unchecked.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";

#[derive(Clone)]
pub(super) struct LoadedKernel {
    pub(super) kernel: Kernel,
    /// If it may recurse, so that its launches choose the size of its stack: the least that it needs.
    pub(super) least_stack: Option<u32>,
}

struct CodeObject {
    executable: Handle,
    agent: Handle,
    addresses: Range<u64>,
}

static CODE_OBJECTS: Mutex<Vec<CodeObject>> = Mutex::new(Vec::new());
/// By the address of their descriptors.
static KERNELS: Mutex<BTreeMap<u64, LoadedKernel>> = Mutex::new(BTreeMap::new());

pub(super) fn kernel(descriptor: u64) -> Option<LoadedKernel> {
    lock(&KERNELS).get(&descriptor).cloned()
}

exports! {
    fn hsa_executable_load_agent_code_object(
        executable: Handle, agent: Handle, reader: Handle, options: *const c_char, loaded: *mut Handle,
    ) -> Status {
        let mut own = 0;
        let loaded = loaded.as_mut().unwrap_or(&mut own);
        let status = hsa::hsa_executable_load_agent_code_object(executable, agent, reader, options, loaded);
        if status == SUCCESS {
            with_session(|session| load(session, executable, agent, *loaded));
        }
        status
    }

    /// The image only reaches the device during the real call, so it is bound afterwards.
    fn hsa_executable_freeze(executable: Handle, options: *const c_char) -> Status {
        let status = hsa::hsa_executable_freeze(executable, options);
        if status == SUCCESS {
            with_session(|session| bind(session, executable));
            hip::notice_exit_early();
        }
        status
    }

    fn hsa_executable_destroy(executable: Handle) -> Status {
        with_session(|session| unload(session, executable));
        hsa::hsa_executable_destroy(executable)
    }
}

fn load(session: &mut Session, executable: Handle, agent: Handle, loaded: Handle) -> Result<()> {
    let mut table = LoaderTable::default();
    // SAFETY: the table has the stated size.
    let status = unsafe {
        hsa::hsa_system_get_major_extension_table(
            LOADER_EXTENSION,
            1,
            size_of::<LoaderTable>(),
            &mut table,
        )
    };
    check(status, "give its loader extension")?;
    let get_info = table
        .loaded_code_object_get_info
        .context("HSA's loader extension is too old")?;
    // SAFETY: both attributes are `u64`s.
    let [base, size] = [LOAD_BASE, LOAD_SIZE]
        .map(|which| unsafe { attribute::<u64>(|value| get_info(loaded, which, value)) });
    let image = Object::new(base?, size?, Kind::Coarse);
    lock(&CODE_OBJECTS).push(CodeObject {
        executable,
        agent,
        addresses: image.extent(),
    });
    session.add(image).map(drop)
}

fn bind(session: &mut Session, executable: Handle) -> Result<()> {
    let symbols = Symbol::all_of(executable)?;
    for code in lock(&CODE_OBJECTS)
        .iter()
        .filter(|code| code.executable == executable)
    {
        let own = || {
            symbols
                .iter()
                .filter(|symbol| code.addresses.contains(&symbol.address))
        };
        let state = own().find(|symbol| symbol.name == symbols::MODULE);
        let open = || agent::open(code.agent);
        let module = state
            .map(|state| session.load_module(DeviceId(code.agent), state.address, open))
            .transpose()
            .with_context(|| {
                let kernel = own().find(|symbol| symbol.is_kernel);
                let kernel = kernel.map_or("no kernel".into(), |it| demangle(it.kernel_name()));
                format!("cannot check the code object that holds {kernel}")
            })?;
        for symbol in
            own().filter(|symbol| symbol.is_kernel && !symbol.name.starts_with(RUNTIME_KERNELS))
        {
            let kernel = session.kernel(module, symbol.kernel_name());
            lock(&KERNELS).insert(
                symbol.address,
                LoadedKernel {
                    kernel,
                    least_stack: symbol.least_stack,
                },
            );
        }
    }
    Ok(())
}

fn unload(session: &mut Session, executable: Handle) -> Result<()> {
    for code in lock(&CODE_OBJECTS).extract_if(.., |code| code.executable == executable) {
        lock(&KERNELS)
            .extract_if(code.addresses.clone(), |_, _| true)
            .for_each(drop);
        session.unload_modules(code.addresses.clone())?;
        session.remove_within(Layer::Coarse, code.addresses)?;
    }
    Ok(())
}

struct Symbol {
    name: String,
    /// Of a variable, or of a kernel's descriptor.
    address: u64,
    is_kernel: bool,
    least_stack: Option<u32>,
}

impl Symbol {
    fn kernel_name(&self) -> &str {
        self.name.strip_suffix(".kd").unwrap_or(&self.name)
    }

    fn all_of(executable: Handle) -> Result<Vec<Self>> {
        unsafe extern "C" fn push(_: Handle, symbol: Handle, symbols: *mut c_void) -> Status {
            // SAFETY: `symbols` is the data of `hsa::handles`.
            unsafe { hsa::push_handle(symbol, symbols) }
        }
        // SAFETY: the visitor and its data belong together.
        let handles = hsa::handles(|_, data| unsafe {
            hsa::hsa_executable_iterate_symbols(executable, push, data)
        })?;
        handles.into_iter().map(Self::read).collect()
    }

    fn read(symbol: Handle) -> Result<Self> {
        // SAFETY: no attribute asked for here is wider than a `u64`, and the rest of it stays zero.
        let number = |which| unsafe {
            attribute::<u64>(|value| hsa::hsa_executable_symbol_get_info(symbol, which, value))
        };
        let length = number(SYMBOL_NAME_LENGTH)? as usize;
        let mut name = vec![0u8; length + 1];
        check(
            // SAFETY: the buffer holds the name, and the terminator that some versions write.
            unsafe {
                hsa::hsa_executable_symbol_get_info(symbol, SYMBOL_NAME, name.as_mut_ptr().cast())
            },
            "name a symbol",
        )?;
        let is_kernel = number(SYMBOL_TYPE)? == u64::from(TYPE_KERNEL);
        Ok(Self {
            name: String::from_utf8_lossy(&name[..length]).into_owned(),
            address: number(if is_kernel {
                SYMBOL_KERNEL_OBJECT
            } else {
                SYMBOL_VARIABLE_ADDRESS
            })?,
            is_kernel,
            least_stack: match is_kernel && number(SYMBOL_HAS_DYNAMIC_STACK)? != 0 {
                true => Some(number(SYMBOL_STACK_SIZE)? as u32),
                false => None,
            },
        })
    }
}
