//! Follows launches.
//!
//! A launch is seen when its queue's doorbell rings. That is the one place that chevrons, modules,
//! cooperative launches and graph replays all pass. A thread that rings first waits for the earlier
//! packets to be written, since it starts those too.

use std::time::{Duration, Instant};

use hipsan_host::Checking;

use super::errors::queue_failed;
use super::{binaries, races};
use crate::hsa::api::{QueueCallback, QueueDescription};
use crate::hsa::{self, Handle, QueuePointer, Ring, SUCCESS, Slot, Status};
use crate::interpose::{Out, interpose};
use crate::launches::Launch;
use crate::process::{with_queues, with_registry, with_session, with_started_session};
use crate::queues::Author;
use crate::stack::capture_stack;

const DESCRIPTION_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;

/// How long a doorbell waits for another thread to write its packet. The device would have to wait
/// for it too, but nothing says that the writer cannot be waiting for this thread.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(1);

interpose! {
    from hsa::LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "calls HSA")]
    fn [hsa_queue_create](
        agent: Handle, size: u32, kind: u32, _callback: Option<QueueCallback>, data: u64,
        private_size: u32, group_size: u32, queue: Out<QueuePointer>,
    ) |_, real| {
        // SAFETY: our callback needs no data. A success gives a live queue.
        unsafe {
            let status = real(agent, size, kind, Some(queue_failed), data, private_size, group_size, queue);
            if status == SUCCESS {
                // All who ask for a cooperative queue are given the same one.
                watch(queue.get(), |users| users + 1);
            }
            status
        }
    };

    #[allow(unsafe_code, reason = "changes the program's descriptions")]
    fn [hsa_amd_queue_create](agent: Handle, descriptions: *mut QueueDescription, count: u32) |call| {
        // SAFETY: the program passes this many.
        unsafe { create_described(descriptions, count as usize, call) }
    };

    /// HIP calls this for each new queue, however it was made.
    #[allow(unsafe_code, reason = "follows the program's queue")]
    fn [hsa_amd_profiling_set_profiler_enabled](queue: QueuePointer, enable: i32) |call| {
        let status = call();
        if status == SUCCESS {
            // SAFETY: HSA has just accepted the queue.
            unsafe { watch(queue, |users| users.max(1)) };
        }
        status
    };

    fn [hsa_queue_destroy](queue: QueuePointer) |call| {
        if with_queues(|queues| queues.release(queue)) {
            with_started_session(|session| {
                session.answered.forget_queue(queue);
                Ok(())
            });
        }
        call()
    };
}

interpose! {
    from hsa::LIBRARIES, giving u64;

    /// Of its four forms, HIP uses the first and libomptarget the second.
    fn [hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_relaxed](queue: QueuePointer, count: u64) |call| {
        let author = Author { stack: capture_stack(), call: races::current_call() };
        with_queues(|queues| {
            let first = call();
            match queues.find(queue) {
                Some(watched) => watched.reserve(first..first + count, author),
                None => refuse_unknown_queue(),
            }
            first
        })
    };
}

interpose! {
    from hsa::LIBRARIES, giving ();

    fn [hsa_signal_store_screlease, hsa_signal_store_relaxed](signal: Handle, value: i64) |call| {
        ringing(signal, value as u64);
        call()
    };
}

/// Its launches or its traps would pass unseen.
fn refuse_unknown_queue() {
    with_session(|_| {
        anyhow::bail!(
            "a queue was made in a way that hipsan does not know, so its kernels cannot be checked"
        )
    })
}

/// `count` gives the queue's new number of users from its old one.
///
/// # Safety
/// The queue is live.
#[allow(unsafe_code, reason = "follows the program's queue")]
unsafe fn watch(queue: QueuePointer, count: impl FnOnce(u32) -> u32) {
    // SAFETY: `hsa_queue_destroy` drops the ring before the queue goes.
    let ring = unsafe { Ring::new(queue) };
    with_queues(|queues| queues.watch(ring, count));
}

