//! Tells a workgroup's checkers what its waves execute.

use std::ops::Range;

use hipsan_abi::gpus::Stack;
use smallvec::SmallVec;

use super::checker::{Checker, Hook, Position, Unchecked};
use super::cues::Cues;
use super::deadlock::SpinWatch;
use super::launch::CheckedLaunch;
use super::note::{Concern, Note};
use crate::decode::{BarrierStep, Control, Move, Op};
use crate::execute::{Brief, Event, Watcher};
use crate::grid::Group;
use crate::lanes::{Row, join, lanes_of};
use crate::memory::{Access, Data};
use crate::side_table::OwnCode;
use crate::target::{Arch, Vgpr};
use crate::wave::{Call, Wave};

pub(crate) struct Observer<'a> {
    launch: Option<&'a CheckedLaunch<'a>>,
    checkers: Vec<Box<dyn Checker + 'a>>,
    /// For each [`Hook`], a bit for each checker that wants it.
    hooked: [u64; Hook::ALL.len()],
    /// The checker that hears of accesses, if there is just one.
    sole_listener: Option<usize>,
    /// A bit for each checker that follows some instructions of the running wave, and all that those ask for.
    followers: u64,
    followed: Cues,
    /// Whether that is anything.
    follows_any: bool,
    /// The least that is minded of other instructions.
    concern: Concern,
    /// What nobody writes while the kernel runs.
    description: [Range<u64>; 2],
    /// While the workgroup is being tested for a deadlock.
    pub(crate) spin_watch: Option<SpinWatch>,
    positions: Vec<Position>,
    /// Where each wave last signalled the barrier.
    signals: Vec<Position>,
    /// The wave that is running.
    current: usize,
    /// How many bytes of a stack pointer make one byte of a lane's stack.
    stack_scale: u32,
}

impl<'a> Observer<'a> {
    pub(super) fn new(
        arch: Arch,
        launch: Option<&'a CheckedLaunch<'a>>,
        checkers: Vec<Box<dyn Checker + 'a>>,
    ) -> Self {
        let minds_little = checkers.iter().all(|it| it.minds_only_unchecked_accesses());
        let hooked = Hook::ALL.map(|hook| {
            let wants = checkers.iter().map(|it| it.hooks().contains(&hook));
            wants.rfold(0, |all, wants| all << 1 | u64::from(wants))
        });
        let listeners = hooked[Hook::Access as usize] | hooked[Hook::Accessed as usize];
        Self {
            hooked,
            sole_listener: listeners
                .is_power_of_two()
                .then(|| listeners.ilog2() as usize),
            launch,
            checkers,
            concern: match minds_little {
                true => Concern::UncheckedAccesses,
                false if hooked[Hook::Issued as usize] == 0 => Concern::Events,
                false => Concern::Issues,
            },
            description: launch.map(|it| it.kernel.description()).unwrap_or_default(),
            followed: Cues::NONE,
            follows_any: false,
            followers: 0,
            spin_watch: None,
            positions: Vec::new(),
            signals: Vec::new(),
            current: 0,
            stack_scale: match arch.features().stack {
                Stack::Buffer => arch.features().wave_size,
                Stack::Flat => 1,
            },
        }
    }

    /// It serves only to hold a [`SpinWatch`].
    pub(crate) fn without_checkers(arch: Arch) -> Self {
        Self::new(arch, None, Vec::new())
    }

    pub(crate) fn start(&mut self, group: Group, waves: &[Wave]) {
        self.positions.resize_with(waves.len(), Position::default);
        self.signals.resize_with(waves.len(), Position::default);
        for (position, wave) in self.positions.iter_mut().zip(waves) {
            (position.group, position.wave, position.exec) = (group, wave.index, wave.exec());
            position.calls.clear();
        }
        for checker in &mut self.checkers {
            checker.start(&self.positions);
        }
    }

    pub(crate) fn switch_to(&mut self, wave: usize) {
        self.current = wave;
        self.find_followers();
    }

