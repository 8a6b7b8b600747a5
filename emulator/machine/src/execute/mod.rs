//! The meaning of each instruction.
//!
//! [`compile`] makes a closure of an [`Op`], with its operands built in, which every wave then calls.
//! Each module here is one exhaustive match on the type that its namesake in `decode` defines.

mod atomic;
mod context;
mod control;
mod elements;
mod matrix;
mod memory;
mod moves;
mod scalar;
mod value;
mod vector;
mod watcher;

pub(crate) use context::{Context, Execute, Staging};
pub(crate) use moves::{source_lane, swapped_with};
pub(crate) use watcher::{Event, Moved, Watcher};

use crate::decode::Op;
use crate::fault::Cause;

pub(crate) fn compile(op: &Op) -> Execute {
    match op.clone() {
        Op::Control(op) => control::compile(op),
        Op::Scalar(op) => scalar::compile(op),
        Op::Lanes(ops) => vector::compile(ops.into()),
        Op::Conversion(op) => vector::convert_packed(*op),
        Op::Move(op) => moves::compile(op),
        Op::Matrix(op) => matrix::compile(*op),
        Op::Memory(op) => memory::compile(op.route),
        Op::Unsupported(what) => {
            Box::new(move |_, _, _| Err(Cause::Unsupported { what: what.clone() }.into()))
        }
    }
}
