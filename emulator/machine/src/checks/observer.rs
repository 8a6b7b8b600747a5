//! Turns what one workgroup executes into events for its checkers.

use hipsan_abi::heap;
use hipsan_abi::side_table::Tag;

use super::event::{Checker, Event, Moved, Position};
use super::{HeapBlock, LaunchChecks, Probe, init, race, sync};
use crate::arch::Arch;
use crate::decode::Assembly;
use crate::flow::Flow;
use crate::isa::{self, Staging};
use crate::lanes::{join, lanes_of};
use crate::lock;
use crate::memory::{Access, Data, Memory, Space};
use crate::side_table::{OwnCode, Scope, SideTable};
use crate::wave::{Call, Sgpr, Vgpr, Wave};
use crate::workgroup::Group;

/// What the checkers need to know of an instruction. It is worked out once.
pub(crate) struct Note {
    flow: Flow,
    tag: Option<Tag>,
    own: Option<OwnCode>,
    /// One that comes just before it.
    fence: Option<Scope>,
    is_coherent: bool,
    is_grid_barrier: bool,
    /// It only computes or branches, which matters only to a checker that follows values.
    is_quiet: bool,
}

impl Note {
    /// `assembly` is `None` for an instruction that cannot be executed anyway.
    pub(crate) fn new(pc: u64, assembly: Option<Assembly<'_>>, table: &SideTable) -> Self {
        let name = assembly.as_ref().map_or("", |assembly| assembly.mnemonic);
        let has = |bit| assembly.as_ref().is_some_and(|assembly| assembly.has(bit));
        // Without the compiler's word, a fence shows by what it does to the caches.
        let maintains_caches = matches!(
            name,
            "buffer_wbl2" | "buffer_inv" | "buffer_wbinvl1_vol" | "buffer_gl1_inv"
        );
        let guessed = (maintains_caches && !table.is_exact).then_some(Scope::Device);
        let is_coherent = has("sc0") || has("sc1") || has("glc") || has("dlc");
        let flow = assembly
            .and_then(|all| isa::describe(all).ok())
            .unwrap_or(Flow::None);
        let fence = table.fence_at(pc).or(guessed);
        let is_event = matches!(flow, Flow::Address(_) | Flow::Jump { .. } | Flow::Fresh(..));
        Self {
            tag: table.tag_at(pc),
            own: table.own_code_at(pc),
            is_quiet: !is_event && name != "s_barrier" && fence.is_none(),
            is_grid_barrier: name == "ds_gws_barrier",
            fence,
            is_coherent,
            flow,
        }
    }
}

pub(crate) struct Observer<'a> {
    launch: Option<&'a LaunchChecks<'a>>,
    checkers: Vec<Box<dyn Checker + 'a>>,
    /// The index of the one that wants to be told of each instruction of the running wave.
    follower: Option<usize>,
    /// While the workgroup is being tested for a deadlock.
    pub(crate) probe: Option<Probe>,
    positions: Vec<Position>,
    /// The wave that is running.
    current: usize,
    /// How many bytes of a stack pointer make one byte of a lane's stack.
    stack_scale: u32,
}

impl<'a> Observer<'a> {
    /// Without `launch` it serves only to hold a probe.
    pub(crate) fn new(launch: Option<&'a LaunchChecks<'a>>, arch: Arch) -> Self {
        let mut checkers = Vec::<Box<dyn Checker + 'a>>::new();
        if let Some(launch) = launch {
            if let Some(shared) = &launch.race {
                checkers.push(Box::new(race::Race::new(launch, shared, arch)));
            }
            if let Some(unwritten) = &launch.checks.unwritten {
                checkers.push(Box::new(init::Init::new(launch, unwritten)));
            }
            if launch.checks.selection.sync && !launch.table.is_of_runtime {
                checkers.push(Box::new(sync::Barriers::new(launch)));
            }
        }
        Self {
            launch,
            follower: None,
            checkers,
            probe: None,
            positions: Vec::new(),
            current: 0,
            stack_scale: if arch == Arch::Gfx90a { 64 } else { 1 },
        }
    }

    pub(crate) fn start(&mut self, group: Group, waves: &[Wave]) {
        self.positions.resize_with(waves.len(), Position::default);
        for (index, (position, wave)) in self.positions.iter_mut().zip(waves).enumerate() {
            (position.group, position.wave, position.exec) = (group, index, wave.exec());
            position.calls.clear();
        }
        for checker in &mut self.checkers {
            checker.start(&self.positions);
        }
    }

    pub(crate) fn switch_to(&mut self, wave: usize) {
        self.current = wave;
        self.find_follower();
    }

    fn find_follower(&mut self) {
        self.follower = self
            .checkers
            .iter()
            .position(|checker| checker.follows_values(self.current));
    }

    /// Whether [`Self::before`] and [`Self::after`] must be called.
    #[inline(always)]
    pub(crate) fn minds(&self, note: &Note) -> bool {
        !note.is_quiet | self.follower.is_some() | self.probe.is_some()
    }