/// Has `call` make queues with our callback. Each is made or not by itself.
///
/// # Safety
/// `descriptions` is null, or points to `count` of them, which `call` passes to HSA.
#[allow(unsafe_code, reason = "changes the program's descriptions")]
unsafe fn create_described(
    descriptions: *mut QueueDescription,
    count: usize,
    call: impl FnOnce() -> Status,
) -> Status {
    if descriptions.is_null() || count == 0 {
        return call();
    }
    // SAFETY: passed on from the caller. Another version, which may have another size, ends the process.
    unsafe {
        if (*descriptions).version != DESCRIPTION_VERSION {
            refuse_unknown_queue();
        }
        let all = (0..count).map(|index| descriptions.add(index));
        let compute = all.filter(|&description| (*description).engine == COMPUTE_ENGINE);
        let callbacks = Vec::from_iter(compute.map(|it| {
            (*it).queue = QueuePointer::default();
            (it, (*it).callback.replace(queue_failed))
        }));
        let status = call();
        for (description, callback) in callbacks {
            (*description).callback = callback;
            if !(*description).queue.is_null() {
                watch((*description).queue, |users| users + 1);
            }
        }
        status
    }
}

/// Looks at the new packets up to index `last`, if `signal` is a doorbell.
///
/// The real store comes after this returns, but another thread's may come sooner. Holding the lock
/// until the launches are known keeps that one from starting them.
fn ringing(signal: Handle, last: u64) {
    let mut waiting_since = None;
    let mut is_tired =
        || waiting_since.get_or_insert_with(Instant::now).elapsed() > WAIT_FOR_WRITER;
    while !with_queues(|queues| {
        let Some(watched) = queues.with_doorbell(signal) else {
            return true;
        };
        let is_due = watched.is_written_up_to(last) || is_tired();
        if is_due {
            watched.take_dispatches(last, launching);
        }
        is_due
    }) {
        std::thread::yield_now();
    }
}

fn launching(slot: &Slot<'_>, Author { stack, call }: Author) {
    let Some((mut kernel, stack_bytes, segment_bytes)) = with_registry(|it| {
        let loaded = it.amd.kernels.get(&slot.kernel())?;
        let (limits, is_checked) = (&it.amd.stack_limits, loaded.kernel.module.is_some());
        let stack_for = |least| limits.stack_for(slot.stack_bytes(), least, is_checked);
        Some((
            loaded.kernel.clone(),
            loaded.least_stack.map(stack_for),
            loaded.segment_bytes,
        ))
    }) else {
        return;
    };
    if let Some(bytes) = stack_bytes {
        slot.set_stack_bytes(bytes);
    }
    #[allow(unsafe_code, reason = "reads the launch's arguments")]
    // SAFETY: the size is this kernel's, and its doorbell has not rung yet.
    let arguments = unsafe { slot.arguments(kernel.argument_bytes()) };
    with_session(|session| {
        // HIP may have loaded a library's code before the library was called.
        if session.options.require_checked
            && kernel.checking == Checking::Binary
            && binaries::passes_through_rocm(&stack)
        {
            kernel.checking = Checking::BinaryOfRocm;
        }
        let launch = Launch {
            arguments: arguments.into(),
            shape: slot.shape(),
            stack,
            kernel,
        };
        if races::is_on() {
            #[allow(unsafe_code, reason = "reads the launch's arguments")]
            // SAFETY: as above.
            let segment = unsafe { slot.arguments(segment_bytes as usize) };
            races::dispatching(session, call, slot.address(), &launch, segment);
        }
        session.launch(slot.address(), launch)?;
        #[allow(unsafe_code, reason = "writes to the launch's arguments")]
        // SAFETY: the size of the kernel's segment was checked when it was loaded.
        unsafe {
            session.answer(slot)
        };
        Ok(())
    });
}
