//! Vector instructions that compute each lane on its own.
//!
//! `functions` says which computations there are. `encoding` and `packed` attach operands and
//! modifiers to one, which makes a [`LaneOp`]. `conversion` has those that do not fit into one.

pub(super) mod conversion;
mod dot;
mod dpp;
mod encoding;
mod functions;
mod lane_op;
mod packed;

pub(crate) use conversion::{Conversion, FloatFormat, FloatInput};
pub(crate) use dot::{Dot, FloatPairs};
pub(crate) use dpp::Dpp;
pub(crate) use functions::{
    Convert, Float, Function, Integer, Number, Precision, Saturating, Special,
};
pub(crate) use lane_op::{Adjustment, Destination, Field, LaneOp, Sign, Source, Surround};

use super::syntax::{Assembly, Decoded, first_of};

pub(super) fn decode(assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    first_of(&[packed::decode, encoding::decode], assembly)
}
