//! Attaches operands and modifiers to a lane's function: VOP1, VOP2, VOP3, VOPC, SDWA and VOPD.

use super::dot::Dot;
use super::dpp::Dpp;
use super::functions::{Function, Saturating};
use super::lane_op::{Adjustment, Destination, Field, LaneOp, Source, Surround};
use crate::decode::operand::{Kind, Uniform};
use crate::decode::syntax::{Assembly, Decoded, Operand, Unsupported};
use crate::target::Sgpr;

pub(super) fn decode(assembly: &mut Assembly<'_>) -> Decoded<Vec<LaneOp>> {
    let mut ops = vec![lane_op(assembly)?];
    if let Some(mut partner) = assembly.partner.take() {
        ops.push(lane_op(&mut partner)?);
        partner.finish()?;
    }
    Ok(ops)
}

/// Takes the modifiers that choose the function. Says too whether a float result is clamped.
pub(super) fn function(name: &str, assembly: &mut Assembly<'_>) -> Decoded<(Function, bool)> {
    let function = match name {
        _ if let Some(shape) = name.strip_prefix("dot") => {
            Function::Dot(Dot::named(shape, assembly)?)
        }
        "bitop3_b32" | "bitop3_b16" => {
            let kind = if name.ends_with("16") {
                Kind::B16
            } else {
                Kind::B32
            };
            Function::TruthTable(assembly.number("bitop3")?.unwrap_or(0) as u8, kind)
        }
        _ => Function::named(name, assembly.features).ok_or(Unsupported::Mnemonic)?,
    };
    let clamp = assembly.flag("clamp");
    if !clamp || function.signature().result.is_float() {
        return Ok((function, clamp));
    }
    match Saturating::named(name) {
        Some(function) => Ok((Function::Saturating(function), false)),
        None => Err(Unsupported::Modifier("clamp".to_owned())),
    }
}

/// The three-source function behind a form that has a literal, or that adds to its destination.
pub(super) fn general_form(name: &str) -> (&str, bool) {
    match name {
        "fmaak_f32" | "fmamk_f32" => ("fma_f32", false),
        "fmaak_f16" | "fmamk_f16" | "fma_legacy_f16" => ("fma_f16", false),
        "madak_f32" | "madmk_f32" => ("mad_f32", false),
        "madak_f16" | "madmk_f16" | "mad_legacy_f16" => ("mad_f16", false),
        "mad_legacy_u16" => ("mad_u16", false),
        "mad_legacy_i16" => ("mad_i16", false),
        "div_fixup_legacy_f16" => ("div_fixup_f16", false),
        "fmac_f16" => ("fma_f16", true),
        "fmac_f32" => ("fma_f32", true),
        "fmac_f64" => ("fma_f64", true),
        "fmac_dx9_zero_f32" | "fmac_legacy_f32" => ("fma_legacy_f32", true),
        "cvt_pkaccum_u8_f32" => ("cvt_pk_u8_f32", true),
        "mac_f16" => ("mad_f16", true),
        "mac_f32" => ("mad_f32", true),
        "dot2c_f32_f16" | "dot2acc_f32_f16" => ("dot2_f32_f16", true),
        "dot2c_f32_bf16" | "dot2acc_f32_bf16" => ("dot2_f32_bf16", true),
        "dot2c_i32_i16" => ("dot2_i32_i16", true),
        "dot4c_i32_i8" => ("dot4_i32_i8", true),
        "dot8c_i32_i4" => ("dot8_i32_i4", true),
        _ => (name, false),
    }
}

fn lane_op(assembly: &mut Assembly<'_>) -> Decoded<LaneOp> {
    let written = assembly.mnemonic.strip_prefix("v_");
    let written = written
        .ok_or(Unsupported::Mnemonic)?
        .trim_start_matches("dual_");
    let (name, accumulates) = general_form(written);
    let (function, clamp) = function(name, assembly)?;
    let signature = function.signature();

    let target = (signature.result != Kind::Absent)
        .then(|| assembly.operand())
        .transpose()?;
    let sets_exec = name.starts_with("cmpx_");
    let mut flags_to = Vec::from_iter(sets_exec.then_some(Sgpr::EXEC));
    if signature.gives_flag && (!sets_exec || assembly.features.cmpx_writes_mask) {
        flags_to.push(assembly.sgpr()?);
    }
    assembly.operands.extend(target.filter(|_| accumulates));

    let high_halves = assembly.bits("op_sel", false)?;
    let sources = signature.source_kinds().enumerate();
    let mut sources = sources
        .map(|(index, kind)| source(index, kind, high_halves[index], assembly))
        .collect::<Decoded<Vec<_>>>()?;
    if let Function::Widen(_) = function
        && let Some(index) = assembly.number("byte_sel")?
    {
        sources[0].field = Some(Field::byte(index as u32));
    }
    let flags_from = match signature.takes_flag.then(|| assembly.operands.pop_front()) {
        Some(Some(operand)) => operand.uniform(Kind::B64)?,
        Some(None) => Uniform::Register(Sgpr::VCC),
        None => Uniform::ZERO,
    };

    let destination = target.map(|mut target| {
        target.high_half |= high_halves[sources.len()];
        // On gfx9 only the 16-bit instructions that can choose a half leave the other one alone.
        let preserves = assembly.features.keeps_other_half
            || (sources.len() == 3 && !written.contains("legacy"))
            || matches!(name, "add_i16" | "sub_i16");
        let mut destination = destination(target, signature.result, preserves, assembly)?;
        if signature.result.is_float() {
            destination.adjustment = Adjustment::take(clamp, assembly)?;
        }
        Ok(destination)
    });
    Ok(LaneOp {
        function,
        destination: destination.transpose()?,
        sources,
        dpp: Dpp::parse(assembly)?.map(Box::new),
        flags_from,
        flags_to,
    })
}

fn source(index: usize, kind: Kind, high_half: bool, asm: &mut Assembly<'_>) -> Decoded<Source> {
    let mut source = Source::new(asm.operand()?, kind);
    if high_half {
        if !kind.is_narrow() {
            return Err(Unsupported::Modifier("op_sel".to_owned()));
        }
        source.field = Some(Field::half(true));
    }
    if let Some(selector) = asm.value(&format!("src{index}_sel")) {
        source.field = sdwa_field(selector)?;
    }
    Ok(source)
}

fn destination(
    target: Operand,
    kind: Kind,
    preserves: bool,
    assembly: &mut Assembly<'_>,
) -> Decoded<Destination> {
    let mut destination = Destination::whole(target.vgpr()?);
    if let Some(selector) = assembly.value("dst_sel") {
        let surround = match assembly.value("dst_unused") {
            Some("UNUSED_SEXT") => Surround::SignExtend,
            Some("UNUSED_PRESERVE") => Surround::Preserve,
            _ => Surround::Zero,
        };
        destination.field = sdwa_field(selector)?.map(|field| (field, surround));
    } else if kind.is_narrow() && preserves {
        destination.field = Some((Field::half(target.high_half), Surround::Preserve));
    } else if target.high_half {
        return Err(Unsupported::Modifier("op_sel".to_owned()));
    }
    Ok(destination)
}

pub(super) fn sdwa_field(selector: &str) -> Decoded<Option<Field>> {
    match selector.split_once('_') {
        None if selector == "DWORD" => Ok(None),
        Some(("BYTE", index)) if let Ok(index @ 0..4) = index.parse() => {
            Ok(Some(Field::byte(index)))
        }
        Some(("WORD", index)) => Ok(Some(Field::half(index == "1"))),
        _ => Err(Unsupported::Modifier(selector.to_owned())),
    }
}
