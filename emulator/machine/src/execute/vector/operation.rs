//! Turns a closure on one lane's values into a step that runs it on a wave's lanes.

use crate::decode::Kind;
use crate::execute::context::{Execute, vectorised};
use crate::execute::value::{Outcome, Value};
use crate::lanes::{HALF, HalfRow};
use crate::simd::{Simd, Vector};
use crate::target::Sgpr;
use crate::wave::{RowIndex, Wave};

/// One word of a source, for all lanes.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Row(RowIndex),
    /// The bits of both. One of them is zero.
    Uniform(Sgpr, u32),
}

impl Place {
    #[inline(always)]
    fn read(&self, wave: &Wave, half: usize) -> HalfRow {
        match *self {
            Self::Row(row) => Vector::of(wave.row(row).half(half)),
            Self::Uniform(register, constant) => {
                Vector::of(&[wave.sgpr(register) | constant; HALF])
            }
        }
        .words()
    }
}

/// Where a computation finds its values, and leaves its results.
pub(super) struct Operands {
    /// The low and high words of each.
    pub(super) sources: [[Place; 2]; 3],
    pub(super) result: [RowIndex; 2],
    /// A mask of the lanes that are written.
    pub(super) lanes: Sgpr,
    /// One flag for each lane: a carry or a choice.
    pub(super) flags_from: Sgpr,
    pub(super) flags_to: Sgpr,
}

impl Operands {
    /// Computes `lanes` of one half of the wave, and gives their flags.
    #[inline(always)]
    fn run_half<A: Value, B: Value, C: Value, F: Value, R: Outcome>(
        &self,
        simd: Simd,
        compute: impl Fn(A, B, C, F) -> R,
        wave: &mut Wave,
        half: usize,
        lanes: u32,
    ) -> u32 {
        let a = self.source::<A>(0, wave, half);
        let b = self.source::<B>(1, wave, half);
        let c = self.source::<C>(2, wave, half);
        let flags_in = match F::KIND {
            Kind::Absent => [0; HALF],
            _ => simd.spread(wave.sgpr(self.flags_from.plus(half))),
        };
        let (mut low, mut high, mut flags_out) = ([0; HALF], [0; HALF], [0; HALF]);
        for lane in 0..HALF {
            let outcome = compute(
                A::from_words(a[0][lane], a[1][lane], false),
                B::from_words(b[0][lane], b[1][lane], false),
                C::from_words(c[0][lane], c[1][lane], false),
                F::from_words(0, 0, flags_in[lane] != 0),
            );
            let (words, flag) = outcome.into_parts();
            [low[lane], high[lane]] = words;
            flags_out[lane] = u32::from(flag).wrapping_neg();
        }
        if R::VALUE != Kind::Absent {
            simd.blend(wave.row_mut(self.result[0]).half_mut(half), low, lanes);
        }
        if R::VALUE.is_wide() {
            simd.blend(wave.row_mut(self.result[1]).half_mut(half), high, lanes);
        }
        match R::HAS_FLAG && self.flags_to != Sgpr::SINK {
            true => simd.signs(flags_out) & lanes,
            false => 0,
        }
    }

    /// Reads only the words that a `T` needs.
    #[inline(always)]
    fn source<T: Value>(&self, index: usize, wave: &Wave, half: usize) -> [HalfRow; 2] {
        let [low, high] = &self.sources[index];
        match T::KIND {
            Kind::Absent => [[0; HALF]; 2],
            kind if kind.is_wide() => [low.read(wave, half), high.read(wave, half)],
            _ => [low.read(wave, half), [0; HALF]],
        }
    }
}

/// A computation on each lane.
pub(super) struct Operation {
    pub(super) on: Box<dyn FnOnce(Operands) -> Execute>,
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
    let on = move |operands: Operands| {
        vectorised(
            #[inline(always)]
            move |simd, wave, _, _| {
                if wave.halves() == 1 && wave.sgpr(operands.lanes) == u32::MAX {
                    let flags = operands.run_half(simd, compute, wave, 0, u32::MAX);
                    if R::HAS_FLAG {
                        wave.set_sgpr(operands.flags_to, flags);
                    }
                    return Ok(());
                }
                // They are written last, since a source may be the same register.
                let mut flags = 0;
                for half in 0..wave.halves() {
                    // Or else all its fields are loaded before the loop, and spilled.
                    let operands = std::hint::black_box(&operands);
                    let lanes = wave.sgpr(operands.lanes.plus(half));
                    if lanes != 0 {
                        flags |= u64::from(operands.run_half(simd, compute, wave, half, lanes))
                            << (half * HALF);
                    }
                }
                if R::HAS_FLAG {
                    wave.set_mask(operands.flags_to, flags);
                }
                Ok(())
            },
        )
    };
    Operation {
        on: Box::new(on),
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
