//! A context's start, and its end by a reset or with the process. That takes the tables with it, so
//! the findings and their counts are read first.

use anyhow::Result;
use hipsan_abi::finding::Record;
use hipsan_host::Finding;

use super::errors::observe;
use super::real::LIBRARIES;
use super::{functions, in_flight, neighbours};
use crate::cuda::{self, Context};
use crate::interpose::interpose;
use crate::os::exit;
use crate::process::{limit_last_wait, with_registry, with_session};
use crate::session::{Backend, Session};
use crate::vendor::{Status, on_success};

const LIMIT_STACK_SIZE: u32 = 0;
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;

struct Driver;

impl Backend for Driver {
    fn name_launch(&self, session: &Session, record: &Record, finding: &mut Finding) {
        in_flight::identify(session, record, finding);
    }

    fn note_copy(&self, session: &mut Session, pointer: u64) -> Result<()> {
        neighbours::note(session, [pointer])
    }

    fn wait_for_all_devices(&self) {
        wait_for_kernels();
    }
}

/// Call it once CUDA has started: exit handlers run in reverse, so ours then comes before its own.
pub(super) fn begin() {
    let is_first = with_registry(|it| {
        let is_first = it.nvidia.exit_handler_in.is_none();
        it.nvidia
            .exit_handler_in
            .get_or_insert_with(std::process::id);
        is_first
    });
    if is_first {
        exit::at_exit(at_exit);
        let arch = Context::current().and_then(|context| context.architecture().ok());
        with_session(|session| {
            session.backend = &Driver;
            session.arch = arch.unwrap_or_default();
            Ok(())
        });
    }
}

/// Lets go of every context. Those that go on get new tables at their next launch.
fn close() {
    with_session(|session| {
        session.close_devices()?;
        functions::forget(session)?;
        with_registry(|it| {
            it.nvidia.contexts.clear();
            it.nvidia.with_grown_stack.clear();
            it.nvidia.address_space = None;
            it.nvidia.unseen_ends.clear();
            it.nvidia.flights.land(u64::MAX, |_| true);
        });
        Ok(())
    });
}

fn wait_for_kernels() {
    for context in with_registry(|it| it.nvidia.contexts.clone()) {
        observe(context.synchronize());
    }
}

/// CUDA lets a program exit while a kernel runs, even one that never ends.
fn at_exit() {
    if with_registry(|it| it.nvidia.exit_handler_in.take()) != Some(std::process::id()) {
        return;
    }
    let limit = limit_last_wait();
    wait_for_kernels();
    drop(limit);
    close();
}

interpose! {
    from LIBRARIES, giving Status;

    fn [cudaDeviceReset, cudaThreadExit]() |call| {
        wait_for_kernels();
        close();
        with_session(|session| {
            session.leaks.clear();
            Ok(())
        });
        call()
    };

    fn [cudaDeviceSetLimit, cudaThreadSetLimit](limit: u32, value: u64) |call| {
        on_success(observe(call()), || match (limit, Context::current()) {
            // The next checked launch raises the new limit in turn.
            (LIMIT_STACK_SIZE, Some(context)) => with_registry(|it| _ = it.nvidia.with_grown_stack.remove(&context)),
            (LIMIT_MALLOC_HEAP_SIZE, _) => with_session(|session| session.set_heap_limit(value)),
            _ => {}
        })
    };
}

interpose! {
    from cuda::LIBRARIES, giving Status;

    /// The runtime API also works in a context that the program has made itself.
    fn [cuCtxDestroy_v2](context: Context) |call| {
        if with_registry(|it| it.nvidia.contexts.contains(&context)) {
            wait_for_kernels();
            close();
        }
        call()
    };
}

interpose! {
    from LIBRARIES, giving ();

    /// A library with kernels is being unloaded.
    fn [__cudaUnregisterFatBinary](handle: usize) |call| {
        if with_registry(|it| !it.nvidia.functions.is_empty()) {
            with_session(functions::forget);
        }
        call()
    };
}
