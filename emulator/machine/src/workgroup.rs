//! One workgroup: starts its waves, interleaves them and holds them at barriers.

use std::sync::Arc;

use crate::checks::{Finding, Observer, Probe, deadlock};
use crate::decode::Code;
use crate::fault::{Cause, Fault, LaneFault, Stop};
use crate::isa::{Context, Staging};
use crate::lanes::{Row, low_bits};
use crate::launch::Launch;
use crate::memory::{AddressSpace, GlobalView, Lds};
use crate::statistics::Statistics;
use crate::wave::{Sgpr, Vgpr, Wave};

/// Instructions that a wave runs before the next wave has its turn.
const TIME_SLICE: u32 = 1024;
/// Turns under a probe before the state is saved, and in all. The first let each wave reach its loop.
const PROBE_TURNS: [u32; 2] = [16, 256];

/// A workgroup's place in the grid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group {
    /// Counting x first.
    pub(crate) index: u64,
    pub(crate) id: [u32; 3],
    /// In work-items.
    pub(crate) size: [u32; 3],
    /// Of each wave.
    pub(crate) lanes: usize,
}

impl Group {
    pub(crate) fn thread(&self, wave: usize, lane: usize) -> [u32; 3] {
        let (index, [width, height, _]) = ((wave * self.lanes + lane) as u32, self.size);
        [
            index % width,
            index / width % height,
            index / width / height,
        ]
    }
}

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
    /// `OBSERVED` says whether there is an observer, so that the loop without one has no hooks.
    fn run<const OBSERVED: bool>(
        &mut self,
        launch: &Launch<'_>,
        wave: &mut Wave,
        lds: &mut Lds,
        observer: Option<&mut Observer<'a>>,
    ) -> Result<(), Stop> {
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
            observer,
            host: launch.host,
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
            let note = OBSERVED.then(|| code.note(pc));
            let note = note.filter(|note| {
                context
                    .observer
                    .as_ref()
                    .is_some_and(|observer| observer.minds(note))
            });
            if let Some((note, observer)) = note.zip(context.observer.as_mut()) {
                observer.before(wave, note);
            }
            wave.pc = pc + u64::from(instruction.size);
            if let Err(stop) = (instruction.execute)(wave, &mut context) {
                if matches!(stop, Stop::Fault(_)) {
                    wave.pc = pc;
                }
                return Err(stop);
            }
            if let Some((note, observer)) = note.zip(context.observer.as_mut()) {
                observer.after(wave, note);
                // If a turn is an iteration, the state of a spinning workgroup soon repeats.
                if observer.probe.is_some() && wave.pc <= pc {
                    break;
                }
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
pub(crate) struct Workgroup<'a> {
    group: Group,
    /// Each wave's `v0`: its work-items' coordinates.
    work_item_ids: Vec<Row>,
    /// May be longer than `states`, after a partial workgroup.
    waves: Vec<Wave>,
    states: Vec<WaveState>,
    lds: Lds,
    observer: Option<Observer<'a>>,
}

impl<'a> Workgroup<'a> {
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

    pub(crate) fn start(&mut self, launch: &'a Launch<'a>, index: u64) {
        let Launch {
            dispatch,
            descriptor,
            arch,
            ..
        } = launch;
        let lanes = arch.wave_size();
        let group @ Group { id, size, .. } = dispatch.group(index, lanes);
        let work_items = size.iter().product::<u32>() as usize;
        let count = work_items.div_ceil(lanes);
        if std::mem::replace(&mut self.group, group).size != size {
            let packed = |wave, lane| {
                let [x, y, z] = group.thread(wave, lane);
                (x | y << 10 | z << 20) & descriptor.work_item_id_mask()
            };
            let ids = (0..count).map(|wave| Row::from_fn(|lane| packed(wave, lane)));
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
        if let Some(checks) = &launch.checks {
            let observer = self
                .observer
                .get_or_insert_with(|| Observer::new(Some(checks), *arch));
            observer.start(group, &self.waves[..count]);
        }
    }

    /// Gives each ready wave one time slice.
    pub(crate) fn take_turn(
        &mut self,
        launch: &Launch<'_>,
        core: &mut Core<'a>,
    ) -> Result<Turn, Fault> {
        let mut turn = Turn::Asleep;
        for index in 0..self.states.len() {
            if self.states[index] != WaveState::Ready {
                continue;
            }
            let (wave, lds) = (&mut self.waves[index], &mut self.lds);
            let outcome = match &mut self.observer {
                None => core.run::<false>(launch, wave, lds, None),
                Some(observer) => {
                    observer.switch_to(index);
                    core.run::<true>(launch, wave, lds, Some(observer))
                }
            };
            self.states[index] = match outcome {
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
            if let Some(observer) = &mut self.observer {
                let waits = |&state| u64::from(state == WaveState::AtBarrier);
                let waiting = self
                    .states
                    .iter()
                    .rfold(0, |all, state| all << 1 | waits(state));
                if waiting != 0 {
                    observer.barrier(waiting);
                }
            }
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

    /// Runs on for a while. If that only leads back to an earlier state, returns what it saw on the way.
    pub(crate) fn probe(
        &mut self,
        launch: &Launch<'_>,
        core: &mut Core<'a>,
    ) -> Result<Option<Probe>, Fault> {
        let was_observed = self.observer.is_some();
        self.observer.get_or_insert_with(|| {
            let mut observer = Observer::new(None, launch.arch);
            observer.start(self.group, &self.waves);
            observer
        });
        let blank = Probe::new(launch.dispatch, &launch.descriptor, launch.memory);
        let (mut earlier, mut repeats) = (None, false);
        for turn in 0..PROBE_TURNS[1] {
            let Some(observer) = &mut self.observer else {
                break;
            };
            if observer.probe.as_ref().is_some_and(|probe| probe.has_moved) {
                break;
            }
            repeats = earlier.as_ref().is_some_and(|(states, waves, lds)| {
                (states, waves, lds) == (&self.states, &self.waves, &self.lds)
            });
            if turn == 0 || turn == PROBE_TURNS[0] {
                observer.probe = Some(blank.clone());
                earlier =
                    (turn > 0).then(|| (self.states.clone(), self.waves.clone(), self.lds.clone()));
            }
            if repeats || self.take_turn(launch, core)? == Turn::Finished {
                break;
            }
        }
        let probe = self
            .observer
            .as_mut()
            .and_then(|observer| observer.probe.take());
        self.observer.take_if(|_| !was_observed);
        Ok(probe.filter(|_| repeats))
    }

    /// Says where each wave waits.
    pub(crate) fn deadlock(&self) -> Finding {
        let waves = self.waves.iter().zip(&self.states).enumerate();
        let live = waves.filter(|(_, (_, state))| **state != WaveState::Ended);
        let live = live.map(|(index, (wave, &state))| (index, wave, state == WaveState::AtBarrier));
        deadlock(self.group, live)
    }

    fn locate(&self, fault: LaneFault, index: usize) -> Fault {
        let wave = &self.waves[index];
        let lane = fault.lane.unwrap_or_else(|| wave.first_lane());
        let thread = self.group.thread(index, lane);
        Fault {
            cause: fault.cause,
            pc: wave.pc,
            workgroup: self.group.id,
            thread,
        }
    }
}
