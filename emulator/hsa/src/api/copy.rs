//! Copies, in one and in three dimensions, and fills.

use super::{List, Out, SignalHandle, platform};
use crate::execution::Transfer;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, AgentHandle};

const BOTH_ENGINES_FREE: u32 = 3;
const WORDS_FILLED_AT_ONCE: u64 = 1 << 14;

/// `hsa_pitched_ptr_t`.
#[derive(Clone, Copy)]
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

/// `transfers` gives the same each time.
fn copy_later(
    transfers: impl Iterator<Item = Outcome<Transfer>> + Clone + Send + 'static,
    agents: [AgentHandle; 2],
    dependencies: Vec<SignalHandle>,
    completion: SignalHandle,
) -> Outcome {
    let (topology, copies) = (platform().topology, &platform().execution.copies);
    for transfer in transfers.clone() {
        copies.require_access(
            transfer?,
            [topology.agent(agents[0])?, topology.agent(agents[1])?],
        )?;
    }
    let dependencies: Option<Vec<_>> = dependencies.into_iter().collect();
    let (dependencies, completion) = dependencies.zip(completion).ok_or(Status::INVALID_SIGNAL)?;
    copies.copy_after(dependencies, transfers.flatten(), completion)
}

export! {
    fn hsa_memory_copy(to: u64, from: u64, size: u64) {
        // SAFETY: the caller passes valid ranges.
        platform().execution.copies.copy_now(unsafe { Transfer::new(to, from, size) }?)
    }

    fn hsa_amd_memory_fill(to: u64, value: u32, count: u64) {
        let words = vec![value; count.min(WORDS_FILLED_AT_ONCE) as usize];
        (0..count).step_by(WORDS_FILLED_AT_ONCE as usize).try_for_each(|first| {
            let size = 4 * (count - first).min(WORDS_FILLED_AT_ONCE);
            // SAFETY: the caller passes a valid range, and the words last until the copy is done.
            platform().execution.copies.copy_now(unsafe { Transfer::new(to + 4 * first, words.as_ptr() as u64, size) }?)
        })
    }

    fn hsa_amd_memory_async_copy(
        to: u64, to_agent: AgentHandle, from: u64, from_agent: AgentHandle, size: u64,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle,
    ) {
        // SAFETY: the caller keeps both ranges until the copy completes.
        let transfer = unsafe { Transfer::new(to, from, size) };
        copy_later([transfer].into_iter(), [to_agent, from_agent], dependencies.read(count as usize)?, completion)
    }

    fn hsa_amd_memory_async_copy_on_engine(
        to: u64, to_agent: AgentHandle, from: u64, from_agent: AgentHandle, size: u64,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle, _engine: u32, _force: bool,
    ) {
        // SAFETY: the caller keeps both ranges until the copy completes.
        let transfer = unsafe { Transfer::new(to, from, size) };
        copy_later([transfer].into_iter(), [to_agent, from_agent], dependencies.read(count as usize)?, completion)
    }

    fn hsa_amd_memory_async_copy_rect(
        to: &Pitched, to_offset: &Extent, from: &Pitched, from_offset: &Extent, extent: &Extent, agent: AgentHandle, _direction: u32,
        count: u32, dependencies: List<SignalHandle>, completion: SignalHandle,
    ) {
        let (to, from, [width, height, depth]) = (to.at(*to_offset), from.at(*from_offset), *extent);
        let rows = (0..depth).flat_map(move |z| (0..height).map(move |y| [0, y, z]));
        // SAFETY: the caller keeps all rows until the copy completes.
        let transfers = rows.map(move |row| unsafe { Transfer::new(to.at(row).base, from.at(row).base, width.into()) });
        copy_later(transfers, [agent, Agent::CPU.handle()], dependencies.read(count as usize)?, completion)
    }

    fn hsa_amd_memory_copy_engine_status(_to_agent: AgentHandle, _from_agent: AgentHandle, engines: Out) {
        engines.put(BOTH_ENGINES_FREE)
    }
}
