//! Judges the accesses to global memory that no instrumented code has judged.
//!
//! It uses the runtime's table and device-lib's verdict, as instrumented code does. What it lacks
//! is the *root*, the pointer that the source derived an address from. So each address stands for
//! itself, and is good if it lies in a live object. That is exact while objects lie apart. Among
//! marked blocks with no gap it is not, and there the instruction's scalar base serves as the root,
//! if it is plainly one of the kernel's arguments. So does a block that is an argument, for an access
//! that steps from it into the rest of its pool.
//!
//! It keeps no shadow, and most instructions cost one comparison with a remembered [`Stretch`](table::Stretch).

mod arguments;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::checks::{Act, Problem, Subject};
use hipsan_abi::finding::{Fault, mix, skips_allowed};
use hipsan_device_lib::judge::{Memory, Root, Verdict, judge};
use hipsan_device_lib::object::Object;
use smallvec::SmallVec;

use self::arguments::{Arguments, Fringe};
use self::table::Table;
use super::checker::{Checker, Hook, Position, Unchecked};
use super::launch::{CheckedLaunch, Kernel};
use crate::decode::{Atomic, Transfer};
use crate::execute::{Event, Moved};
use crate::fault::{self, Cause};
use crate::finding::{Finding, Moment};
use crate::lanes::{has_lane, lanes_of};
use crate::memory::{Access, AddressSpace, Gpus, Space};

const WORD: u64 = 4;
/// Of one instruction, so many objects are remembered. Lanes in further ones are judged one by one.
const OBJECTS_OF_INSTRUCTION: usize = 3;
/// An address within this of zero may come from a null pointer.
const REACH_OF_NULL: u64 = 1 << 32;

/// What the workgroups of a launch share.
pub(super) struct Shared {
    /// The root node of the object table.
    table: u64,
    /// As the host sees it: the table may lie on another GPU.
    memory: AddressSpace,
    arguments: OnceLock<Arguments>,
    /// How many instructions have had lanes skipped.
    skips: AtomicU64,
    /// Is set at the skip that is one too many, and ends the launch.
    pub(super) over_budget: OnceLock<fault::Fault>,
}

impl Shared {
    pub(super) fn new(kernel: &Kernel<'_>, table: u64) -> Self {
        Self {
            table,
            memory: kernel.memory.seen_by(Gpus::NONE),
            arguments: OnceLock::new(),
            skips: AtomicU64::new(0),
            over_budget: OnceLock::new(),
        }
    }
}

