//! Copies, which the host's processor does in place of a DMA engine.

use std::thread;

use hipsan_machine::copy_words;

use super::{Out, SignalHandle};
use crate::device::{ADDRESS_SPACE, Agent};
use crate::os::timestamp;
use crate::signal::{Signal, wait_until};
use crate::status::{Outcome, Status};

const BOTH_ENGINES_FREE: u32 = 3;

/// `hsa_pitched_ptr_t`.
#[repr(C)]
struct Pitched {
    base: usize,
    row: usize,
    slice: usize,
}

/// `hsa_dim3_t`. The first extent is in bytes.
type Extent = [u32; 3];

impl Pitched {
    fn at(&self, [x, y, z]: Extent) -> Self {
        Self {
            base: self.base + x as usize + y as usize * self.row + z as usize * self.slice,
            ..*self
        }
    }
}

fn copy(to: usize, from: usize, size: usize) {
    let _in_place = crate::sharing::keep_in_place();
    ADDRESS_SPACE.note_written(to as u64..(to + size) as u64, Some(from as u64));
    // SAFETY: the caller of the HSA function promised both ranges, until its copy completes.
    unsafe { copy_words(to as *mut u8, from as *const u8, size) };
}

/// Does `work` once every dependency is 0: at once if they already are, else on a new thread.
fn after(
    count: u32,
    dependencies: *const SignalHandle,
    completion: SignalHandle,
    work: impl FnOnce() + Send + 'static,
) -> Outcome {
    let completion = completion.ok_or(Status::INVALID_SIGNAL)?;
    // SAFETY: the caller passes `count` signals.
    let all = (0..count as usize).filter_map(|index| unsafe { *dependencies.add(index) });
    let pending: Vec<&Signal> = all.filter(|signal| signal.load() != 0).collect();
    let is_ready = pending.is_empty();
    let job = move || {
        for signal in pending {
            wait_until(None, || signal.load() == 0);
        }
        let start_time = timestamp();
        work();
        completion.complete(start_time);
    };
    if is_ready {
        job();
        return Ok(());
    }
    thread::Builder::new()
        .spawn(job)
        .map(drop)
        .map_err(|_| Status::OUT_OF_RESOURCES)
}

export! {
    fn hsa_memory_copy(to: usize, from: usize, size: usize) {
        if to == 0 || from == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        copy(to, from, size);
        Ok(())
    }

    fn hsa_amd_memory_async_copy(
        to: usize, _to_agent: Agent, from: usize, _from_agent: Agent, size: usize,
        count: u32, dependencies: *const SignalHandle, completion: SignalHandle,
    ) {
        after(count, dependencies, completion, move || copy(to, from, size))
    }

    fn hsa_amd_memory_async_copy_on_engine(
        to: usize, _to_agent: Agent, from: usize, _from_agent: Agent, size: usize,
        count: u32, dependencies: *const SignalHandle, completion: SignalHandle, _engine: u32, _force: bool,
    ) {
        after(count, dependencies, completion, move || copy(to, from, size))
    }

    fn hsa_amd_memory_async_copy_rect(
        to: &Pitched, to_offset: &Extent, from: &Pitched, from_offset: &Extent, extent: &Extent, _agent: Agent, _direction: u32,
        count: u32, dependencies: *const SignalHandle, completion: SignalHandle,
    ) {
        let (to, from, [width, height, depth]) = (to.at(*to_offset), from.at(*from_offset), *extent);
        after(count, dependencies, completion, move || {
            for row in (0..depth).flat_map(|z| (0..height).map(move |y| [0, y, z])) {
                copy(to.at(row).base, from.at(row).base, width as usize);
            }
        })
    }

    fn hsa_amd_memory_copy_engine_status(_to_agent: Agent, _from_agent: Agent, engines: Out) {
        engines.put(BOTH_ENGINES_FREE)
    }
}
