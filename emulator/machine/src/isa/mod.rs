//! The meaning of each instruction.
//!
//! Compiling an instruction gives a closure that has its operands built in. Semantics are written
//! once, under the gfx9 mnemonic; `aliases` maps the other spellings onto it.

mod aliases;
mod control;
mod describe;
mod memory;
mod scalar;
mod value;
mod vector;

use std::sync::atomic::AtomicU64;

pub(crate) use describe::describe;
pub(crate) use memory::{Effect, Part, Transfer};
pub(crate) use vector::{Inputs, LaneLoop, Output, Staging};

use crate::checks::Observer;
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::dispatch::Host;
use crate::fault::Step;
use crate::memory::{GlobalView, Lds};
use crate::wave::Wave;

/// What an instruction can reach besides its wave.
pub(crate) struct Context<'a, 'space> {
    pub(crate) global: &'a mut GlobalView<'space>,
    pub(crate) lds: &'a mut Lds,
    pub(crate) staging: &'a mut Staging,
    /// Is told of every access, while a check is on.
    pub(crate) observer: Option<&'a mut Observer<'space>>,
    pub(crate) host: &'a dyn Host,
    /// How many waves have come to the dispatch's barriers between workgroups.
    pub(crate) grid_arrivals: &'a AtomicU64,
}

pub(crate) type Execute = Box<dyn Fn(&mut Wave, &mut Context<'_, '_>) -> Step + Send + Sync>;

/// Compiles one family of instructions, or returns [`Unsupported::Mnemonic`] with `Assembly` untouched.
type Family = fn(&str, &mut Assembly<'_>) -> Decoded<Execute>;

pub(crate) fn compile(mut assembly: Assembly<'_>) -> Decoded<Execute> {
    let name = aliases::canonical(assembly.mnemonic);
    let execute = first_of(
        &[
            control::compile,
            memory::compile,
            scalar::compile,
            vector::compile,
        ],
        name,
        &mut assembly,
    )?;
    assembly.finish()?;
    Ok(execute)
}

fn first_of(families: &[Family], name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    for family in families {
        match family(name, assembly) {
            Err(Unsupported::Mnemonic) => {}
            result => return result,
        }
    }
    Err(Unsupported::Mnemonic)
}

/// An instruction that changes registers and cannot fail.
fn on_wave(body: impl Fn(&mut Wave) + Send + Sync + 'static) -> Decoded<Execute> {
    Ok(Box::new(move |wave, _| {
        body(wave);
        Ok(())
    }))
}
