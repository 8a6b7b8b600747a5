//! Vector instructions.
//!
//! Most of them compute each lane on its own. `integer`, `float`, `convert` and `compare` give that
//! computation as an `Operation`, `encoding` and `packed` attach operands and modifiers to it, and
//! `pipeline` runs the result. `cross_lane` and `matrix` have the rest.

mod compare;
mod convert;
mod cross_lane;
mod division;
mod dot;
mod dpp;
mod encoding;
mod float;
mod fp8;
mod integer;
mod matrix;
mod operation;
mod packed;
mod pipeline;
mod plain;

pub(crate) use operation::{Inputs, LaneLoop, Output};
pub(crate) use pipeline::Staging;

use super::{Execute, first_of};
use crate::decode::{Assembly, Decoded};
use operation::Operation;

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    first_of(
        &[
            cross_lane::compile,
            matrix::compile,
            packed::compile,
            encoding::compile,
        ],
        name,
        assembly,
    )
}

/// The lane-by-lane operation that `name`, without its `v_`, stands for.
fn operation(name: &str) -> Option<Operation> {
    let families = [
        integer::operation,
        float::operation,
        convert::operation,
        compare::operation,
    ];
    families.iter().find_map(|family| family(name))
}
