//! Emits the comparison of an access with its bounds. It may fail a good access, which device-lib
//! then lets through, but never passes a bad one.
//!
//! `questions` has the comparisons with what the host has answered. Most other roots are the start of
//! their object, so the usual comparison only looks ahead from the root. It is then one instruction:
//! the program's own index, against a limit that is computed once.

use std::collections::hash_map::Entry;
use std::mem::offset_of;

use hipsan_abi::access::Alignment;
use hipsan_abi::state::Binding;

use super::lookup::{Source, count_in};
use super::plan::{Check, Mode};
use super::questions::Argument;
use super::spans;
use super::tracker::{Bounds, Derived, Object, Side, Tracker};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::ir::{Builder, Module, Opcode, Predicate, Type, Value};
use crate::state::load_binding;
use crate::target::is_dynamic_lds_size;

/// An object that ends within a unit has its last accesses judged by device-lib, so units are small.
const MAX_UNIT_BITS: u32 = 4;

/// Returns an `i1`.
pub(super) fn emit(tracker: &mut Tracker, check: &Check, bounds: Bounds) -> Value {
    let mut comparison = Comparison::new(tracker, check, bounds);
    let Address {
        constant, terms, ..
    } = &check.address;
    let is_fixed = terms.is_empty() && bounds.position.is_zero();
    // One test serves a whole loop, so it can afford to look behind the root too.
    let is_sweep = Probe::of(check.access.instruction) == Some(Probe::Sweep);
    let fits = match check.access.fixed_length() {
        _ if let Some(argument) = bounds.object.argument => comparison.with_answer(argument),
        _ if is_sweep && check.mode != Mode::Known => comparison.both_ways(),
        Some(length) if !is_fixed => comparison.ahead(length),
        Some(length) if *constant >= 0 => comparison.has_room_for(*constant as u64 + length),
        _ => comparison.both_ways(),
    };
    let builder = Builder::before(check.access.instruction);
    let fits = match bounds.object.source {
        Source::Cache { is_hit } => builder.and(is_hit, fits),
        _ => fits,
    };
    if check.is_aligned_from_root() {
        return fits;
    }
    let low_bits = if check.mode == Mode::Known && check.has_aligned_root() {
        comparison.offset(&builder)
    } else {
        builder.cast(check.access.pointer(), comparison.ty)
    };
    builder.and(fits, comparison.is_aligned(&builder, low_bits))
}

struct Comparison<'a, 'b> {
    tracker: &'a mut Tracker<'b>,
    check: &'a Check,
    bounds: Bounds,
    /// That of the access's offsets.
    ty: Type,
}

impl<'a, 'b> Comparison<'a, 'b> {
    fn new(tracker: &'a mut Tracker<'b>, check: &'a Check, bounds: Bounds) -> Self {
        Self {
            ty: tracker.context.module.address_type(check.access.pointer()),
            tracker,
            check,
            bounds,
        }
    }

    fn offset(&self, builder: &Builder) -> Value {
        let address = &self.check.address;
        address.emit_offset(builder, self.bounds.position, self.ty)
    }

    fn here(&self) -> Builder {
        Builder::before(self.check.access.instruction)
    }

    /// What the root must have, where its alignment decides that of the access.
    fn root_alignment(&self) -> Option<Alignment> {
        let by_root = self.check.is_aligned_from_root() && !self.check.has_aligned_root();
        by_root.then(|| self.check.alignment(self.tracker.context))
    }

    fn with_answer(&mut self, argument: Argument) -> Value {
        let alignment = self.root_alignment().unwrap_or(Alignment::new(1, 1));
        let from_root = self
            .bounds
            .position
            .is_zero()
            .then_some(&self.check.address);
        let (access, info) = (self.check.access, &mut self.tracker.context.info);
        argument
            .ask_before(access.instruction, alignment, info)
            .admits(access, from_root)
    }

    fn has_room_for(&mut self, bytes: u64) -> Value {
        let room = self.reach(Side::Ahead);
        let bytes = room.ty().constant(bytes);
        self.here().compare(Predicate::LLVMIntUGE, room, bytes)
    }

