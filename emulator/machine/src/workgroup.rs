//! One workgroup: starts its waves, interleaves them and holds them at barriers.

use std::sync::Arc;

use crate::decode::Code;
use crate::dispatch::Launch;
use crate::fault::{Cause, Fault, LaneFault, Stop};
use crate::isa::{Context, Staging};
use crate::lanes::{Row, low_bits};
use crate::memory::{AddressSpace, GlobalView, Lds};
use crate::statistics::Statistics;
use crate::wave::{Sgpr, Vgpr, Wave};

/// Instructions that a wave runs before the next wave has its turn.
const TIME_SLICE: u32 = 1024;

/// What a worker thread keeps from one workgroup to the next.
pub(crate) struct Core<'a> {
    pub(crate) statistics: Statistics,
    global: GlobalView<'a>,
    staging: Box<Staging>,
    /// The code that ran last.
    code: Option<Arc<Code>>,
}

impl<'a> Core<'a> {
    pub(crate) fn new(memory: &'a AddressSpace) -> Self {
        let global = GlobalView::new(memory);
        Self {
            statistics: Statistics::default(),
            global,
            staging: Box::default(),
            code: None,
        }
    }

    /// Runs `wave` for at most one time slice. After a fault its `pc` is the faulting instruction.
    fn run(&mut self, launch: &Launch<'_>, wave: &mut Wave, lds: &mut Lds) -> Result<(), Stop> {
        let code = match &mut self.code {
            Some(code) if code.contains(wave.pc) => &*code,
            last => {
                let found = launch.memory.code_at(wave.pc);
                last.insert(found.ok_or(Cause::BadJump { address: wave.pc })?)
            }
        };
        self.global.forget_unmapped();
        let mut context = Context {
            global: &mut self.global,
            lds,
            staging: &mut self.staging,
            interrupt: launch.dispatch.interrupt,
            grid_arrivals: &launch.grid_arrivals,
        };
        let fetch = code.fetcher();
        for _ in 0..TIME_SLICE {
            let pc = wave.pc;
            let Some(instruction) = fetch(pc) else {
                break;
            };
            if !wave.registers.covers(instruction.registers) {
                return Err(Cause::UnallocatedRegister {
                    text: code.text_at(pc),
                }
                .into());
            }
            self.statistics.by_unit[instruction.unit as usize] += 1;
            wave.pc = pc + u64::from(instruction.size);
            if let Err(stop) = (instruction.execute)(wave, &mut context) {
                if matches!(stop, Stop::Fault(_)) {
                    wave.pc = pc;
                }
                return Err(stop);
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WaveState {
    Ready,
    AtBarrier,
    Ended,
}

/// What a workgroup did with its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Running,
    /// Every wave that could run went to sleep.
    Asleep,
    Finished,
}

/// The storage of a workgroup, which is reused for later ones of the same dispatch.
#[derive(Default)]
pub(crate) struct Workgroup {
    id: [u32; 3],
    size: [u32; 3],
    /// Each wave's `v0`: its work-items' coordinates.
    work_item_ids: Vec<Row>,
    /// May be longer than `states`, after a partial workgroup.
    waves: Vec<Wave>,
    states: Vec<WaveState>,
    lds: Lds,
}

impl Workgroup {
    pub(crate) fn wave_count(&self) -> usize {
        self.states.len()
    }

    /// The next instruction of each wave that has not ended.
    pub(crate) fn positions(&self) -> impl Iterator<Item = u64> {
        let waves = self.waves.iter().zip(&self.states);
        waves
            .filter(|(_, state)| **state != WaveState::Ended)
            .map(|(wave, _)| wave.pc)
    }

    pub(crate) fn start(&mut self, launch: &Launch<'_>, id: [u32; 3]) {
        let Launch {
            dispatch,
            descriptor,
            arch,
            ..
        } = launch;
        let size = [0, 1, 2].map(|d| {
            let full = dispatch.workgroup_size[d];
            full.min(dispatch.grid_size[d] - id[d] * full)
        });
        let work_items = size.iter().product::<u32>() as usize;
        let lanes = arch.wave_size();
        let count = work_items.div_ceil(lanes);
        self.id = id;
        if self.size != size {
            self.size = size;
            let packed = |index| {
                let [x, y, z] = coordinates(size, index);
                (x | y << 10 | z << 20) & descriptor.work_item_id_mask()
            };
            let ids = (0..count).map(|wave| Row::from_fn(|lane| packed(wave * lanes + lane)));
            self.work_item_ids = ids.collect();
        }
        self.lds.reset(dispatch.group_segment_size);
        self.states.clear();
        self.states.resize(count, WaveState::Ready);
        while self.waves.len() < count {
            self.waves.push(Wave::new(
                lanes,
                descriptor.registers(*arch),
                dispatch.private_segment_size,
            ));
        }
        for (index, wave) in self.waves[..count].iter_mut().enumerate() {
            let exec = low_bits((work_items - index * lanes).min(lanes) as u32);
            wave.reset(descriptor.entry(), descriptor.mode(), exec);
            for (register, &value) in launch.user_sgprs.iter().enumerate() {
                wave.set_sgpr(Sgpr(register as u8), value);
            }
            descriptor.set_system_sgprs(*arch, wave, id, index, count);
            wave.vgpr_mut(Vgpr(0))
                .blend(&self.work_item_ids[index], exec);
        }
    }

    /// Gives each ready wave one time slice.
    pub(crate) fn take_turn(
        &mut self,
        launch: &Launch<'_>,
        core: &mut Core<'_>,
    ) -> Result<Turn, Fault> {
        let mut turn = Turn::Asleep;
        for index in 0..self.states.len() {
            if self.states[index] != WaveState::Ready {
                continue;
            }
            self.states[index] = match core.run(launch, &mut self.waves[index], &mut self.lds) {
                Ok(()) => WaveState::Ready,
                Err(Stop::Sleep) => continue,
                Err(Stop::Barrier) => WaveState::AtBarrier,
                Err(Stop::End) => WaveState::Ended,
                Err(Stop::Fault(fault)) => return Err(self.locate(*fault, index)),
            };
            turn = Turn::Running;
        }
        if !self.states.contains(&WaveState::Ready) {
            // As in hardware, a barrier does not wait for waves that have ended.
            turn = Turn::Finished;
            for state in self
                .states
                .iter_mut()
                .filter(|state| **state == WaveState::AtBarrier)
            {
                *state = WaveState::Ready;
                turn = Turn::Running;
            }
        }
        Ok(turn)
    }

    fn locate(&self, fault: LaneFault, index: usize) -> Fault {
        let wave = &self.waves[index];
        let lane = fault.lane.unwrap_or_else(|| wave.first_lane());
        let thread = coordinates(self.size, index * wave.size() + lane);
        Fault {
            cause: fault.cause,
            pc: wave.pc,
            workgroup: self.id,
            thread,
        }
    }
}

fn coordinates([width, height, _]: [u32; 3], index: usize) -> [u32; 3] {
    let index = index as u32;
    [
        index % width,
        index / width % height,
        index / width / height,
    ]
}
