//! Gives hipsan's runtime the place where a kernel stopped, which HSA's errors have no room for.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use hipsan_abi::stop::{Array, Place, Reason, Stop, Table};
use hipsan_machine::{Cause, Dispatch, Fault};

use crate::executable::{self, Loaded};
use crate::{checks, host_threads};

static HAS_READER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CURRENT: Cell<*const Stop> = const { Cell::new(ptr::null()) };
}

pub(crate) fn extension() -> Table {
    extern "C" fn current_stop() -> *const Stop {
        CURRENT.get()
    }
    HAS_READER.store(true, Ordering::Relaxed);
    Table {
        current_stop: Some(current_stop),
        start_checks: Some(checks::start),
        begin_wait: Some(host_threads::begin_wait),
        end_wait: Some(host_threads::end_wait),
    }
}

/// Whether something else tells the user of stops, with source lines.
pub(crate) fn has_reader() -> bool {
    HAS_READER.load(Ordering::Relaxed)
}

/// Keeps the files alive that its places point to.
pub(crate) struct Places {
    places: Vec<Place>,
    _objects: Vec<Loaded>,
}

impl Places {
    /// Takes addresses, each with the number of waves there.
    pub(crate) fn of(waves: impl IntoIterator<Item = (u64, usize)>) -> Self {
        let locate = |(pc, waves): (u64, usize)| {
            let object = executable::object_at(pc)?;
            let place = Place {
                code_object: object.number,
                file: Array::of(&object.file),
                offset: pc - object.range.start,
                waves: waves as u64,
            };
            Some((place, object))
        };
        let (places, _objects) = waves.into_iter().filter_map(locate).unzip();
        Self { places, _objects }
    }

    pub(crate) fn array(&self) -> Array {
        Array::of(&self.places)
    }
}

/// Makes the stop known on this thread while `deliver` calls the program's handlers.
pub(crate) fn publish<T>(
    reason: Reason,
    dispatch: &Dispatch,
    fault: &Fault,
    description: &str,
    deliver: impl FnOnce() -> T,
) -> T {
    let waves = match &fault.cause {
        Cause::Stopped { waves } => waves.clone(),
        _ => [(fault.pc, 1)].into(),
    };
    let places = Places::of(waves);
    let stop = Stop {
        reason,
        packet: dispatch.packet,
        kernel_object: dispatch.kernel_object,
        block: fault.workgroup,
        thread: fault.thread,
        description: Array::of(description.as_bytes()),
        places: places.array(),
    };
    CURRENT.set(&raw const stop);
    let result = deliver();
    CURRENT.set(ptr::null());
    result
}