pub(super) struct Bounds<'a> {
    launch: &'a CheckedLaunch<'a>,
    shared: &'a Shared,
    table: Table<'a>,
    /// For each wave, the lanes that a skipped load may have given a null pointer.
    given_null: Vec<u64>,
    /// The first address of the last access that lay in one stretch.
    last_good: Option<u64>,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(launch: &'a CheckedLaunch<'a>, shared: &'a Shared) -> Self {
        Self {
            launch,
            shared,
            table: Table::new(&shared.memory, shared.table),
            given_null: Vec::new(),
            last_good: None,
        }
    }

    #[inline(always)]
    fn arguments(&self) -> &'a Arguments {
        let read = || Arguments::new(&self.launch.kernel.arguments(), &self.table);
        self.shared.arguments.get_or_init(read)
    }

    /// The object that the instruction's base shows all its accesses to be meant for.
    ///
    /// A compiler moves any part of an offset into the base, which may so come to lie in a
    /// neighbour. One that is inside an object only counts if a lane's access is there too.
    fn intended(&self, base: u64, access: Access<'_>) -> Option<Object> {
        let owner = self.table.owner(base);
        let is_inside = |lane: usize| owner.spans(access.addresses[lane], 1);
        let is_plain = base == owner.base || lanes_of(access.lanes).any(is_inside);
        self.arguments()
            .object_starting_at(owner.base)
            .filter(|_| is_plain && owner.spans(base, 1))
    }

    /// The lanes that are not known to be good from a few stretches.
    fn doubtful(&mut self, mut access: Access<'_>, intended: Option<Object>) -> u64 {
        let mut untried = access.lanes;
        for _ in 0..OBJECTS_OF_INSTRUCTION {
            let Some(lane) = lanes_of(untried).next() else {
                break;
            };
            let stretch = self.table.stretch_at(access.addresses[lane]);
            let inside = stretch.lanes_inside(access);
            untried &= !(inside | 1 << lane);
            if intended.is_none_or(|object| stretch.is_of(object)) {
                access.lanes &= !inside;
            }
        }
        access.lanes
    }

    #[inline(never)]
    fn judge_lanes(&mut self, at: &Position, unchecked: Unchecked, event: &Event<'_>) -> u64 {
        let access = event.access;
        let intended = unchecked.base.and_then(|base| self.intended(base, access));
        // Lanes that make the same mistake are one finding.
        let mut mistakes = SmallVec::<[(u64, usize, Verdict, u64); 2]>::new();
        let mut skipped = 0;
        let fringe = self.arguments().fringe_touched_by(access);
        let doubtful = fringe.map_or_else(|| self.doubtful(access, intended), |_| access.lanes);
        for lane in lanes_of(doubtful) {
            let address = access.addresses[lane];
            let Some(verdict) = self.verdict(address, (intended, fringe), unchecked, event) else {
                continue;
            };
            skipped |= u64::from(!verdict.goes_ahead) << lane;
            let is_near_null = (address as i64).unsigned_abs() < REACH_OF_NULL;
            if is_near_null && has_lane(self.given_null[at.wave], lane) {
                continue;
            }
            // An index that runs on passes from the red zone to no object at all.
            let class = match verdict.fault {
                Fault::Dead | Fault::Jump => mix(verdict.fault as u64, verdict.distance),
                _ => 0,
            };
            match mistakes.iter_mut().find(|known| known.0 == class) {
                Some((.., count)) => *count += 1,
                None => mistakes.push((class, lane, verdict, 1)),
            }
        }
        // The launch ends with this turn, and how long that is must not show in the counts.
        if self.shared.over_budget.get().is_some() {
            return skipped;
        }
        for (class, lane, verdict, count) in mistakes {
            let key = (Problem::BadAccess, [mix(at.context(), at.pc), class]);
            let describe = || self.describe(at, event, lane, verdict);
            self.launch.findings.add(key, count, describe);
        }
        if skipped != 0 {
            self.note_skip(at, event, skipped);
        }
        skipped
    }

    /// `None` if nothing is wrong with this lane's access.
    fn verdict(
        &self,
        address: u64,
        (intended, fringe): (Option<Object>, Option<Fringe>),
        unchecked: Unchecked,
        event: &Event<'_>,
    ) -> Option<Verdict> {
        let (owner, size) = (self.table.owner(address), event.access.size as u64);
        let root = match (intended, unchecked.base) {
            _ if let Some(fringe) = fringe.filter(|it| it.pool == owner) => fringe.block.base,
            (Some(object), Some(base)) if address >= base => object.base,
            // It decides nothing here, but may name the object.
            (_, Some(base)) if !owner.exists() => base,
            _ => address,
        };
        let root = Root {
            address: root,
            is_certain: false,
        };
        let verdict = judge(&self.table, root, address, size)?;
        if verdict.fault == Fault::OutOfBounds
            && self.may_be_widened(verdict.object, address, unchecked, event)
        {
            return None;
        }
        // One instruction may stand for several loads, and the good ones must get their values.
        let is_partly_good = event.act() == Act::Read
            && owner.permits(address, 1)
            && (self
                .launch
                .kernel
                .memory
                .first_fault(address..address + size))
            .is_none();
        Some(Verdict {
            goes_ahead: verdict.goes_ahead | is_partly_good,
            ..verdict
        })
    }

    /// Whether a back end may have made this access of a smaller one that fits `object`.
    fn may_be_widened(
        &self,
        object: Object,
        address: u64,
        unchecked: Unchecked,
        event: &Event<'_>,
    ) -> bool {
        let size = event.access.size as u64;
        let works_on_words = match event.moved {
            // These are what atomics of one or two bytes become.
            Moved::Vector(Transfer::Atomic { atomic, size, .. }) => {
                use Atomic::{And, CompareAndSwap, Or, Xor};
                *size == WORD as usize && matches!(atomic, CompareAndSwap | And | Or | Xor)
            }
            _ => event.act() == Act::Read,
        };
        if !works_on_words || size < WORD || !address.is_multiple_of(WORD) {
            return false;
        }
        let has_good_byte = |word: u64| (word..word + WORD).any(|byte| object.permits(byte, 1));
        // Few GPUs have a scalar load of three words, so LLVM takes four if they are so aligned.
        let may_be_three = unchecked.is_scalar_of_four_words && address.is_multiple_of(8);
        let mut words = (0..size / WORD - u64::from(may_be_three)).map(|it| address + it * WORD);
        address.checked_add(size).is_some() && words.all(has_good_byte)
    }

    /// A skipped load yields zero. What follows from that is not reported, and must not be endless.
    fn note_skip(&mut self, at: &Position, event: &Event<'_>, lanes: u64) {
        if event.act() != Act::Write && event.access.size >= size_of::<u64>() {
            self.given_null[at.wave] |= match event.moved {
                Moved::Vector(_) => lanes,
                Moved::Scalar(_) => u64::MAX,
            };
        }
        let grid = self.launch.kernel.dispatch.grid_size;
        let threads = grid
            .iter()
            .fold(1u64, |all, &n| all.saturating_mul(n.into()));
        if self.shared.skips.fetch_add(1, Relaxed) >= skips_allowed(threads) {
            self.shared.over_budget.get_or_init(|| fault::Fault {
                cause: Cause::OverBudget,
                pc: at.pc,
                workgroup: at.group.id,
                thread: at.group.thread(at.wave, lanes.trailing_zeros() as usize),
            });
        }
    }

    fn describe(&self, at: &Position, event: &Event<'_>, lane: usize, verdict: Verdict) -> Finding {
        let moment = Moment {
            size: event.access.size as u32,
            address: event.access.addresses[lane],
            ..at.moment(event.act(), lane)
        };
        Finding {
            subject: Subject::Verdict {
                fault: verdict.fault,
                has_object: verdict.object.exists(),
                object_base: verdict.object.base,
                object_size: verdict.object.size,
                distance: verdict.distance,
            },
            instruction: self.launch.kernel.instruction_at(at.pc),
            arguments: self.launch.kernel.arguments(),
            ..Finding::new(Problem::BadAccess, vec![moment])
        }
    }
}

