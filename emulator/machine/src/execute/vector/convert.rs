//! Conversions between number types. Like Rust's `as`, they saturate and turn NaN into zero.

use super::operation::{Operation, binary, rare_binary, rare_ternary, rare_unary, unary};
use crate::decode::Convert;
use crate::execute::value::{Brain, HalfBits, HalfPair};
use crate::number::{Half, SmallFloat};

pub(super) fn operation(function: Convert) -> Operation {
    let byte = |index: u32| unary(move |a: u32| (a >> (8 * index) & 0xff) as f32);
    match function {
        Convert::F32I32 => unary(|a: i32| a as f32),
        Convert::F32U32 => unary(|a: u32| a as f32),
        Convert::F32F64 => unary(|a: f64| a as f32),
        Convert::F64I32 => unary(|a: i32| f64::from(a)),
        Convert::F64U32 => unary(|a: u32| f64::from(a)),
        Convert::F64F32 => unary(|a: f32| f64::from(a)),
        Convert::I32F32 => unary(|a: f32| truncate(a.into(), i32::MIN.into(), i32::MAX.into())),
        Convert::U32F32 => unary(|a: f32| truncate(a.into(), 0.0, u32::MAX.into())),
        Convert::I32F64 => unary(|a: f64| truncate(a, i32::MIN.into(), i32::MAX.into())),
        Convert::U32F64 => unary(|a: f64| truncate(a, 0.0, u32::MAX.into())),
        Convert::NearestI32 => rare_unary(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        Convert::FloorI32 => rare_unary(|a: f32| a.floor() as i32),
        Convert::F16F32 => unary(|a: f32| Half(a.into())),
        Convert::F32F16 => unary(|a: HalfBits| Half::widen(a.0.into())),
        Convert::F16I16 => rare_unary(|a: i16| Half(a.into())),
        Convert::F16U16 => rare_unary(|a: u16| Half(a.into())),
        Convert::I16F16 => rare_unary(|a: Half| a.0 as i16),
        Convert::U16F16 => rare_unary(|a: Half| a.0 as u16),
        Convert::I32I16 => rare_unary(|a: i16| i32::from(a)),
        Convert::U32U16 => rare_unary(|a: u16| u32::from(a)),
        Convert::OffsetI4 => rare_unary(|a: u32| ((a as i32) << 28 >> 28) as f32 / 16.0),
        Convert::F32Byte0 => byte(0),
        Convert::F32Byte1 => byte(1),
        Convert::F32Byte2 => byte(2),
        Convert::F32Byte3 => byte(3),
        Convert::F32Bf16 => unary(Brain::get),
        Convert::NormalI16 => rare_unary(|a: Half| signed_normalized(a.0)),
        Convert::NormalU16 => rare_unary(|a: Half| unsigned_normalized(a.0)),
        Convert::PackF16 => rare_binary(|a: f32, b: f32| {
            HalfPair(Half(a.into()).to_bits() | Half(b.into()).to_bits() << 16)
        }),
        Convert::PackF16TowardZero => {
            rare_binary(|a: f32, b: f32| HalfPair(pack(half_toward_zero(a), half_toward_zero(b))))
        }
        Convert::PackBf16 => binary(|a: f32, b: f32| pack(Brain::new(a).0, Brain::new(b).0)),
        Convert::PackNormalI16 => {
            rare_binary(|a: f32, b: f32| pack(signed_normalized(a), signed_normalized(b)))
        }
        Convert::PackNormalU16 => {
            rare_binary(|a: f32, b: f32| pack(unsigned_normalized(a), unsigned_normalized(b)))
        }
        Convert::PackNormalI16F16 => {
            rare_binary(|a: Half, b: Half| pack(signed_normalized(a.0), signed_normalized(b.0)))
        }
        Convert::PackNormalU16F16 => {
            rare_binary(|a: Half, b: Half| pack(unsigned_normalized(a.0), unsigned_normalized(b.0)))
        }
        Convert::PackU16U32 => {
            rare_binary(|a: u32, b: u32| pack(a.min(0xffff) as u16, b.min(0xffff) as u16))
        }
        Convert::PackI16I32 => rare_binary(|a: i32, b: i32| {
            pack(
                a.clamp(-0x8000, 0x7fff) as u16,
                b.clamp(-0x8000, 0x7fff) as u16,
            )
        }),
        Convert::PackU16F32 => rare_binary(|a: f32, b: f32| pack(a as u16, b as u16)),
        Convert::PackI16F32 => rare_binary(|a: f32, b: f32| pack(a as i16 as u16, b as i16 as u16)),
        Convert::PackU8F32 => rare_ternary(|a: f32, byte: u32, old: u32| {
            let shift = 8 * (byte & 3);
            old & !(0xff << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
    }
}

pub(super) fn widen(format: SmallFloat) -> Operation {
    unary(move |a: u32| format.decode(a))
}

/// What `as` does, in a form that vectorises.
#[inline(always)]
fn truncate(value: f64, lowest: f64, highest: f64) -> u32 {
    // A double of this size has the integer in its lowest bits.
    const SHIFT: f64 = (3u64 << 51) as f64;
    let bits = (value.trunc().clamp(lowest, highest) + SHIFT).to_bits();
    if value.is_nan() { 0 } else { bits as u32 }
}

#[inline(always)]
fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = Half(value.into()).to_bits();
    let too_far = Half::from_bits(nearest).0.abs() > f64::from(value.abs());
    nearest as u16 - u16::from(too_far)
}

fn signed_normalized(value: impl Into<f64>) -> u16 {
    (value.into().clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn unsigned_normalized(value: impl Into<f64>) -> u16 {
    (value.into() * 65535.0).round_ties_even() as u16
}
