//! Learns each kernel's name, and binds its module to the device's tables before its first launch.

use anyhow::Result;
use hipsan_abi::info::Action;
use hipsan_host::decode::Program;

use crate::cuda::{Context, Function};
use crate::launches::STACK_GROWTH;
use crate::objects::Kind;
use crate::process::with_registry;
use crate::registry::nvidia::Loaded;
use crate::session::Session;

/// `current` is the calling thread's context.
pub(super) fn load(session: &mut Session, function: Function, current: Context) -> Result<Loaded> {
    if let Some(loaded) = with_registry(|it| it.nvidia.functions.get(&function).cloned()) {
        return Ok(loaded);
    }
    let (symbol, state) = current.enter(|| Ok((function.name()?, function.module_state()?)))?;
    // A graph may hold kernels of several devices.
    let context = state.and_then(Context::owning).unwrap_or(current);
    let module = state.map(|state| bind(session, context, state));
    let kernel = session.kernel(module.transpose()?, &symbol);
    let info = kernel.module.and_then(|module| session.module(module));
    let mut sites = info.into_iter().flat_map(|info| &info.sites);
    let loaded = Loaded {
        makes_calls: sites.any(|site| site.action == Action::Call),
        kernel,
        context,
    };
    with_registry(|it| {
        it.nvidia.contexts.insert(context);
        it.nvidia.functions.insert(function, loaded.clone());
    });
    Ok(loaded)
}

/// The number of the module whose state lies at this address.
fn bind(session: &mut Session, context: Context, state: u64) -> Result<u32> {
    if let Some(number) = with_registry(|it| it.nvidia.modules.get(&state).copied()) {
        return Ok(number);
    }
    let number = session.load_module(context.id(), state, || context.open())?;
    with_registry(|it| it.nvidia.modules.insert(state, number));
    Ok(number)
}

/// Raises the context's stack limit, once. The driver waits for the device to do that, so the
/// session must not be locked.
pub(super) fn make_room_for_frames(loaded: &Loaded) {
    if loaded.makes_calls && with_registry(|it| it.nvidia.with_grown_stack.insert(loaded.context)) {
        loaded.context.grow_stack(STACK_GROWTH as usize);
    }
}

/// For when some module is gone, whose handles and addresses may be used again. The others are
/// bound anew at their next launch.
pub(super) fn forget(session: &mut Session) -> Result<()> {
    with_registry(|it| {
        it.nvidia.functions.clear();
        it.nvidia.modules.clear();
    });
    session.unload_modules(0..u64::MAX)?;
    let objects = session.objects.iter();
    let variables = objects.filter(|(_, object)| matches!(object.kind, Kind::Variable { .. }));
    let variables = Vec::from_iter(variables.map(|(id, _)| id));
    variables.into_iter().try_for_each(|id| session.remove(id))
}
