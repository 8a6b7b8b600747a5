//! Copies, which the host's processor does in place of a DMA engine.

use std::thread;
use std::time::Instant;

use hipsan_machine::copy_words;

use super::{List, Out, SignalHandle};
use crate::address_space::MACHINE;
use crate::device::Agent;
use crate::os::timestamp;
use crate::signal::Signal;
use crate::status::{Outcome, Status};
use crate::waiting::wait_until;
use crate::{failure, ipc, memory, seniority};

const BOTH_ENGINES_FREE: u32 = 3;

/// `hsa_pitched_ptr_t`.
#[repr(C)]
struct Pitched {
    base: u64,
    row: u64,
    slice: u64,
}

/// `hsa_dim3_t`. The first extent is in bytes.
type Extent = [u32; 3];

impl Pitched {
    fn at(&self, [x, y, z]: Extent) -> Self {
        Self {
            base: self.base + u64::from(x) + u64::from(y) * self.row + u64::from(z) * self.slice,
            ..*self
        }
    }
}

/// A run of bytes to copy.
#[derive(Clone, Copy)]
struct Transfer {
    to: u64,
    from: u64,
    size: u64,
}

impl Transfer {
    fn new(to: u64, from: u64, size: u64) -> Outcome<Self> {
        let is_valid = |start: u64| start != 0 && start.checked_add(size).is_some();
        let transfer = (is_valid(to) && is_valid(from)).then_some(Self { to, from, size });
        transfer.ok_or(Status::INVALID_ARGUMENT)
    }

    /// One of the GPUs among `agents` does the work, so it needs access to both sides.
    fn require_access(self, agents: [Agent; 2]) -> Outcome {
        let fault = |gpu: Agent| {
            let memory = MACHINE.memory().seen_by(gpu.as_gpus());
            let sides = [self.from, self.to].map(|start| start..start + self.size);
            sides.into_iter().find_map(|side| memory.first_fault(side))
        };
        let gpus = agents.into_iter().filter(|agent| agent.is_gpu());
        let faults: Option<Vec<u64>> = gpus.map(fault).collect();
        let Some(&[address, ..]) = faults.as_deref() else {
            return Ok(());
        };
        failure::print_error(&format_args!(
            "a copy would make a page fault at {address:#x}, to which its GPU has no access"
        ));
        Err(Status::ERROR)
    }

    fn run(self) {
        let _in_place = ipc::keep_in_place();
        MACHINE.note_written(self.to..self.to + self.size, Some(self.from));
        // SAFETY: the caller of the HSA function promised both ranges, until its copy completes.
        unsafe {
            copy_words(
                self.to as *mut u8,
                self.from as *const u8,
                self.size as usize,
            )
        };
    }
}

fn copy_later(
    transfer: Transfer,
    agents: [Agent; 2],
    dependencies: Vec<SignalHandle>,
    completion: SignalHandle,
) -> Outcome {
    transfer.require_access([agents[0].checked()?, agents[1].checked()?])?;
    after(dependencies, completion, move || transfer.run())
}

/// Does `work` once every dependency is 0: at once if they already are, else on a new thread.
fn after(
    dependencies: Vec<SignalHandle>,
    completion: SignalHandle,
    work: impl FnOnce() + Send + 'static,
) -> Outcome {
    let completion = completion.ok_or(Status::INVALID_SIGNAL)?;
    let pending: Option<Vec<&Signal>> = dependencies.into_iter().collect();
    let mut pending = pending.ok_or(Status::INVALID_SIGNAL)?;
    pending.retain(|signal| signal.load() != 0);
    let (is_ready, submitted) = (pending.is_empty(), Instant::now());
    let job = move || {
        seniority::wait_for_those_before(submitted);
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
    fn hsa_memory_copy(to: u64, from: u64, size: u64) {
        let transfer = Transfer::new(to, from, size)?;
        // ROCr itself locks other host memory, and goes through the host between two GPUs.
        if let [Some(to), Some(from)] = [to, from].map(|at| Some(memory::allocation_at(at)?.pool().owner))
            && to.is_gpu() != from.is_gpu()
        {
            transfer.require_access([to, from])?;
        }
        transfer.run();
        Ok(())
    }

    fn hsa_amd_memory_async_copy(
        to: u64, to_agent: Agent, from: u64, from_agent: Agent, size: u64,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle,
    ) {
        copy_later(Transfer::new(to, from, size)?, [to_agent, from_agent], dependencies.read(count as usize)?, completion)
    }

    fn hsa_amd_memory_async_copy_on_engine(
        to: u64, to_agent: Agent, from: u64, from_agent: Agent, size: u64,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle, _engine: u32, _force: bool,
    ) {
        copy_later(Transfer::new(to, from, size)?, [to_agent, from_agent], dependencies.read(count as usize)?, completion)
    }

    fn hsa_amd_memory_async_copy_rect(
        to: &Pitched, to_offset: &Extent, from: &Pitched, from_offset: &Extent, extent: &Extent, agent: Agent, _direction: u32,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle,
    ) {
        let (to, from, [width, height, depth]) = (to.at(*to_offset), from.at(*from_offset), *extent);
        let rows = move || (0..depth).flat_map(move |z| (0..height).map(move |y| [0, y, z]));
        let transfer = move |row| Transfer::new(to.at(row).base, from.at(row).base, width.into());
        rows().try_for_each(|row| transfer(row)?.require_access([agent.checked()?, Agent::CPU]))?;
        after(dependencies.read(count as usize)?, completion, move || rows().flat_map(transfer).for_each(Transfer::run))
    }

    fn hsa_amd_memory_copy_engine_status(_to_agent: Agent, _from_agent: Agent, engines: Out) {
        engines.put(BOTH_ENGINES_FREE)
    }
}