    #[inline(always)]
    fn find_followers(&mut self) {
        if !self.wants(Hook::Instruction) && !self.follows_any && self.spin_watch.is_none() {
            return;
        }
        let (mut followers, mut followed) = (0, Cues::NONE);
        for checker in lanes_of(self.hooked[Hook::Instruction as usize]) {
            let cues = self.checkers[checker].follows(self.current);
            followers |= u64::from(cues != Cues::NONE) << checker;
            followed = followed | cues;
        }
        if self.spin_watch.is_some() {
            followed = Cues::ANY;
        }
        (self.followers, self.followed) = (followers, followed);
        self.follows_any = followers != 0 || self.spin_watch.is_some();
    }

    /// Whether it may mind an instruction that only computes.
    #[inline(always)]
    pub(crate) fn follows_any(&self) -> bool {
        self.follows_any
    }

    /// Whether [`Self::before`] and [`Self::after`] must be called.
    #[inline(always)]
    pub(crate) fn minds(&self, concern: Concern, cues: &Cues) -> bool {
        concern >= self.concern || self.follows_any && self.followed.meets(cues)
    }

    #[inline(always)]
    pub(crate) fn minds_only_bounds(&self) -> bool {
        self.concern == Concern::UncheckedAccesses && self.spin_watch.is_none()
    }

    /// See [`Checker::take_cleared`]. Only where it [minds only bounds](Self::minds_only_bounds).
    pub(crate) fn take_cleared(&mut self) -> Option<(u64, Range<u64>)> {
        match &mut self.checkers[..] {
            [only] => only.take_cleared(),
            _ => None,
        }
    }

    #[inline(always)]
    fn wants(&self, hook: Hook) -> bool {
        self.hooked[hook as usize] != 0
    }

    #[inline(always)]
    fn may_be_vetoed(&self) -> bool {
        self.wants(Hook::Veto) && self.positions[self.current].unchecked.is_some()
    }

    #[inline(always)]
    fn tell(&mut self, mut event: impl FnMut(&mut dyn Checker, &Position)) {
        let at = &self.positions[self.current];
        for checker in &mut self.checkers {
            event(&mut **checker, at);
        }
    }

    #[inline(always)]
    fn tell_hooked(&mut self, hook: Hook, mut event: impl FnMut(&mut dyn Checker, &Position)) {
        let at = &self.positions[self.current];
        for checker in lanes_of(self.hooked[hook as usize]) {
            event(&mut *self.checkers[checker], at);
        }
    }

    #[inline(always)]
    pub(crate) fn before(&mut self, wave: &Wave, note: &Note) {
        let at = &mut self.positions[self.current];
        (at.pc, at.exec) = (wave.pc, wave.exec());
        (at.tag, at.own, at.is_coherent) = (note.tag, note.own, note.is_coherent);
        at.scope = note.scope;
        at.unchecked = match &note.op {
            Op::Memory(access) if note.concern == Concern::UncheckedAccesses => {
                Some(Unchecked::of(&access.route, wave))
            }
            _ => None,
        };
        if self.follows_any && self.followed.meets(&note.cues) {
            for follower in lanes_of(self.followers) {
                self.checkers[follower].instruction(at, wave, &note.op);
            }
        }
        if let Some(watch) = &mut self.spin_watch {
            watch.instruction(&note.op);
        }
        if note.concern > Concern::Values {
            for checker in lanes_of(self.hooked[Hook::Issued as usize]) {
                self.checkers[checker].issued(at, wave, &note.op);
            }
        }
        // A branch around a fence may end at the same address.
        if let Some(scope) = note.fence.filter(|_| at.exec != 0 && at.own.is_none()) {
            self.tell(|checker, at| checker.fence(at, scope));
        }
        match note.op {
            Op::Control(Control::GridBarrier(_)) => {
                self.tell(|checker, at| checker.grid_barrier(at))
            }
            Op::Control(Control::Barrier(step))
                if step != BarrierStep::Wait && self.wants(Hook::Signals) =>
            {
                self.signals[self.current].clone_from(&self.positions[self.current]);
            }
            _ => {}
        }
    }

