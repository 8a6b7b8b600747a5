//! HSA's start and end, between which the session has AMD's side to ask.

use super::hip::Hip;
use super::mappings::{Purpose, purpose};
use super::{checks, emulator, errors, openmp, races, targets};
use crate::hsa::{self, Agent, SUCCESS, Status};
use crate::interpose::interpose;
use crate::process::{with_registry, with_session};
use crate::session::{Backend, Session};

interpose! {
    from hsa::LIBRARIES, giving Status;

    fn [hsa_init]() |call| {
        with_registry(|it| it.amd.has_started = true);
        openmp::turn_pool_off();
        targets::choose_model();
        let status = call();
        let has_hsa = status == SUCCESS;
        if has_hsa {
            if !add_user() {
                return status;
            }
            with_session(start);
        }
        // HIP 6 starts HSA to unregister code, even in a process that never asked for a GPU.
        if purpose() != Purpose::Unregister {
            targets::note_obstacle(has_hsa);
        }
        status
    };

    fn [hsa_shut_down]() |call| {
        if remove_user() {
            with_session(Session::close_devices);
            // HSA takes all memory along.
            with_registry(|it| it.amd.test_words.clear());
        }
        call()
    };
}

/// Says if it is the first.
fn add_user() -> bool {
    with_registry(|it| {
        it.amd.users += 1;
        it.amd.users == 1
    })
}

/// Says if it was the last.
fn remove_user() -> bool {
    with_registry(|it| {
        let was_last = it.amd.users == 1;
        it.amd.users = it.amd.users.saturating_sub(1);
        was_last
    })
}

fn start(session: &mut Session) -> anyhow::Result<()> {
    let gpus = Agent::gpus()?;
    session.backend = &Rocm;
    session.arch = gpus.first().map_or(Ok(String::new()), |gpu| gpu.name())?;
    with_registry(|it| it.amd.arch.clone_from(&session.arch));
    targets::learn_devices(&gpus)?;
    emulator::start_checks(&session.options, checks::listen)?;
    races::start(&session.options);
    errors::watch_for_page_faults()
}

struct Rocm;

impl Backend for Rocm {
    /// A new ROCm may map memory by a call that the runtime does not know. An access there was skipped,
    /// which is hipsan's failure and not the program's. HSA's own memory includes hipsan's tables and
    /// ROCm's structures, to which an access really is wild.
    fn excuses_wild_access(&self, session: &mut Session, address: u64) -> bool {
        // HSA rounds what the runtime does know up to pages.
        let is_unseen = hsa::imported_range(address).is_some_and(|pages| {
            let parts = session.objects.owners(pages);
            parts.iter().all(|(_, owner)| owner.is_none())
        });
        if is_unseen {
            session.reporter.error(
                "a kernel used memory that was mapped in a way that hipsan does not know; its accesses \
                 were skipped, so the program's results may be wrong",
            );
        }
        is_unseen
    }

    #[allow(unsafe_code, reason = "calls HSA")]
    fn release_below(&self, base: u64) {
        // SAFETY: it is a block that the program has freed, and none of the runtime's own.
        unsafe { hsa::free(base) };
    }

    fn report_held(&self, session: &mut Session) {
        races::finish(session);
    }

    fn stop_sharing_tables(&self) {
        emulator::check_bounds(0);
    }

    fn wait_for_all_devices(&self) {
        Hip::wait_for_all_devices();
    }

    fn wait_beside_program(&self) {
        Hip::wait_beside_program();
    }
}