    fn ahead(&mut self, length: u64) -> Value {
        let (address, length) = self.with_constant_in_length(length);
        let Address {
            anchor,
            constant,
            ref terms,
        } = address;
        let (index, added, limit) = match terms[..] {
            [(index, scale @ 1..)] if self.bounds.position.is_zero() => {
                let unit = 1 << scale.trailing_zeros().min(MAX_UNIT_BITS);
                let in_units = Address {
                    anchor,
                    constant: constant.div_euclid(unit),
                    terms: vec![(index, scale / unit)],
                };
                let covered = (constant.rem_euclid(unit) as u64 + length).div_ceil(unit as u64);
                let index = in_units.emit_offset(&self.here(), self.ty.zero(), self.ty);
                if covered == 1
                    && let Some(test) = self.with_count(index, unit as u64)
                {
                    return test;
                }
                (index, in_units.constant, self.limit(unit as u64, covered))
            }
            _ => {
                let offset = address.emit_offset(&self.here(), self.bounds.position, self.ty);
                (offset, constant, self.limit(1, length))
            }
        };
        let builder = self.here();
        let ty = match low_halves_decide(builder.module, (index, added), limit) {
            true => builder.module.int(32),
            false => self.ty,
        };
        let [index, limit] = [index, limit].map(|it| builder.resize(it, ty));
        builder.compare(Predicate::LLVMIntULT, index, limit)
    }

