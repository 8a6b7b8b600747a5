//! Conversions between number types. Like Rust's `as`, they saturate and turn NaN into zero.

use super::fp8::Fp8;
use super::operation::{Operation, binary, rare_binary, rare_ternary, rare_unary, unary};
use crate::isa::value::Half;
use crate::lanes::join;

pub(super) fn operation(name: &str) -> Option<Operation> {
    Some(match name.strip_prefix("cvt_")? {
        "f32_i32" => unary(|a: i32| a as f32),
        "f32_u32" => unary(|a: u32| a as f32),
        "f32_f64" => unary(|a: f64| a as f32),
        "f64_i32" => unary(|a: i32| f64::from(a)),
        "f64_u32" => unary(|a: u32| f64::from(a)),
        "f64_f32" => unary(|a: f32| f64::from(a)),
        "i32_f32" => unary(|a: f32| a as i32),
        "u32_f32" => unary(|a: f32| a as u32),
        "i32_f64" => unary(|a: f64| a as i32),
        "u32_f64" => unary(|a: f64| a as u32),
        "rpi_i32_f32" => rare_unary(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "flr_i32_f32" => rare_unary(|a: f32| a.floor() as i32),
        "f16_f32" => rare_unary(|a: f32| Half(a.into())),
        "f32_f16" => rare_unary(|a: Half| a.0 as f32),
        "f16_i16" => rare_unary(|a: i16| Half(a.into())),
        "f16_u16" => rare_unary(|a: u16| Half(a.into())),
        "i16_f16" => rare_unary(|a: Half| a.0 as i16),
        "u16_f16" => rare_unary(|a: Half| a.0 as u16),
        "i32_i16" => rare_unary(|a: i16| i32::from(a)),
        "u32_u16" => rare_unary(|a: u16| u32::from(a)),
        "off_f32_i4" => rare_unary(|a: u32| ((a as i32) << 28 >> 28) as f32 / 16.0),
        name @ ("f32_ubyte0" | "f32_ubyte1" | "f32_ubyte2" | "f32_ubyte3") => {
            let shift = 8 * (name.as_bytes()[name.len() - 1] - b'0');
            unary(move |a: u32| (a >> shift & 0xff) as f32)
        }
        "pkrtz_f16_f32" => {
            rare_binary(|a: f32, b: f32| pack(half_toward_zero(a), half_toward_zero(b)))
        }
        "pknorm_i16_f32" => {
            rare_binary(|a: f32, b: f32| pack(signed_normalized(a), signed_normalized(b)))
        }
        "pknorm_u16_f32" => {
            rare_binary(|a: f32, b: f32| pack(unsigned_normalized(a), unsigned_normalized(b)))
        }
        "pk_u16_u32" => {
            rare_binary(|a: u32, b: u32| pack(a.min(0xffff) as u16, b.min(0xffff) as u16))
        }
        "pk_i16_i32" => rare_binary(|a: i32, b: i32| {
            pack(
                a.clamp(-0x8000, 0x7fff) as u16,
                b.clamp(-0x8000, 0x7fff) as u16,
            )
        }),
        "pk_u16_f32" => rare_binary(|a: f32, b: f32| pack(a as u16, b as u16)),
        "pk_i16_f32" => rare_binary(|a: f32, b: f32| pack(a as i16 as u16, b as i16 as u16)),
        "pk_u8_f32" => rare_ternary(|a: f32, byte: u32, old: u32| {
            let shift = 8 * (byte & 3);
            old & !(0xff << shift) | u32::from(a.round_ties_even() as u8) << shift
        }),
        name => return eight_bit(name),
    })
}

fn eight_bit(name: &str) -> Option<Operation> {
    let words: Vec<&str> = name.split('_').collect();
    let format = words.iter().find_map(|word| Fp8::named(word))?;
    let widen = move |bits: u32| format.decode(bits as u8);
    Some(match words[..] {
        ["f32", _] => unary(widen),
        ["pk", "f32", _] => unary(move |a: u32| join(widen(a).to_bits(), widen(a >> 8).to_bits())),
        ["pk", _, "f32"] => {
            binary(move |a: f32, b: f32| u16::from_le_bytes([format.encode(a), format.encode(b)]))
        }
        _ => return None,
    })
}

fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = Half(value.into()).to_bits();
    let too_far = Half::from_bits(nearest).0.abs() > f64::from(value.abs());
    nearest as u16 - u16::from(too_far)
}

fn signed_normalized(value: f32) -> u16 {
    (f64::from(value).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16
}

fn unsigned_normalized(value: f32) -> u16 {
    (f64::from(value) * 65535.0).round_ties_even() as u16
}
