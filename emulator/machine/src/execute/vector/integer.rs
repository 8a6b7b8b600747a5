//! Vector moves, integer arithmetic and bit manipulation.

use super::operation::{
    Operation, binary, rare_binary, rare_ternary, rare_unary, ternary, unary, with_flag,
};
use crate::decode::{Integer, Saturating};
use crate::execute::value::{HalfBits, Words};
use crate::lanes::{join, low_bits};
use crate::number::next_random;

pub(super) fn operation(function: Integer) -> Operation {
    match function {
        Integer::Mov32 => unary(|a: u32| a),
        Integer::Mov64 => unary(|a: u64| a),
        Integer::Select32 => {
            with_flag(|a: u32, b: u32, (), second: bool| if second { b } else { a })
        }
        Integer::Add32 => binary(u32::wrapping_add),
        Integer::Sub32 => binary(u32::wrapping_sub),
        Integer::SubRev32 => binary(|a: u32, b: u32| b.wrapping_sub(a)),
        Integer::AddCo => binary(|a: u32, b: u32| (a.wrapping_add(b), a > !b)),
        Integer::SubCo => binary(|a: u32, b: u32| (a.wrapping_sub(b), a < b)),
        Integer::SubRevCo => binary(|a: u32, b: u32| (b.wrapping_sub(a), b < a)),
        Integer::AddWithCarry => with_flag(|a, b, (), carry| add_with_carry(a, b, carry)),
        Integer::SubWithBorrow => with_flag(|a, b, (), borrow| subtract_with_borrow(a, b, borrow)),
        Integer::SubRevWithBorrow => {
            with_flag(|a, b, (), borrow| subtract_with_borrow(b, a, borrow))
        }
        Integer::Add3 => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        Integer::XorAdd => ternary(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        Integer::AddShl => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        Integer::ShlAdd32 => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        Integer::ShlAdd64 => ternary(|a: Words, b: u32, Words([low, high]): Words| {
            let Words(a) = shift_left(a, b & 7);
            let low = a[0].wrapping_add(low);
            Words([
                low,
                a[1].wrapping_add(high).wrapping_add((low < a[0]).into()),
            ])
        }),
        Integer::Mul32 => binary(u32::wrapping_mul),
        Integer::MulHiU32 => binary(high_product),
        Integer::MulHiI32 => binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        Integer::MulU24 => binary(|a: u32, b: u32| unsigned24(a).wrapping_mul(unsigned24(b))),
        Integer::MulI24 => binary(|a: i32, b: i32| signed24(a).wrapping_mul(signed24(b))),
        Integer::MulHiU24 => rare_binary(|a: u32, b: u32| {
            ((u64::from(unsigned24(a)) * u64::from(unsigned24(b))) >> 32) as u32
        }),
        Integer::MulHiI24 => rare_binary(|a: i32, b: i32| {
            ((i64::from(signed24(a)) * i64::from(signed24(b))) >> 32) as i32
        }),
        Integer::MadU24 => ternary(|a: u32, b: u32, c: u32| {
            unsigned24(a).wrapping_mul(unsigned24(b)).wrapping_add(c)
        }),
        Integer::MadI24 => {
            ternary(|a: i32, b: i32, c: i32| signed24(a).wrapping_mul(signed24(b)).wrapping_add(c))
        }
        Integer::MadU64 => ternary(
            #[inline(always)]
            |a: u32, b: u32, Words(c): Words| {
                let low = a.wrapping_mul(b).wrapping_add(c[0]);
                let (high, carry) = add_with_carry(high_product(a, b), c[1], low < c[0]);
                (Words([low, high]), carry)
            },
        ),
        Integer::MadI64 => ternary(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = product.wrapping_add(c);
            // The flag is bit 64 of the exact sum: its sign.
            (sum, ((product & c) | ((product ^ c) & sum)) < 0)
        }),
        Integer::MinI32 => binary(i32::min),
        Integer::MinU32 => binary(u32::min),
        Integer::MaxI32 => binary(i32::max),
        Integer::MaxU32 => binary(u32::max),
        Integer::Min3I32 => ternary(|a: i32, b: i32, c: i32| a.min(b).min(c)),
        Integer::Min3U32 => ternary(|a: u32, b: u32, c: u32| a.min(b).min(c)),
        Integer::Max3I32 => ternary(|a: i32, b: i32, c: i32| a.max(b).max(c)),
        Integer::Max3U32 => ternary(|a: u32, b: u32, c: u32| a.max(b).max(c)),
        Integer::Med3I32 => ternary(median::<i32>),
        Integer::Med3U32 => ternary(median::<u32>),
        Integer::MinMaxI32 => rare_ternary(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        Integer::MinMaxU32 => rare_ternary(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        Integer::MaxMinI32 => rare_ternary(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        Integer::MaxMinU32 => rare_ternary(|a: u32, b: u32, c: u32| a.max(b).min(c)),

        Integer::Not32 => unary(|a: u32| !a),
        Integer::And32 => binary(|a: u32, b: u32| a & b),
        Integer::Or32 => binary(|a: u32, b: u32| a | b),
        Integer::Xor32 => binary(|a: u32, b: u32| a ^ b),
        Integer::Xnor32 => binary(|a: u32, b: u32| !(a ^ b)),
        Integer::Or3 => ternary(|a: u32, b: u32, c: u32| a | b | c),
        Integer::Xor3 => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        Integer::AndOr => ternary(|a: u32, b: u32, c: u32| a & b | c),
        Integer::ShlOr => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        Integer::Shl32 => binary(|by: u32, a: u32| a.wrapping_shl(by)),
        Integer::ShrU32 => binary(|by: u32, a: u32| a.wrapping_shr(by)),
        Integer::ShrI32 => binary(|by: u32, a: i32| a.wrapping_shr(by)),
        Integer::Shl64 => binary(|by: u32, a: Words| shift_left(a, by)),
        Integer::ShrU64 => binary(|by: u32, a: Words| shift_right(a, by)),
        Integer::ShrI64 => binary(|by: u32, a: i64| a.wrapping_shr(by)),
        Integer::ExtractU32 => ternary(|a: u32, at: u32, width: u32| {
            a.wrapping_shr(at) & !u32::MAX.wrapping_shl(width)
        }),
        Integer::ExtractI32 => ternary(|a: i32, at: u32, width: u32| {
            let unused = width.wrapping_neg();
            if width & 31 == 0 {
                0
            } else {
                a.wrapping_shr(at).wrapping_shl(unused).wrapping_shr(unused)
            }
        }),
        Integer::Insert => ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        Integer::Mask => {
            rare_binary(|width: u32, at: u32| (!u32::MAX.wrapping_shl(width)).wrapping_shl(at))
        }
        Integer::AlignBit => {
            ternary(|high: u32, low: u32, by: u32| (join(low, high) >> (by & 31)) as u32)
        }
        Integer::AlignByte => {
            rare_ternary(|high: u32, low: u32, by: u32| (join(low, high) >> ((by & 3) * 8)) as u32)
        }
        Integer::Reverse => unary(u32::reverse_bits),
        Integer::CountOnes => binary(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        Integer::LeadingZeros => unary(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        Integer::LowestOne => unary(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        Integer::LeadingSigns => rare_unary(|a: i32| {
            if a == a >> 31 {
                u32::MAX
            } else {
                (a ^ a >> 31).leading_zeros()
            }
        }),
        Integer::Permute => ternary(permute_bytes),

        Integer::Mov16 => unary(|a: u16| a),
        Integer::Not16 => rare_unary(|a: u16| !a),
        Integer::Select16 => {
            with_flag(|a: u16, b: u16, (), second: bool| if second { b } else { a })
        }
        Integer::And16 => binary(|a: u16, b: u16| a & b),
        Integer::Or16 => binary(|a: u16, b: u16| a | b),
        Integer::Xor16 => rare_binary(|a: u16, b: u16| a ^ b),
        Integer::Add16 => binary(u16::wrapping_add),
        Integer::Sub16 => binary(u16::wrapping_sub),
        Integer::SubRev16 => rare_binary(|a: u16, b: u16| b.wrapping_sub(a)),
        Integer::Mul16 => binary(u16::wrapping_mul),
        Integer::Mad16 => ternary(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c)),
        Integer::MadU32U16 => {
            rare_ternary(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).wrapping_add(c))
        }
        Integer::MadI32I16 => {
            rare_ternary(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).wrapping_add(c))
        }
        Integer::Shl16 => binary(|by: u16, a: u16| a << (by & 15)),
        Integer::ShrU16 => binary(|by: u16, a: u16| a >> (by & 15)),
        Integer::ShrI16 => rare_binary(|by: i16, a: i16| a >> (by & 15)),
        Integer::MinU16 => rare_binary(u16::min),
        Integer::MaxU16 => rare_binary(u16::max),
        Integer::MinI16 => rare_binary(i16::min),
        Integer::MaxI16 => rare_binary(i16::max),
        Integer::Min3U16 => rare_ternary(|a: u16, b: u16, c: u16| a.min(b).min(c)),
        Integer::Max3U16 => rare_ternary(|a: u16, b: u16, c: u16| a.max(b).max(c)),
        Integer::Med3U16 => rare_ternary(median::<u16>),
        Integer::Min3I16 => rare_ternary(|a: i16, b: i16, c: i16| a.min(b).min(c)),
        Integer::Max3I16 => rare_ternary(|a: i16, b: i16, c: i16| a.max(b).max(c)),
        Integer::Med3I16 => rare_ternary(median::<i16>),
        Integer::Pack => {
            rare_binary(|low: HalfBits, high: HalfBits| u32::from(low.0) | u32::from(high.0) << 16)
        }

        Integer::SadU8 => {
            rare_ternary(|a: u32, b: u32, c: u32| byte_distance(a, b).wrapping_add(c))
        }
        Integer::SadHiU8 => {
            rare_ternary(|a: u32, b: u32, c: u32| (byte_distance(a, b) << 16).wrapping_add(c))
        }
        Integer::SadU16 => rare_ternary(|a: u32, b: u32, c: u32| {
            ((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)).wrapping_add(c)
        }),
        Integer::SadU32 => rare_ternary(|a: u32, b: u32, c: u32| a.abs_diff(b).wrapping_add(c)),
        Integer::MaskedSadU8 => {
            rare_ternary(|a: u32, b: u32, c: u32| masked_distance(a, b).wrapping_add(c))
        }
        Integer::QuadSad => rare_ternary(|a, b, c| sliding_distances(byte_distance, 16, a, b, c)),
        Integer::MaskedQuadSad => {
            rare_ternary(|a, b, c| sliding_distances(masked_distance, 16, a, b, c))
        }
        Integer::MaskedQuadSadLow => {
            rare_ternary(|a, b, c| sliding_distances(masked_distance, 32, a, b, c))
        }
        Integer::MaskedQuadSadHigh => {
            rare_ternary(|a: u64, b, c| sliding_distances(masked_distance, 32, a >> 16, b, c))
        }
        Integer::SaturateToU8 => rare_unary(|a: u32| {
            u16::from_le_bytes([a, a >> 16].map(|half| (half as i16).clamp(0, 255) as u8))
        }),
        Integer::ShiftToI8 => rare_ternary(|a: i32, b: i32, by: u32| {
            u16::from_le_bytes([a, b].map(|it| it.wrapping_shr(by).clamp(-128, 127) as u8))
        }),
        Integer::ShiftToU8 => rare_ternary(|a: i32, b: i32, by: u32| {
            u16::from_le_bytes([a, b].map(|it| it.wrapping_shr(by).clamp(0, 255) as u8))
        }),
        Integer::NextRandom => rare_unary(next_random),
        Integer::AverageU8 => rare_ternary(|a: u32, b: u32, round: u32| {
            let average =
                |at: u32| ((a >> at & 0xff) + (b >> at & 0xff) + (round >> at & 1)) >> 1 << at;
            average(0) | average(8) | average(16) | average(24)
        }),
    }
}

pub(super) fn saturating(function: Saturating) -> Operation {
    match function {
        Saturating::AddU32 => rare_binary(u32::saturating_add),
        Saturating::SubU32 => rare_binary(u32::saturating_sub),
        Saturating::SubRevU32 => rare_binary(|a: u32, b: u32| b.saturating_sub(a)),
        Saturating::AddI32 => rare_binary(i32::saturating_add),
        Saturating::SubI32 => rare_binary(i32::saturating_sub),
        Saturating::AddCo => {
            rare_binary(|a: u32, b: u32| (a.saturating_add(b), a.checked_add(b).is_none()))
        }
        Saturating::SubCo => rare_binary(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        Saturating::SubRevCo => rare_binary(|a: u32, b: u32| (b.saturating_sub(a), b < a)),
        Saturating::AddU16 => rare_binary(u16::saturating_add),
        Saturating::SubU16 => rare_binary(u16::saturating_sub),
        Saturating::SubRevU16 => rare_binary(|a: u16, b: u16| b.saturating_sub(a)),
        Saturating::AddI16 => rare_binary(i16::saturating_add),
        Saturating::SubI16 => rare_binary(i16::saturating_sub),
        Saturating::MadU16 => {
            rare_ternary(|a: u16, b: u16, c: u16| a.saturating_mul(b).saturating_add(c))
        }
        Saturating::MadI16 => rare_ternary(|a: i16, b: i16, c: i16| {
            (i32::from(a) * i32::from(b) + i32::from(c)).clamp(i16::MIN.into(), i16::MAX.into())
                as i16
        }),
        Saturating::MulU24 => {
            rare_binary(|a: u32, b: u32| unsigned24(a).saturating_mul(unsigned24(b)))
        }
        Saturating::MulI24 => rare_binary(|a: i32, b: i32| signed24(a).saturating_mul(signed24(b))),
        Saturating::MadU24 => rare_ternary(|a: u32, b: u32, c: u32| {
            unsigned24(a)
                .saturating_mul(unsigned24(b))
                .saturating_add(c)
        }),
        Saturating::MadI24 => rare_ternary(|a: i32, b: i32, c: i32| {
            let exact = i64::from(signed24(a)) * i64::from(signed24(b)) + i64::from(c);
            exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32
        }),
    }
}

#[inline(always)]
fn unsigned24(value: u32) -> u32 {
    value & 0xff_ffff
}

#[inline(always)]
fn signed24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

#[inline(always)]
fn high_product(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

#[inline(always)]
fn shift_left(Words([low, high]): Words, by: u32) -> Words {
    let moved = [
        low.wrapping_shl(by),
        high.wrapping_shl(by) | (low >> 1).wrapping_shr(!by),
    ];
    Words(if by & 32 == 0 { moved } else { [0, moved[0]] })
}

#[inline(always)]
fn shift_right(Words([low, high]): Words, by: u32) -> Words {
    let moved = [
        low.wrapping_shr(by) | (high << 1).wrapping_shl(!by),
        high.wrapping_shr(by),
    ];
    Words(if by & 32 == 0 { moved } else { [moved[1], 0] })
}

// The standard library's overflowing operations do not vectorise; these do.

#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, ((a & b) | ((a | b) & !sum)) >> 31 != 0)
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let (difference, carry) = add_with_carry(a, !b, !borrow);
    (difference, !carry)
}

#[inline(always)]
fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = join(low, high);
    let mut result = 0;
    for index in 0..4 {
        let byte = match selectors >> (8 * index) & 0xff {
            selector @ 0..8 => (bytes >> (8 * selector)) as u32 & 0xff,
            selector @ 8..12 => (bytes >> (16 * (selector - 8) + 15) & 1) as u32 * 0xff,
            12 => 0,
            _ => 0xff,
        };
        result |= byte << (8 * index);
    }
    result
}

fn byte_pairs(a: u32, b: u32) -> impl Iterator<Item = (u8, u8)> {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes())
}

/// Leaves out the bytes that are zero in `reference`.
fn masked_distance(a: u32, reference: u32) -> u32 {
    let unmasked = byte_pairs(a, reference).filter(|&(_, reference)| reference != 0);
    unmasked.map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

/// Adds to each of the `width`-bit `sums` the distance of four of `bytes`, each time one further on.
fn sliding_distances(
    distance: fn(u32, u32) -> u32,
    width: u32,
    bytes: u64,
    reference: u32,
    sums: u64,
) -> u64 {
    let sum = |index: u32| {
        let distance = distance((bytes >> (8 * index)) as u32, reference);
        ((sums >> (width * index)).wrapping_add(distance.into()) & low_bits(width))
            << (width * index)
    };
    (0..64 / width).map(sum).sum()
}

fn byte_distance(a: u32, b: u32) -> u32 {
    byte_pairs(a, b)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}