    /// The comparison in 32 bits, if `index` is an `int` and the base cache counts such units.
    fn with_count(&mut self, index: Value, unit: u64) -> Option<Value> {
        let (object, builder) = (self.bounds.object, self.here());
        let (least, most) = builder.module.signed_range(index);
        if least < i32::MIN.into() || most > i32::MAX.into() || object.source == Source::Other {
            return None;
        }
        let room = self.reach(Side::Ahead);
        let count = match self.tracker.derived.entry(Derived::Count { room, unit }) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(count_in(room, object.source, unit)?),
        };
        let index = builder.resize(index, count.ty());
        Some(builder.compare(Predicate::LLVMIntULT, index, count))
    }

    /// Where the limit is a constant, `tile[x + 8]` compares `x` with a lower one. The back end puts
    /// the 8 into the access, so the sum would take a register for the comparison alone.
    fn with_constant_in_length(&self, length: u64) -> (Address, u64) {
        let (module, address) = (self.tracker.context.module, &self.check.address);
        if self.bounds.object.room.as_integer().is_some() && self.bounds.position.is_zero() {
            let mut bare = address.with_bare_indices(module);
            let constant = u32::try_from(std::mem::take(&mut bare.constant));
            let is_never_negative =
                |&(index, scale): &(Value, i64)| scale > 0 && module.signed_range(index).0 >= 0;
            if let Some(constant) = constant
                .ok()
                .filter(|_| bare.terms.iter().all(is_never_negative))
            {
                return (bare, u64::from(constant) + length);
            }
        }
        (address.clone(), length)
    }

    /// The first index at which `count` units of `unit` bytes no longer fit.
    fn limit(&mut self, unit: u64, count: u64) -> Value {
        let room = self.reach(Side::Ahead);
        // Rounding down is cheaper than subtracting, and as good for multiples of the length.
        let is_whole = room.as_integer().is_none()
            && unit == 1
            && self.check.is_aligned_from_root()
            && count == self.check.access.alignment;
        let key = Derived::Limit {
            object: self.bounds.object,
            room,
            unit,
            count,
            is_whole,
            bits: self.ty.bits(),
        };
        let (ty, ready) = (self.ty, self.bounds.object.ready);
        *self.tracker.derived.entry(key).or_insert_with(|| {
            let builder = Builder::before(ready);
            let narrow = narrow_room(room).filter(|_| i32::try_from(count).is_ok());
            let room = narrow.unwrap_or(room);
            let word = room.ty();
            let limit = match unit {
                _ if is_whole => builder.and(room, word.constant(!(count - 1))),
                1 => builder.saturating_sub(room, count - 1),
                _ => {
                    let units = builder.shift_right(room, word.constant(unit.ilog2().into()));
                    builder.saturating_sub(units, count - 1)
                }
            };
            builder.resize(limit, ty)
        })
    }

    /// For a length that is not constant, and for an access that is known to lie before its root.
    fn both_ways(&mut self) -> Value {
        let (ahead, behind) = (self.reach(Side::Ahead), self.reach(Side::Behind));
        let builder = self.here();
        let word = ahead.ty();
        let size = Builder::before(self.bounds.object.ready).add(behind, ahead);
        let start = builder.add(builder.resize_signed(self.offset(&builder), word), behind);
        spans::fits(&builder, self.check.access, start, size)
    }

    /// How many bytes of the object lie on that side of the root. Where the root's alignment decides
    /// that of the access, a misaligned root makes this zero, so that the access tests nothing more.
    fn reach(&mut self, side: Side) -> Value {
        let object = self.bounds.object;
        let alignment = self.root_alignment();
        let key = Derived::Reach {
            object,
            side,
            alignment,
        };
        if let Some(&known) = self.tracker.derived.get(&key) {
            return known;
        }
        let Object {
            root, base, room, ..
        } = object;
        let zero = room.ty().zero();
        let emit = |at, base, room| {
            let builder = Builder::before(at);
            let reach = match side {
                Side::Ahead => room,
                Side::Behind => builder.sub(root, base),
            };
            match alignment.is_some() && !reach.is_zero() {
                true => builder.select(self.is_aligned(&builder, root), reach, zero),
                false => reach,
            }
        };
        let from_start = |room| match side {
            Side::Ahead => room,
            Side::Behind => zero,
        };
        let reach = match object.source {
            Source::Cache { .. } => from_start(room),
            Source::CacheOrDetour => {
                let [hit, miss] = [0, 1].map(|index| room.incoming_block(index));
                let found = emit(miss.terminator(), base.operand(1), room.operand(1));
                let incoming = [(from_start(room.operand(0)), hit), (found, miss)];
                Builder::before(room).phi(room.ty(), &incoming)
            }
            Source::Other => emit(object.ready, base, room),
        };
        self.tracker.derived.insert(key, reach);
        reach
    }

    fn is_aligned(&self, builder: &Builder, address: Value) -> Value {
        let module = builder.module;
        let alignment = self.check.alignment(self.tracker.context);
        let mut mask = module.i32(alignment.required_mask());
        if alignment.declared_mask() != alignment.required_mask() {
            let field = offset_of!(Binding, declared_alignment_mask);
            let once = Builder::before(self.tracker.first_setup);
            let wanted = load_binding(&once, self.tracker.context.target, field, mask.ty());
            let declared = once.and(wanted, module.i32(alignment.declared_mask()));
            mask = once.or(declared, mask);
        }
        builder.is_zero(builder.and(builder.resize(address, mask.ty()), mask))
    }
}

/// The `i32` that `room` is widened from, if that is NVIDIA's size of dynamic shared memory.
fn narrow_room(room: Value) -> Option<Value> {
    let narrow = room.is(Opcode::LLVMZExt).then(|| room.operand(0));
    narrow.filter(|&it| is_dynamic_lds_size(it))
}

/// Whether `index < limit` can be told from 32 bits of each. `added` is the constant in `index`.
fn low_halves_decide(module: Module, (index, added): (Value, i64), limit: Value) -> bool {
    let greatest_limit = match module.signed_range(limit) {
        (0.., most) => most,
        _ => return false,
    };
    let is_sum = index.is(Opcode::LLVMAdd) && index.operand(1).as_integer() == Some(added);
    let moved =
        |(least, most): (i64, i64)| (least.saturating_add(added), most.saturating_add(added));
    let of_parts = is_sum.then(|| moved(module.signed_range(index.operand(0))));
    // The low half of a negative index must not be below the limit either.
    let fits = |(least, most): (i64, i64)| {
        greatest_limit.max(most) < 1 << 32 && least >= greatest_limit - (1 << 32)
    };
    fits(module.signed_range(index)) || of_parts.is_some_and(fits)
}
