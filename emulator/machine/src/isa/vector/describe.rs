//! Gives the [`Flow`] of a vector instruction.

use super::pipeline::{Origin, Pipeline, Source, Surround};
use super::{cross_lane, pipelines};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::flow::{Flow, Input, LaneChoice, LaneOperation, Output, Rule, Word, WrittenLanes};
use crate::isa::aliases;
use crate::isa::describe::{registers, word};
use crate::isa::value::Kind;

pub(in crate::isa) fn describe(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Flow> {
    if name.starts_with("v_mfma_") || name.starts_with("v_wmma_") {
        let mut next = || assembly.operand();
        return Ok(Flow::Matrix {
            to: registers(next()?),
            factors: [registers(next()?), registers(next()?)],
            addend: word(next()?),
        });
    }
    match cross_lane::describe(name, assembly) {
        Err(Unsupported::Mnemonic) => {}
        described => return described,
    }
    let second = assembly.partner.as_ref().map(|partner| partner.mnemonic);
    let rules = [name, second.unwrap_or(name)].map(|name| {
        let name = name.replace("v_dual_", "v_").replace("v_pk_", "v_");
        Rule::named(&aliases::canonical(&name)["v_".len()..], false)
    });
    let operations = pipelines(name, assembly)?.into_iter().zip(rules);
    Ok(Flow::Lanes(operations.map(lane_operation).collect()))
}

fn width_of(kind: Kind) -> u32 {
    match kind {
        _ if kind.is_wide() => 64,
        _ if kind.is_narrow() => 16,
        _ => 32,
    }
}

fn input(source: &Source) -> Input {
    let whole = if source.widen {
        16
    } else {
        width_of(source.kind)
    };
    Input {
        word: match source.origin {
            Origin::Vector(register) => Word::Vector(register),
            Origin::Uniform(uniform) => uniform.into(),
        },
        shift: source.field.map_or(0, |field| field.shift),
        width: source.field.map_or(whole, |field| field.width.min(whole)),
        sign_extend: source.sign_extend,
    }
}

fn lane_operation((pipeline, rule): (Pipeline, Rule)) -> LaneOperation {
    let Pipeline {
        operation,
        sources,
        destination,
        ..
    } = &pipeline;
    let width = match operation.result {
        Kind::Absent => width_of(operation.sources[0]),
        result => width_of(result),
    };
    let output = destination.map(|destination| match destination.field {
        Some((field, surround)) => Output {
            register: destination.register,
            shift: field.shift,
            width: field.width,
            preserves: surround == Surround::Preserve,
        },
        None => Output {
            register: destination.register,
            shift: 0,
            width,
            preserves: false,
        },
    });
    let dpp = pipeline
        .dpp
        .clone()
        .map(|dpp| -> (LaneChoice, WrittenLanes) {
            let (for_sources, for_lanes) = (dpp.clone(), dpp);
            (
                Box::new(move |wave, lane| for_sources.source_of(lane, wave.exec())),
                Box::new(move |wave| for_lanes.written_lanes(wave.exec())),
            )
        });
    LaneOperation {
        rule,
        width,
        inputs: sources.iter().map(input).collect(),
        is_modified: sources
            .iter()
            .any(|source| source.negate || source.absolute),
        dpp,
        flags_from: operation.takes_flag.then(|| pipeline.flags_from.into()),
        output,
        flags_to: pipeline.flags_to,
    }
}
