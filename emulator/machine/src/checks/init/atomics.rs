//! What an atomic makes of the undefined bits of one word.
//!
//! A GPU has no atomics narrower than a word. One on a bit or a byte is an `and`, an `or` or a loop
//! around a compare-and-swap, and must not count as a use of its neighbours.

use super::sources::{Origin, Taint, first_undefined, spoilt};
use crate::decode::Atomic;

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub(super) value: u32,
    pub(super) taint: Taint,
}

pub(super) struct Update {
    pub(super) atomic: Atomic,
    /// Flat.
    pub(super) address: u64,
    pub(super) is_global: bool,
    pub(super) old: Value,
    pub(super) operands: [Value; 2],
    /// Whether memory gets another value.
    pub(super) changes: bool,
}

impl Update {
    /// Of what it stores, and of what it returns.
    pub(super) fn taints(&self) -> [Taint; 2] {
        let ([first, second], old) = (self.operands, self.old.taint);
        let exact = match self.atomic {
            Atomic::Swap => Some([first.taint, old]),
            Atomic::CompareAndSwap | Atomic::FloatCompareAndSwap => self.swap(second, first),
            _ if first.taint.bits != 0 => None,
            Atomic::And => Some([self.with_settled(!first.value), old]),
            Atomic::Or => Some([self.with_settled(first.value), old]),
            Atomic::Xor => (first.value & old.bits == 0).then_some([old, old]),
            _ => None,
        };
        exact.unwrap_or_else(|| {
            let stored = spoilt(first_undefined([old, first.taint, second.taint]));
            // In global memory the store is reported, and one mistake is reported once.
            [
                stored,
                if self.is_global {
                    Taint::default()
                } else {
                    old
                },
            ]
        })
    }

    /// The old value, once the bits of `settled` have been set or cleared.
    ///
    /// A bit mask's last word has a tail that nobody writes. Programs count the whole word's bits and
    /// then take the tail's off again, which no rule can follow. So the first bit defines its word,
    /// unless it is set in LDS, where a mask that was never cleared is the likelier story.
    fn with_settled(&self, settled: u32) -> Taint {
        let old = self.old.taint;
        let defines_word =
            old.bits & settled != 0 && (self.is_global || self.atomic == Atomic::And);
        old.with_part(
            if defines_word { u32::MAX } else { settled },
            Taint::default(),
        )
    }

    /// `None` if undefined bits decide it, other than by being compared with themselves.
    fn swap(&self, expected: Value, new: Value) -> Option<[Taint; 2]> {
        let (old, guess) = (self.old.taint, expected.taint);
        let is_copy = |origin: Origin| {
            !origin.computed
                && [self.address, old.origin.address]
                    .iter()
                    .any(|it| it & !3 == origin.address & !3)
        };
        let differs = (self.old.value ^ expected.value) & !(old.bits | guess.bits) != 0;
        let is_blind = old.bits & !guess.bits != 0 && !differs;
        if is_blind || guess.bits != 0 && !is_copy(guess.origin) {
            return None;
        }
        let is_stored =
            self.changes || self.old.value == expected.value && self.old.value == new.value;
        let returned = Taint {
            // Another thread may have defined some bits since the guess was read.
            bits: old.bits | guess.bits,
            origin: first_undefined([guess, old]).origin,
        };
        Some([if is_stored { new.taint } else { old }, returned])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In the model a bit is undefined if it differs when the old word's undefined bits are all
    /// flipped. The rules may call more bits defined only where a whole word becomes so.
    #[test]
    fn bit_operations_agree_with_running_them_on_other_contents() {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        let mut random = || {
            state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
            // Whole bytes, as in a widened atomic, half of the time.
            let bytes = (state >> 8) as u32 & 0x0101_0101;
            if state >> 63 == 0 {
                (state >> 31) as u32
            } else {
                bytes * 0xff
            }
        };
        for round in 0..10_000 {
            let (value, bits, operand) = (random(), random(), random());
            let (atomic, run): (_, fn(u32, u32) -> u32) = match round % 3 {
                0 => (Atomic::And, |old, operand| old & operand),
                1 => (Atomic::Or, |old, operand| old | operand),
                _ => (Atomic::Xor, |old, operand| old ^ operand),
            };
            let taint = Taint {
                bits,
                origin: Origin::default(),
            };
            let update = Update {
                atomic,
                address: 0,
                is_global: round % 2 == 0,
                old: Value { value, taint },
                operands: [Value {
                    value: operand,
                    taint: Taint::default(),
                }; 2],
                changes: run(value, operand) != value,
            };
            let [stored, returned] = update.taints();
            let undefined = run(value, operand) ^ run(value ^ bits, operand);
            let flips_undefined = atomic == Atomic::Xor && operand & bits != 0;
            assert_eq!(
                stored.bits != 0 && stored.origin.computed,
                flips_undefined,
                "{round}"
            );
            if !flips_undefined {
                let is_exact = undefined == bits || atomic == Atomic::Or && !update.is_global;
                assert_eq!(stored.bits, if is_exact { undefined } else { 0 }, "{round}");
                assert_eq!(returned, taint, "{round}");
            }
        }
    }
}
