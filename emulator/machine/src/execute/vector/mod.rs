//! Vector instructions that compute each lane on its own.
//!
//! `functions` gives the computation as an `Operation`, which is a loop over the lanes. `pipeline`
//! leads its operands to it, through `staging` where they have modifiers.

mod compare;
mod conversion;
mod convert;
mod division;
mod dot;
mod float;
mod functions;
mod integer;
mod operation;
mod overflow;
mod pipeline;
mod powers;
mod staging;

pub(super) use conversion::compile as convert_packed;
pub(super) use pipeline::{compile, compile_for_scalars};
pub(super) use staging::scalar_result;
