//! Loads, stores and atomics.
//!
//! `transfer` knows what is moved between registers and memory. The other modules know how each
//! family of instructions forms its addresses.

mod atomic;
mod buffer;
mod flat;
mod lds;
mod transfer;

pub(crate) use atomic::Effect;
pub(crate) use transfer::{Part, Transfer};

use super::value::{Kind, Uniform};
use super::{Execute, first_of};
use crate::decode::{Assembly, Decoded, Unsupported};

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    first_of(
        &[scalar_load, flat::compile, lds::compile, buffer::compile],
        name,
        assembly,
    )
}

/// Takes the cache policy bits. There are no caches here, so they change nothing.
fn ignore_cache_policy(assembly: &mut Assembly<'_>) {
    for bit in ["glc", "slc", "dlc", "scc", "sc0", "sc1", "nt"] {
        assembly.flag(bit);
    }
}

fn scalar_load(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    if !name.starts_with("s_load_dword") && !name.starts_with("s_load_b") {
        return Err(Unsupported::Mnemonic);
    }
    let destination = assembly.operand()?;
    let (first, count) = (destination.sgpr()?, destination.count);
    let base = assembly.operand()?.sgpr()?;
    let mut immediate = assembly.number("offset")?.unwrap_or(0) as u64;
    let offset = match Uniform::new(assembly.operand()?, Kind::B32)? {
        Uniform::Constant(value) => {
            immediate = immediate.wrapping_add(value);
            Uniform::ZERO
        }
        register => register,
    };
    ignore_cache_policy(assembly);
    Ok(Box::new(move |wave, context| {
        let address = wave
            .pair(base)
            .wrapping_add(offset.word(wave).into())
            .wrapping_add(immediate);
        let mut words = [0; 16];
        // Hardware ignores the two lowest bits.
        let (address, loaded) = (address & !3, &mut words[..count]);
        context.global.read_words(address, loaded)?;
        if let Some(observer) = &mut context.observer {
            observer.scalar_load(address, loaded, first, context.staging);
        }
        for (index, &word) in words[..count].iter().enumerate() {
            wave.set_sgpr(first.plus(index), word);
        }
        Ok(())
    }))
}
