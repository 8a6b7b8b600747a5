//! Instructions that are two ordinary ones side by side, as most of VOP3P are, and mixed precision.

use super::dpp::Dpp;
use super::encoding::{function, general_form, sdwa_field};
use super::functions::{Function, Integer};
use super::lane_op::{Adjustment, Destination, Field, LaneOp, Source, Surround};
use crate::decode::operand::Kind;
use crate::decode::syntax::{Assembly, Decoded, Operand, Unsupported};

pub(super) fn decode(assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    match assembly.mnemonic.strip_prefix("v_").unwrap_or_default() {
        "fma_mix_f32" => mixed("fma_f32", assembly),
        name @ ("fma_mixlo_f16" | "fma_mixhi_f16") => mixed(name, assembly),
        "pk_mov_b32" => packed_move(assembly),
        "mqsad_u32_u8" => four_distances(assembly),
        name @ ("cvt_pk_f32_fp8" | "cvt_pk_f32_bf8") => widen_pair(name, assembly),
        name => packed(
            name.strip_prefix("pk_").ok_or(Unsupported::Mnemonic)?,
            assembly,
        ),
    }
}

/// One element of a packed operand: a half of a register, or one register of a pair.
fn element(operand: Operand, kind: Kind, high: bool) -> Source {
    let mut source = Source::new(operand, kind);
    if high && kind.is_narrow() {
        source.field = Some(Field::half(true));
    } else if high {
        source.word = source.word.plus(1);
    }
    source
}

fn packed(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let (name, accumulates) = general_form(name);
    let (function, clamp) = function(name, assembly)?;
    let (signature, target) = (function.signature(), assembly.operand()?);
    assembly.operands.extend(accumulates.then_some(target));
    let register = target.vgpr()?;
    let operands = signature
        .source_kinds()
        .map(|kind| Ok((assembly.operand()?, kind)));
    let operands = operands.collect::<Decoded<Vec<_>>>()?;

    let mut side = |is_high: bool, select: &str, negate: &str| {
        let selected = assembly.bits(select, is_high)?;
        let negated = assembly.bits(negate, false)?;
        let sources = operands
            .iter()
            .enumerate()
            .map(|(index, &(operand, kind))| {
                let mut source = element(operand, kind, selected[index]);
                source.sign.negate = negated[index];
                source
            });
        let mut destination = Destination::whole(register);
        destination.adjustment.clamp = clamp;
        if signature.result.is_narrow() {
            destination.field = Some((Field::half(is_high), Surround::Preserve));
        } else {
            destination.register = register.plus(is_high.into());
        }
        Ok(LaneOp::new(function, sources.collect(), destination))
    };
    Ok(vec![
        side(false, "op_sel", "neg_lo")?,
        side(true, "op_sel_hi", "neg_hi")?,
    ])
}

/// The low result comes from the first source and the high one from the second.
fn packed_move(assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let register = assembly.vgpr()?;
    let selected = assembly.bits("op_sel", false)?;
    assembly.bits("op_sel_hi", true)?;
    let mut side = |index: usize| {
        let source = element(assembly.operand()?, Kind::B32, selected[index]);
        let destination = Destination::whole(register.plus(index));
        Ok(LaneOp::new(
            Function::Integer(Integer::Mov32),
            vec![source],
            destination,
        ))
    };
    Ok(vec![side(0)?, side(1)?])
}

/// Its result has four words, and a function gives at most two.
fn four_distances(assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let register = assembly.vgpr()?;
    let mut word = |kind| Ok(assembly.operand()?.word(kind));
    let (bytes, reference, sums) = (word(Kind::B64)?, word(Kind::B32)?, word(Kind::B64)?);
    let sides = [
        (Integer::MaskedQuadSadLow, 0),
        (Integer::MaskedQuadSadHigh, 2),
    ];
    Ok(Vec::from(sides.map(|(function, first)| {
        let sources = vec![
            Source::plain(bytes, Kind::B64),
            Source::plain(reference, Kind::B32),
            Source::plain(sums.plus(first), Kind::B64),
        ];
        let destination = Destination::whole(register.plus(first));
        LaneOp::new(Function::Integer(function), sources, destination)
    })))
}

/// Both 8-bit floats in one half of a register.
fn widen_pair(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let function = Function::named(&name.replace("_pk_", "_"), assembly.features);
    let (function, dpp) = (
        function.ok_or(Unsupported::Mnemonic)?,
        Dpp::parse(assembly)?,
    );
    let (register, operand) = (assembly.vgpr()?, assembly.operand()?);
    let selected = assembly.value("src0_sel").map(sdwa_field).transpose()?;
    let is_high = match selected.flatten() {
        Some(Field { shift, width: 16 }) => shift != 0,
        Some(_) => return Err(Unsupported::Operands),
        None => operand.high_half | assembly.bits("op_sel", false)?[0],
    };
    Ok(Vec::from([0, 1].map(|index| {
        let source = Source {
            field: Some(Field::byte(2 * u32::from(is_high) + index as u32)),
            ..Source::plain(operand.word(Kind::B16), Kind::B32)
        };
        LaneOp {
            dpp: dpp.clone().map(Box::new),
            ..LaneOp::new(
                function,
                vec![source],
                Destination::whole(register.plus(index)),
            )
        }
    })))
}

/// A single-precision multiply-add whose sources are each a single or either half of a register.
fn mixed(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let (function, clamp) = function(name, assembly)?;
    let half = (Field::half(name.contains("mixhi")), Surround::Preserve);
    let destination = Destination {
        register: assembly.vgpr()?,
        field: function.signature().result.is_narrow().then_some(half),
        adjustment: Adjustment { scale: None, clamp },
    };
    let high = assembly.bits("op_sel", false)?;
    let is_half = assembly.bits("op_sel_hi", false)?;
    let sources = (0..3).map(|index| {
        let operand = assembly.operand()?;
        Ok(match is_half[index] {
            true => Source {
                kind: Kind::F32,
                widen: true,
                ..element(operand, Kind::F16, high[index])
            },
            false => Source::new(operand, Kind::F32),
        })
    });
    Ok(vec![LaneOp::new(
        function,
        sources.collect::<Decoded<_>>()?,
        destination,
    )])
}
