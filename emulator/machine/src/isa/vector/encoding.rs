//! Attaches operands and modifiers to a lane-by-lane operation: VOP1, VOP2, VOP3, VOPC, SDWA and VOPD.

use super::dpp::Dpp;
use super::operation::Operation;
use super::pipeline::{Destination, Field, Pipeline, Source, Surround};
use super::{dot, integer, operation};
use crate::decode::{Assembly, Decoded, Operand, Unsupported};
use crate::isa::aliases;
use crate::isa::value::{Kind, Uniform};
use crate::wave::Sgpr;

pub(super) fn pipelines(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<Pipeline>> {
    let Some(mut partner) = assembly.partner.take() else {
        return Ok(vec![pipeline(name, assembly)?]);
    };
    let pair = [dual_half(assembly)?, dual_half(&mut partner)?];
    partner.finish()?;
    Ok(pair.into())
}

fn dual_half(assembly: &mut Assembly<'_>) -> Decoded<Pipeline> {
    pipeline(
        aliases::canonical(&assembly.mnemonic.replace("v_dual_", "v_")),
        assembly,
    )
}

/// The operation, or its saturating form if it has `clamp` and an integer result.
pub(super) fn clamped_operation(name: &str, clamp: bool) -> Decoded<Operation> {
    let plain = operation(name).ok_or(Unsupported::Mnemonic)?;
    if !clamp || plain.result.is_float() {
        return Ok(plain);
    }
    integer::saturating(name).ok_or_else(|| Unsupported::Modifier("clamp".to_owned()))
}

/// The three-source operation behind a form that has a literal, or that adds to its destination.
fn general_form(name: &str) -> (&str, bool) {
    match name {
        "fmaak_f32" | "fmamk_f32" => ("fma_f32", false),
        "fmaak_f16" | "fmamk_f16" => ("fma_f16", false),
        "madak_f32" | "madmk_f32" => ("mad_f32", false),
        "madak_f16" | "madmk_f16" | "mad_legacy_f16" => ("mad_f16", false),
        "mad_legacy_u16" => ("mad_u16", false),
        "mad_legacy_i16" => ("mad_i16", false),
        "fma_legacy_f16" => ("fma_f16", false),
        "div_fixup_legacy_f16" => ("div_fixup_f16", false),
        "fmac_f16" => ("fma_f16", true),
        "fmac_f32" => ("fma_f32", true),
        "fmac_f64" => ("fma_f64", true),
        "fmac_dx9_zero_f32" => ("fma_dx9_zero_f32", true),
        "mac_f16" => ("mad_f16", true),
        "mac_f32" => ("mad_f32", true),
        "dot2c_f32_f16" => ("dot2_f32_f16", true),
        "dot2c_i32_i16" => ("dot2_i32_i16", true),
        "dot4c_i32_i8" => ("dot4_i32_i8", true),
        "dot8c_i32_i4" => ("dot8_i32_i4", true),
        _ => (name, false),
    }
}

fn pipeline(mnemonic: &str, assembly: &mut Assembly<'_>) -> Decoded<Pipeline> {
    let written_name = mnemonic.strip_prefix("v_").ok_or(Unsupported::Mnemonic)?;
    let (name, accumulates) = general_form(written_name);
    let dot_product = dot::operation(name, assembly)?;
    let clamp = assembly.flag("clamp");
    let operation = dot_product.map_or_else(|| clamped_operation(name, clamp), Ok)?;
    let clamp = clamp && operation.result.is_float();

    let target = (operation.result != Kind::Absent)
        .then(|| assembly.operand())
        .transpose()?;
    let sets_exec = name.starts_with("cmpx_");
    let mut flags_to = Vec::from_iter(sets_exec.then_some(Sgpr::EXEC));
    if operation.gives_flag && !(sets_exec && assembly.arch.is_rdna()) {
        flags_to.push(assembly.operand()?.sgpr()?);
    }
    if let Some(target) = target.filter(|_| accumulates) {
        assembly.operands.push_back(target);
    }

    let high_halves = assembly.bits("op_sel", false)?;
    let sources = sources(name, &operation, high_halves, assembly)?;
    let flags_from = match operation.takes_flag.then(|| assembly.operands.pop_front()) {
        Some(Some(operand)) => Uniform::new(operand, Kind::B64)?,
        Some(None) => Uniform::Register(Sgpr::VCC),
        None => Uniform::ZERO,
    };

    let destination = target.map(|mut target| {
        target.high_half |= high_halves[sources.len()];
        // On gfx9 only the 16-bit instructions that can choose a half leave the other one alone.
        let preserves = assembly.arch.is_rdna()
            || (sources.len() == 3 && !written_name.contains("legacy"))
            || matches!(
                name,
                "add_i16" | "sub_i16" | "cvt_pk_fp8_f32" | "cvt_pk_bf8_f32"
            );
        Ok(Destination {
            clamp,
            ..destination(target, operation.result, preserves, assembly)?
        })
    });
    let destination = destination.transpose()?;
    let dpp = Dpp::parse(assembly)?.map(Box::new);
    Ok(Pipeline {
        operation,
        sources,
        dpp,
        flags_from,
        destination,
        flags_to,
    })
}

fn sources(
    name: &str,
    operation: &Operation,
    high_halves: [bool; 4],
    assembly: &mut Assembly<'_>,
) -> Decoded<Vec<Source>> {
    let mut sources = Vec::new();
    for (index, &kind) in operation
        .sources
        .iter()
        .take_while(|&&kind| kind != Kind::Absent)
        .enumerate()
    {
        // These take the bits of halves, so a float constant is a half.
        let takes_halves = matches!(
            (name, index),
            ("pack_b32_f16", _) | ("dot2_f32_f16" | "dot2_f16_f16", 0 | 1)
        );
        let operand = assembly.operand()?;
        let mut source = Source {
            kind,
            ..Source::new(operand, if takes_halves { Kind::F16 } else { kind })?
        };
        if high_halves[index] {
            if !kind.is_narrow() {
                return Err(Unsupported::Modifier("op_sel".to_owned()));
            }
            source.field = Some(Field::half(true));
        }
        if let Some(selector) = assembly.value(&format!("src{index}_sel")) {
            source.field = sdwa_field(selector)?;
        }
        sources.push(source);
    }
    Ok(sources)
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
    if kind.is_float() {
        let divisor = assembly.number("div")?.map(|divisor| 1.0 / divisor as f32);
        destination.scale = assembly
            .number("mul")?
            .map(|factor| factor as f32)
            .or(divisor);
    }
    Ok(destination)
}

fn sdwa_field(selector: &str) -> Decoded<Option<Field>> {
    let (width, index) = match selector.split_once('_') {
        None if selector == "DWORD" => return Ok(None),
        Some(("BYTE", index)) => (8, index),
        Some(("WORD", index)) => (16, index),
        _ => return Err(Unsupported::Modifier(selector.to_owned())),
    };
    let index: u32 = index
        .parse()
        .map_err(|_| Unsupported::Modifier(selector.to_owned()))?;
    Ok(Some(Field {
        shift: index * width,
        width,
    }))
}
