//! Barriers that only part of a workgroup reaches.
//!
//! Waves meet at different barriers if the barriers, or the calls that led to them, have different
//! places in the source.
//!
//! In machine code, a lane that has returned and a lane that has branched around a barrier are both
//! just disabled. So a barrier with lanes missing is only noted. It becomes an error when one of
//! them shows that it was still running: it comes to a later barrier, or it makes a store together
//! with a lane that did pass this one. The way to an early `return` shares no store with the rest
//! of the kernel, unless the optimiser has merged two, and the compiler tags those.

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

use crate::checks::checker::{Checker, Hook, Position};
use crate::checks::launch::CheckedLaunch;
use crate::execute::Event;
use crate::finding::{Finding, by_place};
use crate::memory::{Data, Space};

pub(in crate::checks) struct Barriers<'a> {
    launch: &'a CheckedLaunch<'a>,
    /// For each wave, the lanes that have missed no barrier.
    faithful: Vec<u64>,
    skips: Vec<Skip>,
    /// After one error the waves are out of step, and every later barrier would be another.
    has_reported: bool,
}

/// A barrier that some lanes of a wave were the first to miss.
struct Skip {
    barrier: Position,
    missing: u64,
}

impl<'a> Barriers<'a> {
    pub(in crate::checks) fn new(launch: &'a CheckedLaunch<'a>) -> Self {
        Self {
            launch,
            faithful: Vec::new(),
            skips: Vec::new(),
            has_reported: false,
        }
    }

    /// Reports the first skip of a lane that is running at `at`, among those that pass `shows`.
    fn settle(&mut self, at: &Position, act: Act, shows: impl Fn(&Skip) -> bool) {
        let is_back = |skip: &&Skip| skip.barrier.wave == at.wave && skip.missing & at.exec != 0;
        let skip = self.skips.iter().filter(is_back).find(|skip| shows(skip));
        let Some(Skip { barrier, missing }) = skip.filter(|_| !self.has_reported) else {
            return;
        };
        self.has_reported = true;
        let problem = Problem::PartialBarrier;
        self.launch
            .findings
            .add((problem, [barrier.site(), 0]), 1, || {
                let entered = barrier.moment(Act::Barrier, barrier.first_lane());
                let went_on = at.moment(act, (missing & at.exec).trailing_zeros() as usize);
                Finding::new(problem, vec![entered, went_on])
            });
    }
}

impl Checker for Barriers<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.faithful.clear();
        self.faithful.extend(waves.iter().map(|wave| wave.exec));
        self.skips.clear();
        self.has_reported = false;
    }

    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Access, Hook::Signals]
    }

    fn access(&mut self, at: &Position, event: &Event<'_>, _: &mut dyn FnMut(&mut Data)) {
        if !self.skips.is_empty()
            && event.act() != Act::Read
            && event.space != Space::Scratch
            && (at.tag).is_some_and(|tag| tag.is_store_of_source() || tag == Tag::NarrowAtomic)
        {
            self.settle(at, event.act(), |skip| skip.barrier.exec & at.exec != 0);
        }
    }

    fn barrier(&mut self, waves: &[&Position], _: u64) {
        for &at in waves {
            self.settle(at, Act::Barrier, |_| true);
            let missing = self.faithful[at.wave] & !at.exec;
            if missing != 0 {
                self.faithful[at.wave] &= at.exec;
                self.skips.push(Skip {
                    barrier: at.clone(),
                    missing,
                });
            }
        }
        let mut sites = waves.iter().map(|at| at.site());
        if let Some(first) = sites.next().filter(|_| !self.has_reported)
            && let Some(other) = sites.find(|&site| site != first)
        {
            self.has_reported = true;
            let (problem, pair) = (
                Problem::DifferentBarriers,
                [first.min(other), first.max(other)],
            );
            self.launch.findings.add((problem, pair), 1, || {
                let moments = waves
                    .iter()
                    .map(|at| at.moment(Act::Barrier, at.first_lane()));
                Finding::new(problem, by_place(moments))
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use hipsan_abi::checks::Selection;

    use super::*;
    use crate::checks::rig::{NO_CHECKS, WAVES, with_launch};
    use crate::decode::{BarrierStep, Control, Op};

    /// In the model a lane that misses a barrier has returned, unless it comes to a later one.
    #[test]
    fn the_first_barrier_that_the_model_faults_is_reported_and_no_later_one() {
        let mut verdicts = Vec::new();
        for seed in 0..1000 {
            let (mut random, mut expected) = (Rng::with_seed(seed), None);
            let steps = [
                &[BarrierStep::SignalAndWait][..],
                &[BarrierStep::Signal, BarrierStep::Wait],
            ];
            with_launch(
                Selection {
                    sync: true,
                    ..NO_CHECKS
                },
                |[mut rig, _]| {
                    let mut gone = [0; WAVES];
                    for site in 0..6 {
                        let places =
                            [0; WAVES].map(|_| 16 * site + 8 * u64::from(random.u32(..40) == 0));
                        for (wave, gone) in gone.iter_mut().enumerate() {
                            let lanes = match random.u32(..20) {
                                0 => u64::MAX,
                                1..4 => !*gone & !(2 << random.u32(..63)),
                                _ => !*gone,
                            };
                            expected = expected
                                .or((lanes & *gone != 0).then_some(Problem::PartialBarrier));
                            *gone |= !lanes;
                            for (&step, offset) in steps[seed as usize % 2].iter().zip([0, 4]) {
                                rig.step(
                                    wave,
                                    places[wave] + offset,
                                    lanes,
                                    Op::Control(Control::Barrier(step)),
                                );
                            }
                        }
                        let differ = places.iter().any(|&place| place != places[0]);
                        expected = expected.or(differ.then_some(Problem::DifferentBarriers));
                        assert_eq!(
                            rig.found(),
                            expected.as_slice(),
                            "seed {seed}, barrier {site}"
                        );
                    }
                },
            );
            verdicts.push(expected);
        }
        for verdict in [
            None,
            Some(Problem::PartialBarrier),
            Some(Problem::DifferentBarriers),
        ] {
            assert!(
                verdicts.iter().filter(|&&it| it == verdict).count() > 50,
                "{verdict:?}"
            );
        }
    }
}
