//! Vector moves, integer arithmetic and bit manipulation.

use super::operation::{
    Operation, binary, rare_binary, rare_ternary, rare_unary, ternary, unary, with_flag,
};
use crate::lanes::join;

pub(super) fn operation(name: &str) -> Option<Operation> {
    [arithmetic, bits, narrow, bytes]
        .iter()
        .find_map(|family| family(name))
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

fn arithmetic(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b32" => unary(|a: u32| a),
        "mov_b64" => unary(|a: u64| a),
        "cndmask_b32" => with_flag(|a: u32, b: u32, (), second: bool| if second { b } else { a }),
        "add_u32" | "add_i32" => binary(u32::wrapping_add),
        "sub_u32" | "sub_i32" => binary(u32::wrapping_sub),
        "subrev_u32" => binary(|a: u32, b: u32| b.wrapping_sub(a)),
        "add_co_u32" => binary(|a: u32, b: u32| add_with_carry(a, b, false)),
        "sub_co_u32" => binary(|a: u32, b: u32| subtract_with_borrow(a, b, false)),
        "subrev_co_u32" => binary(|a: u32, b: u32| subtract_with_borrow(b, a, false)),
        "addc_co_u32" => with_flag(|a, b, (), carry| add_with_carry(a, b, carry)),
        "subb_co_u32" => with_flag(|a, b, (), borrow| subtract_with_borrow(a, b, borrow)),
        "subbrev_co_u32" => with_flag(|a, b, (), borrow| subtract_with_borrow(b, a, borrow)),
        "add3_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => ternary(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "add_lshl_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_add_u64" => ternary(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        "mul_lo_u32" => binary(u32::wrapping_mul),
        "mul_hi_u32" => binary(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => binary(|a: u32, b: u32| unsigned24(a).wrapping_mul(unsigned24(b))),
        "mul_i32_i24" => binary(|a: i32, b: i32| signed24(a).wrapping_mul(signed24(b))),
        "mul_hi_u32_u24" => rare_binary(|a: u32, b: u32| {
            ((u64::from(unsigned24(a)) * u64::from(unsigned24(b))) >> 32) as u32
        }),
        "mul_hi_i32_i24" => rare_binary(|a: i32, b: i32| {
            ((i64::from(signed24(a)) * i64::from(signed24(b))) >> 32) as i32
        }),
        "mad_u32_u24" => ternary(|a: u32, b: u32, c: u32| {
            unsigned24(a).wrapping_mul(unsigned24(b)).wrapping_add(c)
        }),
        "mad_i32_i24" => {
            ternary(|a: i32, b: i32, c: i32| signed24(a).wrapping_mul(signed24(b)).wrapping_add(c))
        }
        "mad_u64_u32" => ternary(|a: u32, b: u32, c: u64| {
            let product = u64::from(a) * u64::from(b);
            let sum = product.wrapping_add(c);
            (sum, ((product & c) | ((product | c) & !sum)) >> 63 != 0)
        }),
        "mad_i64_i32" => ternary(|a: i32, b: i32, c: i64| {
            let product = i64::from(a) * i64::from(b);
            let sum = product.wrapping_add(c);
            // The flag is bit 64 of the exact sum: its sign.
            (sum, ((product & c) | ((product ^ c) & sum)) < 0)
        }),
        "min_i32" => binary(i32::min),
        "min_u32" => binary(u32::min),
        "max_i32" => binary(i32::max),
        "max_u32" => binary(u32::max),
        "min3_i32" => ternary(|a: i32, b: i32, c: i32| a.min(b).min(c)),
        "min3_u32" => ternary(|a: u32, b: u32, c: u32| a.min(b).min(c)),
        "max3_i32" => ternary(|a: i32, b: i32, c: i32| a.max(b).max(c)),
        "max3_u32" => ternary(|a: u32, b: u32, c: u32| a.max(b).max(c)),
        "med3_i32" => ternary(median::<i32>),
        "med3_u32" => ternary(median::<u32>),
        "minmax_i32" => rare_ternary(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        "minmax_u32" => rare_ternary(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        "maxmin_i32" => rare_ternary(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        "maxmin_u32" => rare_ternary(|a: u32, b: u32, c: u32| a.max(b).min(c)),
        _ => return None,
    })
}

fn bits(name: &str) -> Option<Operation> {
    Some(match name {
        "not_b32" => unary(|a: u32| !a),
        "and_b32" => binary(|a: u32, b: u32| a & b),
        "or_b32" => binary(|a: u32, b: u32| a | b),
        "xor_b32" => binary(|a: u32, b: u32| a ^ b),
        "xnor_b32" => binary(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => ternary(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => ternary(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => ternary(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        "lshlrev_b32" => binary(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => binary(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => binary(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => binary(|by: u32, a: u64| a.wrapping_shl(by)),
        "lshrrev_b64" => binary(|by: u32, a: u64| a.wrapping_shr(by)),
        "ashrrev_i64" => binary(|by: u32, a: i64| a.wrapping_shr(by)),
        "bfe_u32" => ternary(|a: u32, at: u32, width: u32| {
            a.wrapping_shr(at) & !u32::MAX.wrapping_shl(width)
        }),
        "bfe_i32" => ternary(|a: i32, at: u32, width: u32| {
            let unused = width.wrapping_neg();
            if width & 31 == 0 {
                0
            } else {
                a.wrapping_shr(at).wrapping_shl(unused).wrapping_shr(unused)
            }
        }),
        "bfi_b32" => ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => {
            rare_binary(|width: u32, at: u32| (!u32::MAX.wrapping_shl(width)).wrapping_shl(at))
        }
        "alignbit_b32" => {
            ternary(|high: u32, low: u32, by: u32| (join(low, high) >> (by & 31)) as u32)
        }
        "alignbyte_b32" => {
            rare_ternary(|high: u32, low: u32, by: u32| (join(low, high) >> ((by & 3) * 8)) as u32)
        }
        "bfrev_b32" => unary(u32::reverse_bits),
        "bcnt_u32_b32" => binary(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "ffbh_u32" => unary(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        "ffbl_b32" => unary(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        "ffbh_i32" => rare_unary(|a: i32| {
            if a == a >> 31 {
                u32::MAX
            } else {
                (a ^ a >> 31).leading_zeros()
            }
        }),
        "perm_b32" => ternary(permute_bytes),
        _ => return None,
    })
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

fn narrow(name: &str) -> Option<Operation> {
    Some(match name {
        "mov_b16" => unary(|a: u16| a),
        "not_b16" => rare_unary(|a: u16| !a),
        "cndmask_b16" => with_flag(|a: u16, b: u16, (), second: bool| if second { b } else { a }),
        "and_b16" => binary(|a: u16, b: u16| a & b),
        "or_b16" => binary(|a: u16, b: u16| a | b),
        "xor_b16" => rare_binary(|a: u16, b: u16| a ^ b),
        "add_u16" | "add_i16" => binary(u16::wrapping_add),
        "sub_u16" | "sub_i16" => binary(u16::wrapping_sub),
        "subrev_u16" => rare_binary(|a: u16, b: u16| b.wrapping_sub(a)),
        "mul_lo_u16" => binary(u16::wrapping_mul),
        "mad_u16" | "mad_i16" => {
            ternary(|a: u16, b: u16, c: u16| a.wrapping_mul(b).wrapping_add(c))
        }
        "mad_u32_u16" => {
            rare_ternary(|a: u16, b: u16, c: u32| (u32::from(a) * u32::from(b)).wrapping_add(c))
        }
        "mad_i32_i16" => {
            rare_ternary(|a: i16, b: i16, c: i32| (i32::from(a) * i32::from(b)).wrapping_add(c))
        }
        "lshlrev_b16" => binary(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => binary(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => rare_binary(|by: i16, a: i16| a >> (by & 15)),
        "min_u16" => rare_binary(u16::min),
        "max_u16" => rare_binary(u16::max),
        "min_i16" => rare_binary(i16::min),
        "max_i16" => rare_binary(i16::max),
        "min3_u16" => rare_ternary(|a: u16, b: u16, c: u16| a.min(b).min(c)),
        "max3_u16" => rare_ternary(|a: u16, b: u16, c: u16| a.max(b).max(c)),
        "med3_u16" => rare_ternary(median::<u16>),
        "min3_i16" => rare_ternary(|a: i16, b: i16, c: i16| a.min(b).min(c)),
        "max3_i16" => rare_ternary(|a: i16, b: i16, c: i16| a.max(b).max(c)),
        "med3_i16" => rare_ternary(median::<i16>),
        "pack_b32_f16" => rare_binary(|low: u16, high: u16| u32::from(low) | u32::from(high) << 16),
        _ => return None,
    })
}

fn byte_pairs(a: u32, b: u32) -> impl Iterator<Item = (u8, u8)> {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes())
}

fn byte_distance(a: u32, b: u32) -> u32 {
    byte_pairs(a, b)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}

/// Sums of absolute differences, and averages.
fn bytes(name: &str) -> Option<Operation> {
    let compute: fn(u32, u32, u32) -> u32 = match name {
        "sad_u8" => |a, b, c| byte_distance(a, b).wrapping_add(c),
        "sad_hi_u8" => |a, b, c| (byte_distance(a, b) << 16).wrapping_add(c),
        "sad_u16" => |a, b, c| {
            ((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)).wrapping_add(c)
        },
        "sad_u32" => |a, b, c| a.abs_diff(b).wrapping_add(c),
        "msad_u8" => |a, b, c| {
            let unmasked = byte_pairs(a, b).filter(|&(_, reference)| reference != 0);
            unmasked
                .map(|(a, b)| u32::from(a.abs_diff(b)))
                .sum::<u32>()
                .wrapping_add(c)
        },
        "lerp_u8" => |a, b, round| {
            let average =
                |at: u32| ((a >> at & 0xff) + (b >> at & 0xff) + (round >> at & 1)) >> 1 << at;
            average(0) | average(8) | average(16) | average(24)
        },
        _ => return None,
    };
    Some(rare_ternary(compute))
}

/// What an integer operation becomes with the `clamp` modifier.
pub(super) fn saturating(name: &str) -> Option<Operation> {
    Some(match name {
        "add_u32" => rare_binary(u32::saturating_add),
        "sub_u32" => rare_binary(u32::saturating_sub),
        "subrev_u32" => rare_binary(|a: u32, b: u32| b.saturating_sub(a)),
        "add_i32" => rare_binary(i32::saturating_add),
        "sub_i32" => rare_binary(i32::saturating_sub),
        "add_co_u32" => {
            rare_binary(|a: u32, b: u32| (a.saturating_add(b), a.checked_add(b).is_none()))
        }
        "sub_co_u32" => rare_binary(|a: u32, b: u32| (a.saturating_sub(b), a < b)),
        "subrev_co_u32" => rare_binary(|a: u32, b: u32| (b.saturating_sub(a), b < a)),
        "add_u16" => rare_binary(u16::saturating_add),
        "sub_u16" => rare_binary(u16::saturating_sub),
        "subrev_u16" => rare_binary(|a: u16, b: u16| b.saturating_sub(a)),
        "add_i16" => rare_binary(i16::saturating_add),
        "sub_i16" => rare_binary(i16::saturating_sub),
        "mad_u16" => rare_ternary(|a: u16, b: u16, c: u16| a.saturating_mul(b).saturating_add(c)),
        "mad_i16" => rare_ternary(|a: i16, b: i16, c: i16| {
            (i32::from(a) * i32::from(b) + i32::from(c)).clamp(i16::MIN.into(), i16::MAX.into())
                as i16
        }),
        "mul_u32_u24" => rare_binary(|a: u32, b: u32| unsigned24(a).saturating_mul(unsigned24(b))),
        "mul_i32_i24" => rare_binary(|a: i32, b: i32| signed24(a).saturating_mul(signed24(b))),
        "mad_u32_u24" => rare_ternary(|a: u32, b: u32, c: u32| {
            unsigned24(a)
                .saturating_mul(unsigned24(b))
                .saturating_add(c)
        }),
        "mad_i32_i24" => rare_ternary(|a: i32, b: i32, c: i32| {
            let exact = i64::from(signed24(a)) * i64::from(signed24(b)) + i64::from(c);
            exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32
        }),
        _ => return None,
    })
}
