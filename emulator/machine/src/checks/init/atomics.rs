//! What an atomic makes of the undefined bits of one word.
//!
//! A GPU has no atomics narrower than a word. One on a bit or a byte is an `and`, an `or` or a loop
//! around a compare-and-swap, and must not count as a use of its neighbours.

use super::sources::{Origin, Taint};
use super::{first_undefined, spoilt};
use crate::isa::Effect;

#[derive(Clone, Copy)]
pub(super) struct Value {
    pub(super) value: u32,
    pub(super) taint: Taint,
}

pub(super) struct Update {
    pub(super) effect: Effect,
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
        let exact = match self.effect {
            Effect::Replace => Some([first.taint, old]),
            Effect::CompareAndSwap(index) => {
                self.swap(self.operands[index], self.operands[1 - index])
            }
            _ if first.taint.bits != 0 => None,
            Effect::And => Some([self.with_settled(!first.value), old]),
            Effect::Or => Some([self.with_settled(first.value), old]),
            Effect::Xor => (first.value & old.bits == 0).then_some([old, old]),
            Effect::Compute => None,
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
            old.bits & settled != 0 && (self.is_global || self.effect == Effect::And);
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
            origin: Origin {
                is_from_swap: true,
                ..first_undefined([old, guess]).origin
            },
        };
        Some([if is_stored { new.taint } else { old }, returned])
    }
}
