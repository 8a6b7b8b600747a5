//! Vector instructions.
//!
//! Most of them compute each lane on its own. `integer`, `float`, `convert` and `compare` give that
//! computation as an `Operation`, `encoding` and `packed` attach operands and modifiers to it, and
//! `pipeline` runs the result. `cross_lane` and `matrix` have the rest.

mod compare;
mod convert;
mod cross_lane;
mod describe;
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

pub(super) use describe::describe;
pub(crate) use operation::{Inputs, LaneLoop, Output};
pub(crate) use pipeline::Staging;

use super::{Execute, first_of};
use crate::decode::{Assembly, Decoded, Unsupported};
use operation::Operation;
use pipeline::Pipeline;

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    first_of(
        &[cross_lane::compile, matrix::compile, |name, assembly| {
            pipelines(name, assembly).map(Pipeline::execute)
        }],
        name,
        assembly,
    )
}

/// The one or two operations of an instruction that computes each lane on its own.
fn pipelines(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<Pipeline>> {
    match packed::pipelines(name, assembly) {
        Err(Unsupported::Mnemonic) => encoding::pipelines(name, assembly),
        result => result,
    }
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