    /// After an instruction that did not stop the wave.
    #[inline(always)]
    pub(crate) fn after(&mut self, wave: &Wave, note: &Note) {
        let control = match &note.op {
            Op::Control(control) => control,
            Op::Memory(_) | Op::Move(Move::Gather { .. }) => return self.find_followers(),
            _ => return,
        };
        match control {
            Control::Wait(_) => self.find_followers(),
            Control::Cache { acquires: true, .. } => self.tell(|checker, at| checker.acquired(at)),
            Control::Jump { .. } => self.follow_calls(wave),
            Control::GridBarrier(_) => self.tell(|checker, at| checker.grid_barrier(at)),
            Control::Barrier(BarrierStep::Wait) => self.tell(|checker, at| checker.passed(at)),
            Control::Barrier(_) => self.tell(|checker, at| checker.signalled(at)),
            _ => {}
        }
    }

    fn follow_calls(&mut self, wave: &Wave) {
        let at = &mut self.positions[self.current];
        let depth = at.calls.len();
        if let Some(&call) = wave.calls.get(depth) {
            let stack_pointer = call.stack_pointer / self.stack_scale;
            at.calls.push((
                Call {
                    stack_pointer,
                    ..call
                },
                at.site(),
            ));
        } else if let Some((call, _)) = at.calls.pop_if(|_| wave.calls.len() < depth) {
            if let Some(launch) = self.launch.filter(|_| at.own == Some(OwnCode::Allocator)) {
                for lane in lanes_of(wave.exec()) {
                    let address = join(wave.vgpr(Vgpr(0))[lane], wave.vgpr(Vgpr(1))[lane]);
                    if let Some(block) = launch.heap.add(launch.kernel.memory, address) {
                        self.tell(|checker, _| checker.allocated(block.clone()));
                    }
                }
            }
            self.tell(|checker, at| checker.returned(at, call.stack_pointer));
        }
    }

    /// The barrier has completed. Each argument has a bit for each wave.
    pub(crate) fn barrier(&mut self, signalled: u64, running: u64) {
        let signalled = if self.wants(Hook::Signals) {
            signalled
        } else {
            0
        };
        let signals: SmallVec<[_; 32]> = lanes_of(signalled)
            .map(|wave| &self.signals[wave])
            .collect();
        for checker in &mut self.checkers {
            checker.barrier(&signals, running);
        }
    }
}

