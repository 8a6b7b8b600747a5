//! Races between streams and with the host, under `--check race`.
//!
//! `crate::ordering` finds them, and `hip::order` tells it of HIP's calls. Here it hears from the
//! emulator and of the host's own accesses, and its races become findings.

pub(super) mod host;
mod reports;
mod system_calls;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use hipsan_abi::footprint::{self, Site};
use hipsan_host::{Check, Options};

pub(crate) use self::system_calls::look_up_system_calls;
use super::emulator::{self, elements};
use super::openmp;
use crate::launches::Launch;
use crate::ordering::{CallId, Footprint};
use crate::process::{with_registry, with_session};
use crate::session::Session;

/// Leaves these checks out of `--check race`, so that their benchmark has something to compare with.
const BASELINE: &str = "HIPSAN_NO_STREAM_CHECKS";
/// Starts the names of the kernels that run a code object's constructors. HIP waits for them itself.
const CONSTRUCTORS: &str = "amdgcn.device.";

const UNKNOWN: u8 = 0;
const OFF: u8 = 1;
const ON: u8 = 2;
/// Every call of HIP's asks, so it is not behind a lock.
static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);

thread_local! {
    static CALL: Cell<Option<CallId>> = const { Cell::new(None) };
    static OWN_FREE: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn is_on() -> bool {
    STATE.load(SeqCst) == ON && !with_registry(|it| it.amd.is_inherited)
}

/// The same before HSA has started. `start_hsa` is called if the answer depends on the device.
pub(super) fn will_be_on(start_hsa: impl FnOnce()) -> bool {
    if STATE.load(SeqCst) == UNKNOWN && with_session(|it| Ok(it.options.wants(Check::Race))) {
        start_hsa();
    }
    is_on()
}

pub(super) fn start(options: &Options) {
    let is_wanted = options.wants(Check::Race) && std::env::var_os(BASELINE).is_none();
    let is_on = is_wanted && emulator::follow_footprints(hear_footprint);
    STATE.store(if is_on { ON } else { OFF }, SeqCst);
}

pub(super) fn finish(session: &mut Session) {
    if STATE.swap(OFF, SeqCst) == ON {
        host::open(session);
        host::report_reads(session, None);
        for race in session.ordering.judge(&session.objects, true) {
            reports::between_works(session, &race);
        }
    }
}

/// Reports what the last change has shown.
pub(super) fn judge(session: &mut Session) {
    for race in session.ordering.judge(&session.objects, false) {
        reports::between_works(session, &race);
    }
}

pub(super) fn current_call() -> Option<CallId> {
    CALL.get()
}

/// The launches that `call` makes belong to `id`.
pub(super) fn during<T>(id: CallId, call: impl FnOnce() -> T) -> T {
    let outer = CALL.replace(Some(id));
    let result = call();
    CALL.set(outer);
    result
}

/// The thread is about to free this block, which the program alone would not. So that orders nothing.
pub(crate) fn expect_own_free(address: u64) {
    OWN_FREE.set(address);
}

pub(super) fn is_own_free(address: u64) -> bool {
    OWN_FREE.take() == address
}

/// Call it before the kernel can start. `segment` is all of its block of arguments.
pub(super) fn dispatching(
    session: &mut Session,
    call: Option<CallId>,
    packet: u64,
    launch: &Launch,
    segment: &[u8],
) {
    if let Some(call) = call {
        let schedule = &mut session.ordering.schedule;
        return schedule.dispatch(call, packet, Arc::new(launch.clone()), segment);
    }
    host::open(session);
    session.watched.is_device_idle = false;
    if openmp::is_calling() {
        // OpenMP orders its regions by tasks, which are not followed.
        if launch.kernel.module.is_none() && !launch.kernel.symbol.starts_with(CONSTRUCTORS) {
            session.reporter.error(
                "the races of a target region can be told from its runtime's only if `hipsan cc` \
                 has built it; build it so, or leave `race` out of --check",
            );
        }
    } else if !launch.kernel.symbol.starts_with(CONSTRUCTORS) {
        // The reporter tells each failure once.
        session.reporter.error(
            "a kernel was launched by no call of HIP's that hipsan knows, so its races with other \
             launches cannot be found. AMD_DIRECT_DISPATCH=0 has this effect",
        );
    }
}

extern "C" fn hear_footprint(given: &footprint::Footprint) {
    #[allow(unsafe_code, reason = "reads the emulator's arrays")]
    // SAFETY: the arrays are of these types, and last until this function returns.
    let footprint = unsafe {
        let sites = elements::<Site>(given.sites).iter();
        Footprint {
            sites: sites
                .map(|it| it.with_stack(elements(it.stack).to_vec()))
                .collect(),
            tiles: elements(given.tiles).to_vec(),
        }
    };
    with_session(|session| {
        session
            .ordering
            .schedule
            .end_launch(given.packet, footprint);
        judge(session);
        Ok(())
    });
}
