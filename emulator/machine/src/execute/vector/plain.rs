//! A shorter way through the pipeline for the usual instruction, which has no modifiers.
//!
//! Every operand is a row of the wave that is known in advance: a register, or a staging row into
//! which a scalar is first broadcast.

use super::operation::{Inputs, LaneLoop};
use super::pipeline::Pipeline;
use crate::decode::{LaneOp, Uniform, Word};
use crate::execute::context::{Execute, Output, vectorised};
use crate::lanes::split;
use crate::target::Sgpr;
use crate::wave::{RowIndex, Wave};

/// Fills a staging row with a register or a constant. The other of the two is zero.
#[derive(Clone, Copy)]
struct Broadcast {
    to: RowIndex,
    register: Sgpr,
    constant: u32,
}

/// The operands of an operation that modifies none of them.
pub(super) struct Plain {
    broadcasts: Box<[Broadcast]>,
    sources: [[RowIndex; 2]; 3],
    flags_from: Sgpr,
    /// The low word's row, and the high word's if there is one.
    results: [Option<RowIndex>; 2],
    flags_to: Option<Sgpr>,
}

impl Plain {
    pub(super) fn of(op: &LaneOp) -> Option<Self> {
        let LaneOp {
            function,
            dpp,
            destination,
            flags_to,
            ..
        } = op;
        if dpp.is_some() || flags_to.len() > 1 || destination.is_some_and(|to| to.is_modified()) {
            return None;
        }
        let words = |is_wide: bool| 0..1 + usize::from(is_wide);
        let (mut broadcasts, mut sources, mut results) = (Vec::new(), RowIndex::STAGED, [None; 2]);
        for (source, rows) in op.sources.iter().zip(&mut sources) {
            for word in words(source.kind.is_wide()) {
                let to = rows[word];
                match source.word {
                    _ if source.is_modified() => return None,
                    Word::Vector(first) => rows[word] = RowIndex::of(first.plus(word))?,
                    Word::Scalar(first) => {
                        broadcasts.push(Broadcast {
                            to,
                            register: first.plus(word),
                            constant: 0,
                        });
                    }
                    Word::Constant(bits) => {
                        broadcasts.push(Broadcast {
                            to,
                            register: Sgpr::ZERO,
                            constant: split(bits)[word],
                        });
                    }
                }
            }
        }
        if let Some(destination) = destination {
            for word in words(function.signature().result.is_wide()) {
                results[word] = Some(RowIndex::of(destination.register.plus(word))?);
            }
        }
        let flags_from = match op.flags_from {
            Uniform::Register(register) => register,
            Uniform::Constant(0) => Sgpr::ZERO,
            Uniform::Constant(_) => return None,
        };
        Some(Self {
            broadcasts: broadcasts.into(),
            sources,
            flags_from,
            results,
            flags_to: flags_to.first().copied(),
        })
    }

    #[inline(always)]
    fn compute(&self, lane_loop: &LaneLoop, wave: &mut Wave, lanes: u64, output: &mut Output) {
        for broadcast in &self.broadcasts {
            let value = wave.sgpr(broadcast.register) | broadcast.constant;
            wave.row_mut(broadcast.to).fill(value);
        }
        let flags = wave.pair(self.flags_from);
        lane_loop(
            &Inputs {
                rows: wave.rows(),
                sources: &self.sources,
                flags,
                lanes,
            },
            output,
        );
    }

    #[inline(always)]
    fn commit(&self, wave: &mut Wave, lanes: u64, output: &Output) {
        for (row, words) in self.results.iter().zip(&output.words) {
            let Some(row) = *row else { break };
            wave.row_mut(row).blend(words, lanes);
        }
        if let Some(register) = self.flags_to {
            wave.set_mask(register, output.flags & lanes);
        }
    }

    /// Runs `N` pipelines as one instruction, the short way whenever the wave's mode allows it.
    pub(super) fn execute<const N: usize>(
        operands: [Self; N],
        pipelines: [Pipeline; N],
    ) -> Execute {
        vectorised(
            #[inline(always)]
            move |wave, context, _| {
                if wave.modifies_operands() {
                    Pipeline::run_rarely(&pipelines, wave, context.staging);
                    return Ok(());
                }
                let (outputs, lanes) = (&mut context.staging.outputs, wave.exec());
                for index in 0..N {
                    let lane_loop = &pipelines[index].lane_loop;
                    operands[index].compute(lane_loop, wave, lanes, &mut outputs[index]);
                }
                for index in 0..N {
                    operands[index].commit(wave, lanes, &outputs[index]);
                }
                Ok(())
            },
        )
    }
}
