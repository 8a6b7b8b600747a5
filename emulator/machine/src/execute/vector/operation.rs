//! Turns a closure on one lane's values into a loop over a wave's lanes.

use crate::decode::Kind;
use crate::execute::context::Output;
use crate::execute::value::{Outcome, Value};
use crate::lanes::{Row, halves_of, spread};
use crate::simd::multiversion;
use crate::wave::RowIndex;

pub(super) struct Inputs<'a> {
    pub(super) rows: &'a [Row],
    /// Where in `rows` the low and high words of each source are.
    pub(super) sources: &'a [[RowIndex; 2]; 3],
    /// One flag for each lane: a carry or a choice.
    pub(super) flags: u64,
    /// Lanes outside this mask may be computed too, but their results are not used.
    pub(super) lanes: u64,
}

impl Inputs<'_> {
    /// Looks up only the rows that a `T` needs.
    #[inline(always)]
    fn source<T: Value>(&self, index: usize) -> [&Row; 2] {
        let row = |word: usize| &self.rows[self.sources[index][word].get()];
        match T::KIND {
            Kind::Absent => [&Row::ZERO; 2],
            kind if kind.is_wide() => [row(0), row(1)],
            _ => [row(0); 2],
        }
    }
}

pub(super) type LaneLoop = Box<dyn Fn(&Inputs<'_>, &mut Output) + Send + Sync>;

multiversion! {
    fn lane_loop(inputs: &Inputs<'_>, output: &mut Output) as LaneLoop
}

/// A computation on each lane.
pub(super) struct Operation {
    pub(super) lane_loop: LaneLoop,
    #[cfg(test)]
    pub(super) signature: crate::decode::Signature,
}

/// What the closure of an operation must be.
pub(super) trait Pure: Copy + Send + Sync + 'static {}

impl<F: Copy + Send + Sync + 'static> Pure for F {}

/// `F` is `bool` for an operation that takes a flag, and `()` otherwise.
pub(super) fn with_flag<A: Value, B: Value, C: Value, F: Value, R: Outcome>(
    compute: impl Fn(A, B, C, F) -> R + Pure,
) -> Operation {
    let lane_loop = lane_loop(
        #[inline(always)]
        move |inputs, output| {
            let [a, b, c] = [
                inputs.source::<A>(0),
                inputs.source::<B>(1),
                inputs.source::<C>(2),
            ];
            output.flags = 0;
            for first in halves_of(inputs.lanes) {
                let (flags_in, mut flags_out) = (spread((inputs.flags >> first) as u32), 0);
                for (bit, flag_in) in flags_in.iter().enumerate() {
                    let lane = first + bit;
                    let outcome = compute(
                        A::from_words(a[0][lane], a[1][lane], false),
                        B::from_words(b[0][lane], b[1][lane], false),
                        C::from_words(c[0][lane], c[1][lane], false),
                        F::from_words(0, 0, *flag_in != 0),
                    );
                    let ([low, high], flag) = outcome.into_parts();
                    if R::VALUE != Kind::Absent {
                        output.words[0][lane] = low;
                    }
                    if R::VALUE.is_wide() {
                        output.words[1][lane] = high;
                    }
                    if R::HAS_FLAG {
                        flags_out |= u32::from(flag) << bit;
                    }
                }
                output.flags |= u64::from(flags_out) << first;
            }
        },
    );
    Operation {
        lane_loop,
        #[cfg(test)]
        signature: crate::execute::value::signature_of::<A, B, C, F, R>(),
    }
}

pub(super) fn ternary<A: Value, B: Value, C: Value, R: Outcome>(
    compute: impl Fn(A, B, C) -> R + Pure,
) -> Operation {
    with_flag(
        #[inline(always)]
        move |a, b, c, ()| compute(a, b, c),
    )
}

pub(super) fn binary<A: Value, B: Value, R: Outcome>(
    compute: impl Fn(A, B) -> R + Pure,
) -> Operation {
    with_flag(
        #[inline(always)]
        move |a, b, (), ()| compute(a, b),
    )
}

pub(super) fn unary<A: Value, R: Outcome>(compute: impl Fn(A) -> R + Pure) -> Operation {
    with_flag(
        #[inline(always)]
        move |a, (), (), ()| compute(a),
    )
}

// The `rare_` forms call through a pointer. All operations of one signature then share one loop,
// which keeps the build short where speed does not matter or the loop would not vectorise anyway.

pub(super) fn rare_ternary<A: Value, B: Value, C: Value, R: Outcome>(
    compute: fn(A, B, C) -> R,
) -> Operation {
    ternary(compute)
}

pub(super) fn rare_binary<A: Value, B: Value, R: Outcome>(compute: fn(A, B) -> R) -> Operation {
    binary(compute)
}

pub(super) fn rare_unary<A: Value, R: Outcome>(compute: fn(A) -> R) -> Operation {
    unary(compute)
}
