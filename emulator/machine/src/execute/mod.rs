//! The meaning of each instruction.
//!
//! [`compile`] makes *steps* of an [`Op`]: closures with its operands built in, which every wave then calls.
//! Each module here is one exhaustive match on the type that its namesake in `decode` defines.

mod atomic;
mod context;
mod control;
mod elements;
mod matrix;
mod memory;
mod moves;
mod scalar;
#[cfg(test)]
mod tests;
mod value;
mod vector;
mod watcher;

pub(crate) use context::{Context, Execute, Staging, Style};
pub(crate) use moves::{source_lane, swapped_with};
pub(crate) use watcher::{Brief, Event, Moved, Watcher};

use crate::decode::Op;
use crate::fault::Cause;

/// Appends the steps of `op`. Most have one.
pub(crate) fn compile(op: &Op, style: Style, steps: &mut Vec<Execute>) {
    let step: Execute = match op.clone() {
        Op::Control(op) if op.does_nothing() => return,
        Op::Lanes(ops) => return vector::compile(&ops, style, steps),
        Op::Control(op) => control::compile(op),
        Op::Scalar(op) => scalar::compile(op, style, steps),
        Op::Conversion(op) => vector::convert_packed(*op),
        Op::Move(op) => moves::compile(op),
        Op::Matrix(op) => matrix::compile(*op, style),
        Op::Memory(op) => memory::compile(op.route, style),
        Op::Unsupported(what) => {
            Box::new(move |_, _, _| Err(Cause::Unsupported { what: what.clone() }.into()))
        }
    };
    steps.push(step);
}
