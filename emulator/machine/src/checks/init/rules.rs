//! Which bits of a result are undefined, given which bits of the inputs are.
//!
//! The rules are exact for moves, masks, shifts and integer comparisons, since those are what take
//! the defined part out of a word that also holds padding. They follow Memcheck's (Seward and
//! Nethercote, 2005).

use crate::decode::Rule;
use crate::lanes::{apply_truth_table, low_bits};

/// A value, and which of its bits are undefined. Those bits of `value` mean nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Bits {
    pub(super) value: u64,
    pub(super) undefined: u64,
}

impl Bits {
    const UNDEFINED: Self = Self {
        value: 0,
        undefined: u64::MAX,
    };

    pub(super) fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self {
            value: change(self.value),
            undefined: change(self.undefined),
        }
    }

    pub(super) fn extend(self, width: u32, signed: bool) -> Self {
        match (width, signed) {
            (1..64, true) => {
                self.map(|bits| ((bits << (64 - width)) as i64 >> (64 - width)) as u64)
            }
            _ => self.map(|bits| bits & low_bits(width)),
        }
    }

    fn invert(self, inverted: bool) -> Self {
        Self {
            value: if inverted { !self.value } else { self.value },
            ..self
        }
    }

    fn and(self, other: Self) -> Self {
        let may_be_one = (self.value | self.undefined) & (other.value | other.undefined);
        Self {
            value: self.value & other.value,
            undefined: (self.undefined | other.undefined) & may_be_one,
        }
    }

    fn or(self, other: Self) -> Self {
        self.invert(true).and(other.invert(true)).invert(true)
    }

    /// Whether it is unknown if any bit is set.
    pub(super) fn may_or_may_not_be_zero(self) -> bool {
        self.undefined != 0 && self.value & !self.undefined == 0
    }

    /// `change` of this value and a distance, which must be defined in the bits of `mask`.
    fn steered(self, by: Self, mask: u64, change: impl Fn(u64, u32) -> u64) -> Self {
        match by.undefined & mask {
            0 => self.map(|bits| change(bits, (by.value & mask) as u32)),
            _ => Self::UNDEFINED,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Outcome {
    pub(super) result: Bits,
    /// Of a carry or a comparison.
    pub(super) flag_is_undefined: bool,
    /// The result is more than some of the inputs' bytes or bits, moved by whole bytes.
    pub(super) computes: bool,
}

/// The bits from the lowest undefined one up.
fn upwards(undefined: u64) -> u64 {
    undefined | undefined.wrapping_neg()
}

fn copied(result: Bits) -> Outcome {
    Outcome {
        result,
        flag_is_undefined: false,
        computes: false,
    }
}

fn computed(undefined: u64) -> Outcome {
    let result = Bits {
        value: 0,
        undefined,
    };
    Outcome {
        result,
        flag_is_undefined: undefined != 0,
        computes: true,
    }
}

fn moved(result: Bits, distance: Bits) -> Outcome {
    Outcome {
        computes: !distance.value.is_multiple_of(8) || distance.undefined != 0,
        ..copied(result)
    }
}

fn everything_if(is_undefined: bool) -> Outcome {
    computed(if is_undefined { u64::MAX } else { 0 })
}

/// The undefined bits of two results of `width` bits, given those of what each comes from.
fn each_of_two(undefined: [u64; 2], width: u32) -> u64 {
    let [low, high] = undefined.map(|bits| if bits == 0 { 0 } else { low_bits(width) });
    low | high << width
}

/// A bit is a copy if it follows one undefined input bit, and no other.
fn by_truth_table(table: u8, inputs: [Bits; 3]) -> Outcome {
    // With the undefined bits of each input all set or all clear, as the bits of `choice` say.
    let with = |choice: u8| {
        let values = [0, 1, 2].map(|index| {
            let Bits { value, undefined } = inputs[index];
            value & !undefined
                | if choice >> index & 1 != 0 {
                    undefined
                } else {
                    0
                }
        });
        u64::from(apply_truth_table(table, values.map(|value| value as u32)))
    };
    let undefined = (1..8).fold(0, |all, choice| all | with(0) ^ with(choice));
    let follows = |index: usize| {
        let agrees = |choice: u8| {
            if choice >> index & 1 != 0 {
                with(choice)
            } else {
                !with(choice)
            }
        };
        (0..8).fold(u64::MAX, |all, choice| all & agrees(choice))
    };
    Outcome {
        computes: undefined & !(follows(0) | follows(1) | follows(2)) != 0,
        ..copied(Bits {
            value: with(0),
            undefined,
        })
    }
}

/// `inputs` are zero-extended, and a missing one is a defined zero. `flag` has one bit.
pub(super) fn apply(rule: Rule, width: u32, inputs: [Bits; 3], flag: Bits) -> Outcome {
    let [a, b, c] = inputs;
    let (any, distances) = (
        a.undefined | b.undefined | c.undefined | flag.undefined,
        u64::from(width - 1),
    );
    let outcome = match rule {
        Rule::Move => copied(a),
        Rule::Select if flag.undefined != 0 => everything_if(a != b || a.undefined != 0),
        Rule::Select => copied(if flag.value != 0 { b } else { a }),
        Rule::And([first, second, result]) => {
            copied(a.invert(first).and(b.invert(second)).invert(result))
        }
        Rule::Xor => computed(any),
        Rule::Table(table) => by_truth_table(table, inputs),
        Rule::Or3 => copied(a.or(b).or(c)),
        Rule::AndOr => copied(a.and(b).or(c)),
        Rule::ShiftLeftOr => {
            let shifted = a
                .steered(b, distances, |bits, by| bits << by)
                .extend(width, false);
            let outcome = moved(shifted.or(c), b);
            Outcome {
                computes: outcome.computes && shifted.undefined != 0,
                ..outcome
            }
        }
        Rule::Shift {
            left,
            signed,
            reversed,
        } => {
            let (bits, by) = if reversed { (b, a) } else { (a, b) };
            let shift = |bits: u64, by| match (left, signed) {
                (true, _) => bits << by,
                (false, true) => (bits as i64 >> by) as u64,
                (false, false) => bits >> by,
            };
            moved(bits.extend(width, signed).steered(by, distances, shift), by)
        }
        Rule::Extract { .. } if b.undefined | c.undefined != 0 => everything_if(true),
        Rule::Extract { signed } => {
            let shift = |bits: u64, by| {
                if signed {
                    (bits as i64 >> by) as u64
                } else {
                    bits >> by
                }
            };
            let count = (c.value & 31 | b.value >> 16 & 0x7f) as u32;
            moved(
                a.extend(width, signed)
                    .steered(b, distances, shift)
                    .extend(count, signed),
                b,
            )
        }
        Rule::Insert => copied(a.and(b).or(a.invert(true).and(c))),
        Rule::Align(unit) => {
            let by = c.map(|count| count * u64::from(unit));
            moved(
                a.map(|high| high << 32)
                    .or(b)
                    .steered(by, 31, |bits, by| bits >> by),
                by,
            )
        }
        Rule::Permute if c.undefined != 0 => everything_if(true),
        Rule::Permute => {
            let bytes = a.undefined << 32 | b.undefined;
            let byte = |index: u64| match c.value >> (8 * index) & 0xff {
                selector @ 0..8 => bytes >> (8 * selector) & 0xff,
                selector @ 8..12 => (bytes >> (16 * (selector - 8) + 15) & 1) * 0xff,
                _ => 0,
            };
            copied(Bits {
                value: 0,
                undefined: (0..4).map(|index| byte(index) << (8 * index)).sum(),
            })
        }
        Rule::Pack(high) => {
            let half =
                |bits: Bits, high: bool| bits.map(|bits| bits >> (16 * u32::from(high)) & 0xffff);
            copied(half(a, high[0]).or(half(b, high[1]).map(|bits| bits << 16)))
        }
        Rule::Halves => computed(each_of_two([a.undefined, b.undefined], 16)),
        Rule::Bytes { shifts: false } => {
            computed(each_of_two([a.undefined & 0xffff, a.undefined >> 16], 8))
        }
        Rule::Bytes { shifts: true } => computed(each_of_two(
            [a, b].map(|it| it.undefined | c.undefined & 31),
            8,
        )),
        Rule::TestBit => {
            everything_if(a.steered(b, distances, |bits, by| bits >> by).undefined & 1 != 0)
        }
        Rule::Add if c == Bits::default() && flag == Bits::default() => {
            // Nothing is carried out of the bits in which the other term has only zeros, so one
            // byte of a word can be added to, whatever lies below it.
            let carrying = |x: Bits, y: Bits| x.undefined & upwards(y.value | y.undefined);
            computed(any | upwards(carrying(a, b) | carrying(b, a)))
        }
        Rule::Subtract { reversed } if c == Bits::default() && flag == Bits::default() => {
            let (from, by) = if reversed { (b, a) } else { (a, b) };
            let borrowing = from.undefined & upwards(by.value | by.undefined) | by.undefined;
            computed(any | upwards(borrowing))
        }
        Rule::Add | Rule::Subtract { .. } => computed(upwards(any)),
        Rule::ShiftAdd => computed(upwards(
            a.steered(b, if width == 64 { 7 } else { 31 }, |bits, by| bits << by)
                .undefined
                | c.undefined,
        )),
        Rule::Multiply(bits) => {
            let [a, b] = [a, b].map(|factor| factor.extend(bits, false));
            // A factor's defined zeros at the bottom shift the other's bits up.
            let part = |x: Bits, y: Bits| {
                x.undefined
                    .unbounded_shl((y.value | y.undefined).trailing_zeros())
            };
            computed(upwards(part(a, b) | part(b, a) | c.undefined))
        }
        Rule::Equal => everything_if(
            Bits {
                value: a.value ^ b.value,
                undefined: any,
            }
            .may_or_may_not_be_zero(),
        ),
        Rule::Order { signed } => {
            let sign = u64::from(signed) << (width - 1);
            let [a, b] = [a, b].map(|bits| {
                let value = bits.value ^ sign;
                (value & !bits.undefined, value | bits.undefined)
            });
            // Where the ranges only touch, one of `<` and `<=` is decided, and we do not know which this is.
            everything_if(any != 0 && a.0 < b.1 && b.0 < a.1)
        }
        Rule::Classify => everything_if(any != 0),
        Rule::Whole(mask) => {
            everything_if(a.undefined & mask | b.undefined | c.undefined | flag.undefined != 0)
        }
    };
    // A `char` or a `short` is computed on in a whole register, together with the padding above it.
    let is_narrow = width <= 32
        && any & 0xff == 0
        && matches!(
            rule,
            Rule::Add | Rule::Subtract { .. } | Rule::ShiftAdd | Rule::Multiply(_) | Rule::Xor
        );
    Outcome {
        result: outcome.result.extend(width, false),
        computes: outcome.computes && !is_narrow,
        ..outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `char` of 5 and three bytes of padding.
    const PADDED: Bits = Bits {
        value: 0xbebe_be05,
        undefined: 0xffff_ff00,
    };

    const LOW_PADDING: Bits = Bits {
        value: 0x0500_00be,
        undefined: 0xff,
    };

    fn known(value: u64) -> Bits {
        Bits {
            value,
            undefined: 0,
        }
    }

    fn outcome(name: &str, inputs: [Bits; 3]) -> Outcome {
        apply(crate::decode::rule_of(name), 32, inputs, Bits::default())
    }

    #[test]
    fn the_defined_part_of_a_word_can_be_taken_out() {
        for (name, inputs, undefined) in [
            ("and_b32", [PADDED, known(0xff), known(0)], 0),
            ("and_b32", [PADDED, known(0x1ff), known(0)], 0x100),
            ("or_b32", [PADDED, known(0xffff_0000), known(0)], 0xff00),
            ("lshlrev_b32", [known(24), PADDED, known(0)], 0),
            ("ashrrev_i32", [known(16), PADDED, known(0)], 0xffff_ffff),
            ("bfe_i32", [PADDED, known(0), known(8)], 0),
            (
                "perm_b32",
                [known(1), PADDED, known(0x0c01_0400)],
                0x00ff_0000,
            ),
            ("add_u32", [PADDED, known(1), known(0)], 0xffff_ff00),
            ("add_u32", [LOW_PADDING, known(0x300), known(0)], 0xff),
            (
                "add_u32",
                [known(0x380), LOW_PADDING, known(0)],
                0xffff_ffff,
            ),
            ("mul_u32_u24", [PADDED, known(0), known(0)], 0),
            ("cvt_f32_ubyte0", [PADDED, known(0), known(0)], 0),
            ("cvt_f32_ubyte1", [PADDED, known(0), known(0)], 0xffff_ffff),
            ("mul_f32", [PADDED, known(0), known(0)], 0xffff_ffff),
        ] {
            assert_eq!(outcome(name, inputs).result.undefined, undefined, "{name}");
        }
    }

    #[test]
    fn a_comparison_is_defined_if_the_defined_bits_decide_it() {
        let low = LOW_PADDING;
        for (name, a, b, is_undefined) in [
            ("cmp_eq_u32", PADDED, 6, false),
            ("cmp_eq_u32", PADDED, 5, true),
            ("cmp_lt_u32", low, 0x0600_0000, false),
            ("cmp_lt_u32", low, 0x0500_0010, true),
            ("cmp_gt_i32", low, 0xffff_ffff, false),
            ("cmp_gt_i32", PADDED, 0, true),
        ] {
            let flag = outcome(name, [a, known(b), known(0)]).flag_is_undefined;
            assert_eq!(flag, is_undefined, "{name} {b:#x}");
        }
    }
}
