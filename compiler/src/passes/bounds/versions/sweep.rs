//! How far a loop moves an index, and the tests under which that is exact.

use crate::analysis::uniformity::follows_from_arguments;
use crate::ir::{Builder, Loop, Opcode, Predicate, Value};

/// A 64-bit index moves by less than 2^46 and its scale is below 2^16, so no length can wrap.
pub(super) const MAX_SPAN: i64 = (1 << 46) - 1;
pub(super) const MAX_SCALE: i64 = 1 << 16;

/// The part of an address that moves with the loop: `(start + constant + step * n) * scale`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sweep {
    /// `None` where a pointer itself moves.
    pub(super) start: Option<Value>,
    /// An `i64`: where several rows share this, how much later than `start` the highest starts.
    pub(super) spread: Option<Value>,
    pub(super) step: Value,
    pub(super) scale: i64,
    /// A narrow index is widened with its sign, rather than with zeros.
    pub(super) is_signed: bool,
}

/// What limits a loop's iterations.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// The most times that it goes back to its header.
    Repeats(Value),
    /// It goes back only while an `i32` is below `bound`. To count the iterations would take a
    /// division, but what moves by the same step cannot get further than that `i32` does.
    Below {
        /// The first value that is compared is `start + constant`.
        start: Value,
        constant: i64,
        step: Value,
        bound: Value,
        is_signed: bool,
    },
}

/// Emits code before a loop, and gathers the conditions under which its results hold.
pub(super) struct Tests {
    pub(super) builder: Builder,
    at: Value,
    all: Option<Value>,
    /// Those that have been required.
    ranges: Vec<(Value, i64, i64)>,
}

impl Extent {
    pub(super) fn of(each: &Loop) -> Option<Self> {
        let repeats = each
            .max_repeats()
            .filter(|repeats| repeats.ty().bits() <= 64);
        repeats
            .map(Self::Repeats)
            .or_else(|| Self::by_comparison(each))
    }

    fn by_comparison(each: &Loop) -> Option<Self> {
        let header = each.blocks[0];
        let mut latches = each
            .blocks
            .iter()
            .filter(|it| it.successors().contains(&header));
        let latch = latches.next().filter(|_| latches.next().is_none())?;
        let [taken, not_taken] = latch.successors()[..] else {
            return None;
        };
        let branch =
            Some(latch.terminator()).filter(|it| it.is(Opcode::LLVMBr) && taken != not_taken)?;
        let test = branch.operand(0);
        let goes_on_if = if taken == header {
            test.predicate()?
        } else {
            test.inverse_predicate()?
        };
        let (counter, bound, is_signed) = match (goes_on_if, test.operand(0), test.operand(1)) {
            (Predicate::LLVMIntSLT, low, high) | (Predicate::LLVMIntSGT, high, low) => {
                (low, high, true)
            }
            (Predicate::LLVMIntULT, low, high) | (Predicate::LLVMIntUGT, high, low) => {
                (low, high, false)
            }
            _ => return None,
        };
        let module = header.function().module();
        let is_fixed = !bound.is_instruction() || !each.blocks.contains(&bound.block());
        let counter =
            each.recurrence(Some(counter).filter(|it| is_fixed && it.ty() == module.int(32))?)?;
        Some(Self::Below {
            start: counter.start,
            constant: counter.constant,
            step: counter.step,
            bound,
            is_signed,
        })
    }

    pub(super) fn limits(self, sweep: Sweep) -> bool {
        match self {
            Self::Repeats(_) => true,
            Self::Below { step, .. } => sweep.step == step && !sweep.is_downwards(),
        }
    }
}

impl Sweep {
    /// The least index without its constant, and how much greater the greatest is, as `i64`s.
    pub(super) fn range(self, tests: &mut Tests, extent: Extent) -> (Value, Value) {
        let word = tests.builder.module.int(64);
        let span = match extent {
            Extent::Repeats(repeats) => {
                let stride = match self.is_downwards() {
                    true => tests.builder.sub(self.step.ty().zero(), self.step),
                    false => self.step,
                };
                let stride = tests.builder.resize(stride, word);
                let repeats = tests.builder.resize(repeats, word);
                tests.span(repeats, stride)
            }
            Extent::Below {
                start,
                constant,
                step,
                bound,
                is_signed,
            } => {
                let first = tests
                    .builder
                    .add(start, start.ty().constant(constant as u64));
                let distance = distance_below(tests, first, step, bound, is_signed);
                tests.builder.resize(distance, word)
            }
        };
        let builder = &tests.builder;
        let start = self
            .start
            .map_or(word.zero(), |start| builder.resize_signed(start, word));
        let first = match self.is_downwards() {
            true => builder.sub(start, span),
            false => start,
        };
        // Two numbers of 32 bits have made the span, so this sum cannot wrap.
        (first, self.spread.map_or(span, |it| builder.add(span, it)))
    }

    /// A guess, where the step is not constant. A wrong one makes the span too long for any object.
    pub(super) fn is_downwards(self) -> bool {
        let is_negative = |value: Value| value.as_integer().is_some_and(|it| it < 0);
        match self.step.opcode() {
            Some(Opcode::LLVMSub) => self.step.operand(0).is_zero(),
            Some(Opcode::LLVMMul) => is_negative(self.step.operand(1)),
            _ => is_negative(self.step),
        }
    }