impl Watcher for Observer<'_> {
    fn admits(&mut self, brief: &Brief<'_>) -> bool {
        match self.sole_listener {
            Some(only) if !self.may_be_vetoed() && self.spin_watch.is_none() => {
                self.checkers[only].admits(&self.positions[self.current], brief)
            }
            _ => false,
        }
    }

    fn stored(&mut self) {
        if let Some(only) = self.sole_listener {
            self.checkers[only].stored();
        }
    }

    fn access(&mut self, event: &Event<'_>, peek: &mut dyn FnMut(Access<'_>, &mut Data)) -> u64 {
        let mut vetoed = 0;
        self.tell_hooked(Hook::Veto, |checker, at| vetoed |= checker.veto(at, event));
        let (lanes, rest) = (event.access.lanes & !vetoed, &mut None);
        let event = match vetoed {
            0 => event,
            _ => rest.insert(Event {
                access: Access {
                    lanes,
                    ..event.access
                },
                ..*event
            }),
        };
        if lanes != 0 {
            let peek = &mut |data: &mut Data| peek(event.access, data);
            self.tell_hooked(Hook::Access, |checker, at| checker.access(at, event, peek));
            if let Some(watch) = &mut self.spin_watch {
                watch.access(event, peek);
            }
        }
        lanes
    }

    fn wrapped(&mut self, event: &Event<'_>) {
        self.tell(|checker, at| checker.wrapped(at, event));
    }

    fn accessed(&mut self, event: &Event<'_>, incoming: Option<&[Row]>) {
        self.tell_hooked(Hook::Accessed, |checker, at| {
            checker.accessed(at, event, incoming)
        });
    }

    fn ignores(&self, bytes: Range<u64>) -> bool {
        let holds = |part: &Range<u64>| part.contains(&bytes.start) && bytes.end <= part.end;
        !self.may_be_vetoed() && self.description.iter().any(holds)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;
    use crate::checks::rig::{NO_CHECKS, access, load, store, with_launch};
    use crate::decode::{MemoryOp, Route, ScalarLoad, Uniform};
    use crate::lanes::TRACKED_WORD;
    use crate::target::Sgpr;

    /// Notes the address of each instruction, and the lanes of each access, that it is told of.
    #[derive(Clone, Default)]
    struct Recorder {
        follows: bool,
        forbidden: u64,
        told: Rc<RefCell<Vec<u64>>>,
    }

    impl Checker for Recorder {
        fn start(&mut self, _: &[Position]) {}

        fn hooks(&self) -> &'static [Hook] {
            &Hook::ALL
        }

        fn follows(&self, _: usize) -> Cues {
            [Cues::NONE, Cues::ANY][usize::from(self.follows)]
        }

        fn instruction(&mut self, at: &Position, _: &Wave, _: &Op) {
            self.told.borrow_mut().push(at.pc);
        }

        fn veto(&mut self, _: &Position, _: &Event<'_>) -> u64 {
            self.forbidden
        }

        fn accessed(&mut self, _: &Position, event: &Event<'_>, _: Option<&[Row]>) {
            self.told.borrow_mut().push(event.access.lanes);
        }
    }

    #[test]
    fn every_checker_that_asks_is_told_of_each_instruction() {
        let recorders = [true, false, true].map(|follows| Recorder {
            follows,
            ..Recorder::default()
        });
        with_launch(NO_CHECKS, |[mut rig, _]| {
            rig.replace_checkers(
                recorders
                    .iter()
                    .map(|it| Box::new(it.clone()) as _)
                    .collect(),
            );
            rig.step(0, 40, 1, Op::Control(Control::Nothing));
        });
        assert_eq!(
            recorders.map(|it| it.told.take()),
            [vec![40], vec![], vec![40]]
        );
    }

    #[test]
    fn a_vetoed_lane_touches_nothing_and_reads_zero() {
        let other = Recorder::default();
        with_launch(NO_CHECKS, |[mut rig, _]| {
            let guard = Recorder {
                forbidden: 0b10,
                ..Recorder::default()
            };
            rig.replace_checkers(vec![Box::new(other.clone()), Box::new(guard)]);
            // The second lane's address would fault.
            let offsets = Row::from_fn(|lane| [0, 0x7000_0000, 8][lane % 3]);
            *rig.waves[0].vgpr_mut(Vgpr(0)) = offsets;
            rig.step(
                0,
                0,
                0b011,
                access(store(4, Vgpr(0)), rig.buffer, Some(Vgpr(0)), false),
            );
            rig.step(
                0,
                0,
                0b111,
                access(load(4, Vgpr(1)), rig.buffer, Some(Vgpr(0)), false),
            );
            assert_eq!(rig.waves[0].vgpr(Vgpr(1))[..3], [0, 0, TRACKED_WORD]);

            let route = Route::Scalar(ScalarLoad {
                to: Sgpr(0),
                size: 32,
                signed: false,
                base: Sgpr::ZERO,
                is_buffer: false,
                offset: Uniform::ZERO,
                immediate: 0,
            });
            rig.step(
                0,
                0,
                0b10,
                Op::Memory(MemoryOp {
                    route,
                    is_coherent: false,
                }),
            );
            assert_eq!(rig.waves[0].sgpr(Sgpr(7)), 0);
        });
        assert_eq!(other.told.take(), [0b001, 0b101]);
    }
}