impl Checker for Bounds<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.given_null.clear();
        self.given_null.resize(waves.len(), 0);
    }

    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Veto]
    }

    fn minds_only_unchecked_accesses(&self) -> bool {
        true
    }

    /// Triton's descriptors are the compiler's choice, and no limit that the source has asked for. It
    /// masks a lane with 2^31, so a negative offset is the source's own.
    fn wrapped(&mut self, at: &Position, event: &Event<'_>) {
        if self.launch.kernel.table.is_of_triton {
            self.veto(at, event);
        }
    }

    fn veto(&mut self, at: &Position, event: &Event<'_>) -> u64 {
        // A scalar load runs even if no lane has taken its branch.
        let is_made = event.space == Space::Global && at.exec != 0;
        let Some(unchecked) = at.unchecked.filter(|_| is_made) else {
            return 0;
        };
        let access = event.access;
        let first = access.addresses[access.lanes.trailing_zeros() as usize % 64];
        let stretch = self.table.stretch_at(first);
        let arguments = self.arguments();
        let started = unchecked
            .base
            .and_then(|base| arguments.object_starting_at(base));
        if stretch.lanes_inside(access) == access.lanes
            && started.is_none_or(|object| stretch.is_of(object))
            && arguments.fringe_touched_by(access).is_none()
        {
            self.last_good = Some(first);
            return 0;
        }
        self.judge_lanes(at, unchecked, event)
    }

    fn take_cleared(&mut self) -> Option<(u64, Range<u64>)> {
        let address = self.last_good.take()?;
        let range = self.table.stretch_at(address).addresses();
        (!self.arguments().has_fringe_in(&range)).then_some((address, range))
    }
}
