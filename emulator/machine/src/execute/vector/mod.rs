//! Vector instructions that compute each lane on its own.
//!
//! `functions` gives the computation as an `Operation`, which is a loop over the lanes. `pipeline`
//! feeds it its operands and writes its results, and `plain` does so faster where nothing modifies them.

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
mod plain;

pub(super) use conversion::compile as convert_packed;
pub(super) use pipeline::Pipeline;

use super::context::{Execute, vectorised};
use crate::decode::LaneOp;
use plain::Plain;

/// Runs one or two operations as one instruction: both read before either writes.
pub(super) fn compile(ops: Vec<LaneOp>) -> Execute {
    let plain: Option<Vec<_>> = ops.iter().map(Plain::of).collect();
    let pipelines = Vec::from_iter(ops.into_iter().map(Pipeline::new));
    let Some(plain) = plain else {
        return in_full(pipelines);
    };
    let mut all = plain.into_iter().zip(pipelines);
    match (all.next(), all.next()) {
        (Some(first), Some(second)) => Plain::execute([first.0, second.0], [first.1, second.1]),
        (Some((operands, only)), None) => Plain::execute([operands], [only]),
        (None, _) => in_full(Vec::new()),
    }
}

fn in_full(pipelines: Vec<Pipeline>) -> Execute {
    vectorised(
        #[inline(always)]
        move |wave, context, _| {
            Pipeline::run(&pipelines, wave, context.staging);
            Ok(())
        },
    )
}
