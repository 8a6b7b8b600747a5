//! VOP3P: packed instructions, which are two ordinary ones side by side, and mixed precision.

use super::encoding::clamped_operation;
use super::operation::{Operation, ternary};
use super::pipeline::{Destination, Field, Origin, Pipeline, Source, Surround};
use crate::decode::{Assembly, Decoded, Operand, Unsupported};
use crate::isa::value::{Half, Kind, Uniform};

pub(super) fn pipelines(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<Pipeline>> {
    match name {
        "v_fma_mix_f32" => mixed(ternary(f32::mul_add), None, assembly),
        "v_fma_mixlo_f16" | "v_fma_mixhi_f16" => {
            let operation = ternary(|a: f32, b: f32, c: f32| Half(a.mul_add(b, c).into()));
            mixed(
                operation,
                Some(Field::half(name == "v_fma_mixhi_f16")),
                assembly,
            )
        }
        "v_pk_mov_b32" => packed_move(assembly),
        "v_pk_fmac_f16" => {
            let destination = *assembly.operands.front().ok_or(Unsupported::Operands)?;
            assembly.operands.push_back(destination);
            packed("fma_f16", assembly)
        }
        _ => packed(
            name.strip_prefix("v_pk_").ok_or(Unsupported::Mnemonic)?,
            assembly,
        ),
    }
}

/// One element of a packed operand: a half of a register, or one register of a pair.
fn element(operand: Operand, kind: Kind, high: bool) -> Decoded<Source> {
    let mut source = Source::new(operand, kind)?;
    if high && kind.is_narrow() {
        source.field = Some(Field::half(true));
    } else if high {
        source.origin = match source.origin {
            Origin::Vector(first) => Origin::Vector(first.plus(1)),
            Origin::Uniform(Uniform::Register(first)) => {
                Origin::Uniform(Uniform::Register(first.plus(1)))
            }
            Origin::Uniform(Uniform::Constant(bits)) => {
                Origin::Uniform(Uniform::Constant(bits >> 32))
            }
        };
    }
    Ok(source)
}

fn packed(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Vec<Pipeline>> {
    let clamp = assembly.flag("clamp");
    let (low, high) = (
        clamped_operation(name, clamp)?,
        clamped_operation(name, clamp)?,
    );
    let clamp = clamp && low.result.is_float();
    let register = assembly.operand()?.vgpr()?;
    let kinds = low
        .sources
        .into_iter()
        .take_while(|&kind| kind != Kind::Absent);
    let operands = kinds
        .map(|kind| Ok((assembly.operand()?, kind)))
        .collect::<Decoded<Vec<_>>>()?;

    let mut side = |operation: Operation, is_high: bool, select: &str, negate: &str| {
        let (selected, negated) = (
            assembly.bits(select, is_high)?,
            assembly.bits(negate, false)?,
        );
        let sources = operands
            .iter()
            .enumerate()
            .map(|(index, &(operand, kind))| {
                Ok(Source {
                    negate: negated[index],
                    ..element(operand, kind, selected[index])?
                })
            });
        let mut destination = Destination {
            clamp,
            ..Destination::whole(register)
        };
        if operation.result.is_narrow() {
            destination.field = Some((Field::half(is_high), Surround::Preserve));
        } else {
            destination.register = register.plus(is_high.into());
        }
        Ok(Pipeline::new(
            operation,
            sources.collect::<Decoded<_>>()?,
            destination,
        ))
    };
    Ok(vec![
        side(low, false, "op_sel", "neg_lo")?,
        side(high, true, "op_sel_hi", "neg_hi")?,
    ])
}

/// The low result comes from the first source and the high one from the second.
fn packed_move(assembly: &mut Assembly<'_>) -> Decoded<Vec<Pipeline>> {
    let register = assembly.operand()?.vgpr()?;
    let selected = assembly.bits("op_sel", false)?;
    assembly.bits("op_sel_hi", true)?;
    let mut side = |index: usize| {
        let source = element(assembly.operand()?, Kind::B32, selected[index])?;
        let operation = super::operation("mov_b32").ok_or(Unsupported::Mnemonic)?;
        Ok(Pipeline::new(
            operation,
            vec![source],
            Destination::whole(register.plus(index)),
        ))
    };
    Ok(vec![side(0)?, side(1)?])
}

/// A single-precision FMA whose sources are each a single or either half of a register.
fn mixed(
    operation: Operation,
    result: Option<Field>,
    assembly: &mut Assembly<'_>,
) -> Decoded<Vec<Pipeline>> {
    let destination = Destination {
        field: result.map(|field| (field, Surround::Preserve)),
        clamp: assembly.flag("clamp"),
        ..Destination::whole(assembly.operand()?.vgpr()?)
    };
    let (high, is_half) = (
        assembly.bits("op_sel", false)?,
        assembly.bits("op_sel_hi", false)?,
    );
    let sources = (0..3).map(|index| {
        let operand = assembly.operand()?;
        if is_half[index] {
            Ok(Source {
                kind: Kind::F32,
                widen: true,
                ..element(operand, Kind::F16, high[index])?
            })
        } else {
            Source::new(operand, Kind::F32)
        }
    });
    Ok(vec![Pipeline::new(
        operation,
        sources.collect::<Decoded<_>>()?,
        destination,
    )])
}
