//! HSA's executables: where their code objects lie, and their symbols.
#![allow(unsafe_code, reason = "calls HSA")]

use std::ffi::c_void;
use std::ops::Range;

use anyhow::{Context, Result};

use super::api::{self, Handle, LoaderTable, Status};
use super::info::{attribute, extension, handles, name, push_handle};

const LOADER_EXTENSION: u16 = 0x201;
const LOAD_BASE: u32 = 9;
const LOAD_SIZE: u32 = 10;
const SYMBOL_TYPE: u32 = 0;
const SYMBOL_NAME_LENGTH: u32 = 1;
const SYMBOL_NAME: u32 = 2;
const SYMBOL_SEGMENT_SIZE: u32 = 11;
const SYMBOL_STACK_SIZE: u32 = 14;
const SYMBOL_HAS_DYNAMIC_STACK: u32 = 15;
const SYMBOL_VARIABLE_ADDRESS: u32 = 21;
const SYMBOL_KERNEL_OBJECT: u32 = 22;
const TYPE_KERNEL: u64 = 1;

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Executable(Handle);

/// `hsa_loaded_code_object_t`. HSA refuses the null handle, which is the default.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub(crate) struct LoadedCode(Handle);

pub(crate) struct Symbol {
    /// A kernel's is without the `.kd` of its descriptor.
    pub(crate) name: String,
    /// Of a variable, or of a kernel's descriptor.
    pub(crate) address: u64,
    pub(crate) is_kernel: bool,
    /// The bytes that HIP sets aside for the arguments of a kernel's launch.
    pub(crate) segment_bytes: u32,
    /// For a kernel that may recurse, so that its launches choose the size of its stack.
    pub(crate) least_stack: Option<u32>,
}

impl LoadedCode {
    pub(crate) fn addresses(self) -> Result<Range<u64>> {
        // SAFETY: the header pairs them so.
        let table: LoaderTable = unsafe { extension(LOADER_EXTENSION, 1) }?;
        let get = table.loaded_code_object_get_info;
        let get = get.context("HSA's loader extension is too old")?;
        // SAFETY: both attributes are `u64`s.
        let [base, size] = [LOAD_BASE, LOAD_SIZE]
            .map(|which| unsafe { attribute::<u64>(|value| get(self.0, which, value)) });
        let base = base?;
        Ok(base..base.saturating_add(size?))
    }
}

impl Executable {
    pub(crate) fn symbols(self) -> Result<Vec<Symbol>> {
        unsafe extern "C" fn push(_: Handle, symbol: Handle, symbols: *mut c_void) -> Status {
            // SAFETY: `symbols` is the data of `handles`.
            unsafe { push_handle(symbol, symbols) }
        }
        // SAFETY: the visitor and its data belong together, and what it visits are symbols.
        unsafe {
            let all = handles(|_, data| api::hsa_executable_iterate_symbols(self.0, push, data))?;
            all.into_iter().map(|symbol| Symbol::read(symbol)).collect()
        }
    }
}

impl Symbol {
    /// # Safety
    /// The handle is a symbol's.
    unsafe fn read(symbol: Handle) -> Result<Self> {
        let get = api::hsa_executable_symbol_get_info;
        // SAFETY: each attribute asked for here is an integer.
        let number = |which| unsafe { attribute::<u64>(|value| get(symbol, which, value)) };
        // SAFETY: the length is that of the name.
        let name = unsafe {
            name(
                get,
                symbol,
                SYMBOL_NAME,
                number(SYMBOL_NAME_LENGTH)? as usize,
            )
        }?;
        let is_kernel = number(SYMBOL_TYPE)? == TYPE_KERNEL;
        let (name, address) = match is_kernel {
            true => (
                name.strip_suffix(b".kd").unwrap_or(&name),
                SYMBOL_KERNEL_OBJECT,
            ),
            false => (&name[..], SYMBOL_VARIABLE_ADDRESS),
        };
        Ok(Self {
            name: String::from_utf8_lossy(name).into_owned(),
            address: number(address)?,
            is_kernel,
            segment_bytes: match is_kernel {
                true => number(SYMBOL_SEGMENT_SIZE)? as u32,
                false => 0,
            },
            least_stack: match is_kernel && number(SYMBOL_HAS_DYNAMIC_STACK)? != 0 {
                true => Some(number(SYMBOL_STACK_SIZE)? as u32),
                false => None,
            },
        })
    }
}
