//! Gives hipsan's runtime the place where a kernel stopped, which HSA's errors have no room for.

use std::cell::Cell;
use std::ptr;

use hipsan_abi::stop::{Array, Place, Reason, Stop};
use hipsan_machine::{Cause, Dispatch, Fault};

use crate::executables::{Executables, Loaded};

thread_local! {
    static CURRENT: Cell<*const Stop> = const { Cell::new(ptr::null()) };
}

/// What this thread is telling the program's handlers of, if anything.
pub(crate) extern "C" fn current_stop() -> *const Stop {
    CURRENT.get()
}

/// Keeps the files alive that its places point to.
pub(crate) struct Places {
    places: Vec<Place>,
    _objects: Vec<Loaded>,
}

impl Places {
    /// Takes addresses, each with the number of waves there.
    pub(crate) fn of(
        executables: &Executables,
        waves: impl IntoIterator<Item = (u64, usize)>,
    ) -> Self {
        let locate = |(pc, waves): (u64, usize)| {
            let object = executables.object_at(pc)?;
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
pub(super) fn publish<T>(
    executables: &Executables,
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
    let places = Places::of(executables, waves);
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
