//! Learns each kernel's name, and binds its module to the device's tables before its first launch.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use anyhow::Result;
use cust::sys::{self, CUlimit, CUresult};
use hipsan_abi::info::Action;
use hipsan_abi::symbols;
use hipsan_host::decode::Program;

use super::driver::{Context, check, query};
use crate::launches::{Kernel, STACK_GROWTH};
use crate::objects::Kind;
use crate::process::lock;
use crate::session::Session;

mod newer {
    use std::ffi::c_char;

    use cust::sys::CUresult;

    // `cust`'s bindings end at CUDA 11.4.
    crate::interpose::imports! {
        from &[c"libcuda.so.1"];
        fn cuFuncGetName(name: *mut *const c_char, function: usize) -> CUresult;
        fn cuKernelGetFunction(function: *mut usize, kernel: usize) -> CUresult;
    }
}

/// A `CUfunction`: a kernel as loaded into one context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Function(pub(super) usize);

#[derive(Clone)]
pub(super) struct Loaded {
    pub(super) kernel: Kernel,
    pub(super) context: Context,
    /// It may recurse, and then the context's limit is the size of its stack.
    makes_calls: bool,
}

struct Known {
    functions: BTreeMap<Function, Loaded>,
    /// The number of each bound module, by the address of its state.
    modules: BTreeMap<u64, u32>,
    /// Those that kernels have been launched in.
    contexts: BTreeSet<Context>,
    with_grown_stack: BTreeSet<Context>,
}

/// Only locked while the session is, or with no other lock held.
static KNOWN: Mutex<Known> = Mutex::new(Known {
    functions: BTreeMap::new(),
    modules: BTreeMap::new(),
    contexts: BTreeSet::new(),
    with_grown_stack: BTreeSet::new(),
});

impl Function {
    /// From a `CUkernel`, which is the same in every context.
    pub(super) fn of_kernel(kernel: usize) -> Option<Self> {
        // SAFETY: the program is about to launch this kernel, and the result has a place.
        let function = query("load a kernel", |out| unsafe {
            newer::cuKernelGetFunction(out, kernel)
        });
        function.ok().map(Self)
    }

    /// `current` is the calling thread's context.
    pub(super) fn load(self, session: &mut Session, current: Context) -> Result<Loaded> {
        let mut known = lock(&KNOWN);
        if let Some(loaded) = known.functions.get(&self) {
            return Ok(loaded.clone());
        }
        let (symbol, state) = current.enter(|| Ok((self.name()?, self.module_state()?)))?;
        // A graph may hold kernels of several devices.
        let context = state.and_then(Context::owning).unwrap_or(current);
        let mut module = state.and_then(|state| known.modules.get(&state).copied());
        if let (Some(state), None) = (state, module) {
            let number = session.load_module(context.id(), state, || context.open())?;
            known.modules.insert(state, number);
            module = Some(number);
        }
        let kernel = session.kernel(module, &symbol);
        let sites = kernel
            .module
            .and_then(|module| Some(&session.module(module)?.sites));
        let loaded = Loaded {
            makes_calls: sites.is_some_and(|sites| sites.iter().any(|s| s.action == Action::Call)),
            kernel,
            context,
        };
        known.contexts.insert(context);
        known.functions.insert(self, loaded.clone());
        Ok(loaded)
    }

    pub(super) fn name(self) -> Result<String> {
        // SAFETY: the result has a place, and is a C string that lives as long as the module.
        unsafe {
            let name = query("name a kernel", |out| newer::cuFuncGetName(out, self.0))?;
            Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    /// The address of its module's `ModuleState`, if that was built with checks.
    fn module_state(self) -> Result<Option<u64>> {
        let name = CString::new(symbols::MODULE)?;
        let (mut address, mut size) = (0, 0);
        // SAFETY: the name is a C string, and each result has a place.
        let found = unsafe {
            let module = query("find a kernel's module", |out| {
                sys::cuFuncGetModule(out, self.0 as _)
            })?;
            sys::cuModuleGetGlobal_v2(&mut address, &mut size, module, name.as_ptr())
        };
        match found {
            CUresult::CUDA_ERROR_NOT_FOUND => Ok(None),
            found => check(found, "search a module").map(|()| Some(address)),
        }
    }
}

impl Loaded {
    /// Raises the context's stack limit, once. The driver waits for the device to do that, so the
    /// session must not be locked.
    pub(super) fn make_room_for_frames(&self) {
        if !self.makes_calls || !lock(&KNOWN).with_grown_stack.insert(self.context) {
            return;
        }
        let which = CUlimit::CU_LIMIT_STACK_SIZE;
        // SAFETY: the result has a place. A device with no room for more keeps its limit.
        let _ = self.context.enter(|| unsafe {
            let asked: usize = query("tell its stack limit", |out| sys::cuCtxGetLimit(out, which))?;
            let is_set =
                |growth| sys::cuCtxSetLimit(which, asked * growth) == CUresult::CUDA_SUCCESS;
            Ok((2..=STACK_GROWTH as usize).rev().any(is_set))
        });
    }
}

/// The program has chosen a new limit, which the next checked launch raises in turn.
pub(super) fn stack_limit_changed(context: Context) {
    lock(&KNOWN).with_grown_stack.remove(&context);
}

pub(super) fn any_are_known() -> bool {
    !lock(&KNOWN).functions.is_empty()
}

pub(super) fn contexts() -> BTreeSet<Context> {
    lock(&KNOWN).contexts.clone()
}

pub(super) fn forget_contexts() {
    let mut known = lock(&KNOWN);
    known.contexts.clear();
    known.with_grown_stack.clear();
}

/// For when some module is gone, whose handles and addresses may be used again. The others are
/// bound anew at their next launch.
pub(super) fn forget(session: &mut Session) -> Result<()> {
    let mut known = lock(&KNOWN);
    known.functions.clear();
    known.modules.clear();
    session.unload_modules(0..u64::MAX)?;
    let variables = session
        .objects
        .iter()
        .filter_map(|(id, object)| matches!(object.kind, Kind::Variable { .. }).then_some(id));
    variables
        .collect::<Vec<_>>()
        .into_iter()
        .try_for_each(|id| session.remove(id))
}