    /// Requires that each step keeps this alignment, since a probe tests only the first address.
    pub(super) fn require_alignment(self, tests: &mut Tests, alignment: u64) {
        let (builder, module) = (&tests.builder, tests.builder.module);
        let bits = alignment
            .ilog2()
            .saturating_sub(self.scale.trailing_zeros());
        if module.trailing_zeros(self.step) < bits {
            let low = builder.resize(self.step, module.int(32));
            let is_aligned = builder.is_zero(builder.and(low, module.i32((1 << bits) - 1)));
            tests.require(is_aligned);
        }
    }

    /// Requires that a narrow index does not wrap within `range`, with any of these constants.
    pub(super) fn require_no_wrap(
        self,
        tests: &mut Tests,
        range: (Value, Value),
        [least, most]: [i64; 2],
    ) {
        let Some(bits) = self
            .start
            .map(|start| start.ty().bits())
            .filter(|&bits| bits < 64)
        else {
            return;
        };
        let ((first, span), limit) = (range, 1i64 << (bits - 1));
        let last = tests.builder.add(first, span);
        let floor = if self.is_signed { -limit } else { 0 };
        tests.require_within(first, floor - least, i64::MAX);
        tests.require_within(last, i64::MIN, limit - 1 - most);
    }
}

/// The most that an `i32` moves in all, if it goes on by `step` while it is below `bound`.
fn distance_below(
    tests: &mut Tests,
    first: Value,
    step: Value,
    bound: Value,
    is_signed: bool,
) -> Value {
    let (ty, builder) = (step.ty(), &tests.builder);
    let top = builder.add(bound, builder.sub(step, ty.constant(1)));
    let (at_least, greater) = match is_signed {
        true => (Predicate::LLVMIntSGE, "llvm.smax"),
        false => (Predicate::LLVMIntUGE, "llvm.umax"),
    };
    let distance = builder.sub(builder.intrinsic(greater, &[ty], &[top, first]), first);
    let whole_steps = ty.constant(u64::MAX << builder.module.trailing_zeros(step).min(31));
    let distance = builder.and(distance, whole_steps);
    let stays_in_range = builder.compare(at_least, top, bound);
    tests.require(stays_in_range);
    tests.require_within(step, 1, i64::MAX);
    distance
}

impl Tests {
    pub(super) fn before(at: Value) -> Self {
        let builder = Builder::before(at);
        Self {
            builder,
            at,
            all: None,
            ranges: Vec::new(),
        }
    }

    /// What the code goes before.
    pub(super) fn position(&self) -> Value {
        self.at
    }

    pub(super) fn require(&mut self, condition: Value) {
        self.all = Some(
            self.all
                .map_or(condition, |all| self.builder.and(all, condition)),
        );
    }

    /// The limits are signed. What the value's own range guarantees costs nothing.
    pub(super) fn require_within(&mut self, value: Value, least: i64, most: i64) {
        if self.ranges.contains(&(value, least, most)) {
            return;
        }
        self.ranges.push((value, least, most));
        let (lowest, highest) = self.builder.module.signed_range(value);
        // AMD's scalar unit cannot order 64-bit numbers.
        if least == 0
            && most as u32 == u32::MAX
            && most < i64::MAX
            && (lowest < 0 || highest > most)
        {
            let limit = self.builder.module.i32((most >> 32) as u32);
            let high = self.high_half(value);
            return self.require(self.builder.compare(Predicate::LLVMIntULE, high, limit));
        }
        let compare = |predicate, limit| {
            self.builder
                .compare(predicate, value, value.ty().constant(limit as u64))
        };
        let conditions = match (lowest < least, highest > most) {
            (true, true) if least == 0 => vec![compare(Predicate::LLVMIntULE, most)],
            (too_low, too_high) => {
                let low = too_low.then(|| compare(Predicate::LLVMIntSGE, least));
                low.into_iter()
                    .chain(too_high.then(|| compare(Predicate::LLVMIntSLE, most)))
                    .collect()
            }
        };
        conditions.into_iter().for_each(|each| self.require(each));
    }

    /// The product of two `i64`s, which must both fit into 32 bits.
    fn span(&mut self, repeats: Value, stride: Value) -> Value {
        let (builder, module) = (&self.builder, self.builder.module);
        let is_few = |count: i64| (0..=MAX_SPAN >> u32::BITS).contains(&count);
        let (least, most) = module.signed_range(stride);
        if repeats.as_integer().is_some_and(is_few)
            && (least < 0 || most > u32::MAX.into())
            && follows_from_arguments(module, stride)
        {
            // The back end leaves a condition in its loop. A span that fits no object does as well.
            let low = builder.and(stride, module.i64(u32::MAX.into()));
            let is_short = builder.is_zero(self.high_half(stride));
            let span = builder.mul(repeats, low);
            return builder.select(is_short, span, module.i64(MAX_SPAN as u64));
        }
        self.require_within(repeats, 0, u32::MAX.into());
        self.require_within(stride, 0, u32::MAX.into());
        self.builder.mul(repeats, stride)
    }

    /// An `i64` as an `i32`, with the greatest for all that do not fit.
    pub(super) fn saturated(&self, value: Value) -> Value {
        let (builder, module) = (&self.builder, self.builder.module);
        let low = builder.resize(value, module.int(32));
        let (least, most) = module.signed_range(value);
        if least >= 0 && most <= u32::MAX.into() {
            return low;
        }
        builder.select(
            builder.is_zero(self.high_half(value)),
            low,
            module.i32(u32::MAX),
        )
    }

    fn high_half(&self, value: Value) -> Value {
        let (builder, module) = (&self.builder, self.builder.module);
        builder.resize(builder.shift_right(value, module.i64(32)), module.int(32))
    }

    pub(super) fn all(self) -> Option<Value> {
        self.all
    }
}
