//! One workgroup: starts its waves, interleaves them and holds them at barriers.

use super::core::{Core, Grid, Local};
use crate::barrier::Barrier;
use crate::checks::{Kernel, Observer, SpinWatch, deadlock};
use crate::fault::{Cause, Fault, LaneFault, Stop};
use crate::grid::Group;
use crate::lanes::{Row, lanes_of, low_bits};
use crate::wave::Wave;

/// Turns under a `SpinWatch` before the state is saved, and in all. The first let each wave reach its loop.
const WATCHED_TURNS: [u32; 2] = [16, 256];

/// All that decides how a workgroup goes on, other than global memory.
#[derive(Clone, Default, PartialEq)]
struct State {
    /// A bit for each wave that has not ended.
    live: u64,
    /// A bit for each wave that waits at the barrier.
    waiting: u64,
    /// There may be spare ones at the end, after a partial workgroup.
    waves: Vec<Wave>,
    local: Local,
}

/// What a workgroup did with its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Running,
    /// Every wave that could run went to sleep.
    Asleep,
    Finished,
}

/// The storage of a workgroup, which is reused for later ones of the same dispatch.
#[derive(Default)]
pub(super) struct Workgroup<'a> {
    group: Group,
    /// For each wave.
    work_item_ids: Vec<Vec<Row>>,
    state: State,
    observer: Option<Observer<'a>>,
}

impl<'a> Workgroup<'a> {
    pub(super) fn wave_count(&self) -> usize {
        self.work_item_ids.len()
    }

    /// The next instruction of each wave that has not ended.
    pub(super) fn positions(&self) -> impl Iterator<Item = u64> {
        lanes_of(self.state.live).map(|index| self.state.waves[index].pc)
    }

    pub(super) fn start(&mut self, grid: &'a Grid<'a>, index: u64) {
        let Kernel {
            arch,
            dispatch,
            descriptor,
            ..
        } = grid.kernel;
        let (features, lanes, state) = (arch.features(), arch.wave_size(), &mut self.state);
        let group @ Group { id, size, .. } = dispatch.group(index, lanes);
        let work_items = size.iter().product::<u32>() as usize;
        let count = work_items.div_ceil(lanes);
        let exec_of = |wave: usize| low_bits((work_items - wave * lanes).min(lanes) as u32);
        if std::mem::replace(&mut self.group, group).size != size {
            let ids = (0..count).map(|wave| {
                let mut rows = descriptor.work_item_ids(features, group, wave);
                rows.iter_mut()
                    .for_each(|row| row.blend(&Row::FRESH, !exec_of(wave)));
                rows
            });
            self.work_item_ids = ids.collect();
        }
        state
            .local
            .lds
            .reset(dispatch.group_segment_size, features.lds_granule);
        (state.live, state.waiting) = (low_bits(count as u32), 0);
        state.local.barrier = Barrier::default();
        for index in state.waves.len()..count {
            let registers = descriptor.registers(features);
            state.waves.push(Wave::new(
                index,
                lanes,
                registers,
                dispatch.private_segment_size,
            ));
        }
        for (wave, ids) in state.waves.iter_mut().zip(&self.work_item_ids) {
            wave.reset(&grid.start, exec_of(wave.index), ids);
            descriptor.set_system_sgprs(features, wave, id, count);
        }
        if let Some(checks) = &grid.checks {
            let observer = self.observer.get_or_insert_with(|| checks.observer());
            observer.start(group, &state.waves[..count]);
        }
    }

    /// A fault comes with its wave.
    fn run_waves(
        &mut self,
        grid: &Grid<'_>,
        core: &mut Core<'a>,
    ) -> Result<Turn, (Box<LaneFault>, usize)> {
        let State {
            live,
            waiting,
            waves,
            local,
        } = &mut self.state;
        let (ready, mut turn) = (*live & !*waiting, Turn::Asleep);
        let Some(first) = lanes_of(ready).next() else {
            return Ok(turn);
        };
        let mut round = core.round(grid, local, waves[first].pc);
        for index in lanes_of(ready) {
            let outcome = match &mut self.observer {
                None => round.run(&mut waves[index], None),
                Some(observer) => {
                    observer.switch_to(index);
                    round.run(&mut waves[index], Some(observer))
                }
            };
            match outcome {
                Ok(()) | Err(Stop::Declined) => {}
                Err(Stop::Sleep) => continue,
                Err(Stop::Barrier) => *waiting |= 1 << index,
                Err(Stop::End) => *live &= !(1 << index),
                Err(Stop::Fault(fault)) => return Err((fault, index)),
            }
            turn = Turn::Running;
        }
        Ok(turn)
    }

    /// Gives each ready wave one time slice.
    pub(super) fn take_turn(
        &mut self,
        grid: &Grid<'_>,
        core: &mut Core<'a>,
    ) -> Result<Turn, Fault> {
        let turn = match self.run_waves(grid, core) {
            Ok(turn) => turn,
            Err((fault, index)) => return Err(self.locate(*fault, index)),
        };
        let State {
            live,
            waiting,
            local,
            ..
        } = &mut self.state;
        if *live == 0 {
            return Ok(Turn::Finished);
        }
        if let Some(signalled) = local.barrier.complete(*live, *waiting) {
            if let Some(observer) = &mut self.observer {
                observer.barrier(signalled, *live & !*waiting);
            }
            *waiting = 0;
            return Ok(Turn::Running);
        }
        // Some wave waits at a barrier that it has not signalled.
        if waiting == live {
            Err(self.deadlock())
        } else {
            Ok(turn)
        }
    }

    /// Runs on for a while. If that only leads back to an earlier state, returns what it saw on the way.
    pub(super) fn watch_for_spin(
        &mut self,
        grid: &Grid<'_>,
        core: &mut Core<'a>,
    ) -> Result<Option<SpinWatch>, Fault> {
        let was_observed = self.observer.is_some();
        self.observer.get_or_insert_with(|| {
            let mut observer = Observer::without_checkers(grid.kernel.arch);
            observer.start(self.group, &self.state.waves);
            observer
        });
        let blank = SpinWatch::new(&grid.kernel);
        let (mut earlier, mut repeats) = (None, false);
        for turn in 0..WATCHED_TURNS[1] {
            let Some(observer) = &mut self.observer else {
                break;
            };
            if observer
                .spin_watch
                .as_ref()
                .is_some_and(|watch| watch.has_moved)
            {
                break;
            }
            repeats = earlier.as_ref() == Some(&self.state);
            if turn == 0 || turn == WATCHED_TURNS[0] {
                observer.spin_watch = Some(blank.clone());
                earlier = (turn > 0).then(|| self.state.clone());
            }
            if repeats || self.take_turn(grid, core)? == Turn::Finished {
                break;
            }
        }
        let watch = self
            .observer
            .as_mut()
            .and_then(|observer| observer.spin_watch.take());
        self.observer.take_if(|_| !was_observed);
        Ok(watch.filter(|_| repeats))
    }

    /// Says where each wave waits.
    pub(super) fn deadlock(&self) -> Fault {
        let State {
            live,
            waiting,
            waves,
            ..
        } = &self.state;
        let waves = lanes_of(*live).map(|index| (index, &waves[index], waiting >> index & 1 != 0));
        Cause::Deadlock(Box::new(deadlock(self.group, waves))).into()
    }

    fn locate(&self, fault: LaneFault, index: usize) -> Fault {
        let wave = &self.state.waves[index];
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