    #[inline(always)]
    fn tell(&mut self, mut event: impl FnMut(&mut dyn Checker, &Position)) {
        let at = &self.positions[self.current];
        for checker in &mut self.checkers {
            event(&mut **checker, at);
        }
    }

    #[inline(always)]
    pub(crate) fn before(&mut self, wave: &Wave, note: &Note) {
        let at = &mut self.positions[self.current];
        (at.pc, at.exec) = (wave.pc, wave.exec());
        (at.tag, at.own, at.is_coherent) = (note.tag, note.own, note.is_coherent);
        if let Some(follower) = self.follower {
            self.checkers[follower].instruction(at, wave, &note.flow);
        }
        if let Some(probe) = &mut self.probe {
            probe.instruction(&note.flow, note.is_grid_barrier);
        }
        // A branch around a fence may end at the same address.
        if let Some(scope) = note.fence.filter(|_| at.exec != 0 && at.own.is_none()) {
            self.tell(|checker, at| checker.fence(at, scope));
        }
        if note.is_grid_barrier {
            self.tell(|checker, at| checker.grid_barrier(at));
        }
    }

    /// After an instruction that did not stop the wave.
    #[inline(always)]
    pub(crate) fn after(&mut self, wave: &Wave, note: &Note) {
        if wave.calls.len() != self.positions[self.current].calls.len() {
            self.follow_calls(wave);
        }
        if note.is_grid_barrier {
            self.tell(|checker, at| checker.grid_barrier(at));
        }
    }

    fn follow_calls(&mut self, wave: &Wave) {
        let at = &mut self.positions[self.current];
        if let Some(&call) = wave.calls.get(at.calls.len()) {
            let stack_pointer = call.stack_pointer / self.stack_scale;
            at.calls.push((
                Call {
                    stack_pointer,
                    ..call
                },
                at.site(),
            ));
        } else if let Some((call, _)) = at.calls.pop() {
            if at.own == Some(OwnCode::Allocator) {
                for lane in lanes_of(wave.exec()) {
                    self.allocated(join(wave.vgpr(Vgpr(0))[lane], wave.vgpr(Vgpr(1))[lane]));
                }
            }
            self.tell(|checker, at| checker.returned(at, call.stack_pointer));
        }
    }

    /// `address` is what the allocator has returned.
    fn allocated(&mut self, address: u64) -> Option<()> {
        let (launch, header) = (self.launch?, address.checked_sub(heap::GRANULE)?);
        let word = |index: u64| {
            let mut bytes = [0; 8];
            launch.memory.read(header + 8 * index, &mut bytes).ok()?;
            Some(u64::from_le_bytes(bytes))
        };
        let size = word(heap::STATUS)? & ((1 << heap::CLASS_SHIFT) - 1);
        let location = word(heap::ALLOCATED_AT)?;
        // Unchecked code may have written over the header.
        launch
            .memory
            .extent_of(address)
            .filter(|all| address + size <= all.end)?;
        lock(&launch.checks.heap).insert(address, HeapBlock { size, location });
        self.tell(|checker, _| checker.allocated(address..address + size));
        Some(())
    }

    #[inline(never)]
    pub(crate) fn access(&mut self, event: &Event<'_>, memory: &mut impl Memory) {
        // If this faults, so does the access.
        self.access_with(event, &mut |data| drop(memory.load(event.access, data)));
    }

    fn access_with(&mut self, event: &Event<'_>, peek: &mut dyn FnMut(&mut Data)) {
        self.tell(|checker, at| checker.access(at, event, peek));
        if let Some(probe) = &mut self.probe {
            probe.access(event, peek);
        }
    }

    #[inline(never)]
    pub(crate) fn accessed(&mut self, event: &Event<'_>, incoming: Option<&Data>) {
        self.tell(|checker, at| checker.accessed(at, event, incoming));
        self.find_follower();
    }

    /// Tells of a scalar load that has just been made, in pieces that a vector load could have.
    #[inline(never)]
    pub(crate) fn scalar_load(
        &mut self,
        address: u64,
        words: &[u32],
        to: Sgpr,
        staging: &mut Staging,
    ) {
        let (lane, [outgoing, incoming]) =
            (self.positions[self.current].first_lane(), &mut staging.data);
        for (index, piece) in words.chunks(incoming.len()).enumerate() {
            staging.addresses[lane] = address + 16 * index as u64;
            for (row, &word) in incoming.iter_mut().zip(piece) {
                row[lane] = word;
            }
            let event = Event {
                space: Space::Global,
                access: Access {
                    lanes: 1 << lane,
                    addresses: &staging.addresses,
                    size: size_of_val(piece),
                },
                moved: Moved::Scalar(to.plus(4 * index)),
                outgoing,
            };
            self.access_with(&event, &mut |_| {});
            self.accessed(&event, Some(incoming));
        }
    }

    /// `waiting` has a bit for each wave that is at a barrier.
    pub(crate) fn barrier(&mut self, waiting: u64) {
        let waves: smallvec::SmallVec<[_; 32]> = lanes_of(waiting)
            .map(|wave| &self.positions[wave])
            .collect();
        for checker in &mut self.checkers {
            checker.barrier(&waves);
        }
    }
}
