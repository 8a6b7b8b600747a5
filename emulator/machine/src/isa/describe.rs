//! Gives the [`Flow`] of an instruction that [`compile`](super::compile) accepts.

use super::value::{Kind, Uniform};
use super::{aliases, vector};
use crate::decode::{Assembly, Decoded, Operand, Place};
use crate::flow::{Flow, Input, Registers, Rule, ScalarOperation, Scc, Word};
use crate::wave::Sgpr;

pub(crate) fn describe(mut assembly: Assembly<'_>) -> Decoded<Flow> {
    let name = aliases::canonical(assembly.mnemonic);
    let is_shuffle = name.contains("permute") || name == "ds_swizzle_b32";
    match name.split_once('_') {
        Some(("s", rest)) => control(rest, &mut assembly),
        Some(("v", _)) => vector::describe(name, &mut assembly),
        _ if is_shuffle => vector::describe(name, &mut assembly),
        _ => Ok(address(name, &mut assembly)),
    }
}

pub(super) fn word(operand: Operand) -> Word {
    match (operand.place, Uniform::new(operand, Kind::B32)) {
        (Place::Vector(register), _) => Word::Vector(register),
        (_, Ok(uniform)) => uniform.into(),
        (_, Err(_)) => Word::Constant(0),
    }
}

impl From<Uniform> for Word {
    fn from(uniform: Uniform) -> Self {
        match uniform {
            Uniform::Register(register) => Self::Scalar(register),
            Uniform::Constant(bits) => Self::Constant(bits),
        }
    }
}

pub(super) fn registers(operand: Operand) -> Registers {
    Registers {
        first: word(operand),
        count: operand.count,
    }
}

/// The address is in the scalar operands, and in one vector operand.
fn address(name: &str, assembly: &mut Assembly<'_>) -> Flow {
    let returns = name.contains("_atomic_") && (assembly.flag("glc") || assembly.flag("sc0"));
    let loads = ["_load", "_read", "_rtn"]
        .iter()
        .any(|verb| name.contains(verb));
    let vector = usize::from(loads || returns || name.starts_with("buffer_"));
    let operands = assembly.operands.iter().enumerate();
    let parts = operands
        .filter(|&(index, operand)| index == vector || matches!(operand.place, Place::Scalar(_)));
    Flow::Address(parts.map(|(_, &operand)| registers(operand)).collect())
}

fn control(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Flow> {
    let mut next = || assembly.operand();
    Ok(match name {
        "cbranch_scc0" | "cbranch_scc1" => Flow::Branch(Sgpr::SCC),
        "cbranch_vccz" | "cbranch_vccnz" => Flow::Branch(Sgpr::VCC),
        "getpc_b64" | "call_b64" => Flow::Fresh(next()?.sgpr()?, 2),
        "memtime" | "memrealtime" | "sendmsg_rtn_b64" => Flow::Clock(next()?.sgpr()?, 2),
        "getreg_b32" => Flow::Clock(next()?.sgpr()?, 1),
        "setpc_b64" => Flow::Jump {
            link: Sgpr::SINK,
            target: next()?.sgpr()?,
        },
        "swappc_b64" => Flow::Jump {
            link: next()?.sgpr()?,
            target: next()?.sgpr()?,
        },
        "set_gpr_idx_on" => Flow::Address(vec![registers(next()?)]),
        _ if name.starts_with("load_") => {
            Flow::Address(assembly.operands.drain(1..).map(registers).collect())
        }
        // Only arithmetic has the width of its operands in its name.
        _ if name.starts_with("setreg") || !name.ends_with(['2', '4', '6', '8']) => Flow::None,
        _ => Flow::Scalar(scalar(name, assembly)?),
    })
}

fn scalar(name: &str, assembly: &mut Assembly<'_>) -> Decoded<ScalarOperation> {
    let stem = name.split('_').next().unwrap_or(name);
    let rule = Rule::named(name, true);
    let width = if name.ends_with("64") { 64 } else { 32 };
    let input = |operand: Operand| Input {
        word: word(operand),
        shift: 0,
        width: match operand.place {
            Place::Scalar(_) => 32 * operand.count as u32,
            _ => width,
        },
        sign_extend: false,
    };
    let only_tests = matches!(stem, "cmp" | "cmpk" | "bitcmp0" | "bitcmp1");
    let target = (!only_tests).then(|| assembly.operand()).transpose()?;
    let mut inputs: Vec<_> = assembly.operands.drain(..).map(input).collect();
    match (stem, inputs.last_mut()) {
        (
            "cmpk",
            Some(Input {
                word: Word::Constant(bits),
                ..
            }),
        ) if name.ends_with("i32") => {
            *bits = *bits as i16 as u64;
        }
        ("cselect", _) => inputs.reverse(),
        ("cmov" | "cmovk" | "addk" | "mulk" | "bitset0" | "bitset1", _) => {
            inputs.splice(..0, target.map(input));
        }
        _ => {}
    }
    let saves_exec = name.contains("exec");
    if saves_exec {
        inputs.push(Input {
            word: Word::Scalar(Sgpr::EXEC),
            shift: 0,
            width,
            sign_extend: false,
        });
    }
    let scc = match stem {
        "mov" | "movk" | "cmov" | "cmovk" | "cselect" | "mul" | "mulk" | "sext" | "bfm"
        | "brev" | "ff0" | "ff1" | "flbit" | "bitset0" | "bitset1" | "pack" | "bitreplicate"
        | "movrels" | "movreld" => Scc::Unchanged,
        _ if only_tests || rule == Rule::Add || matches!(stem, "min" | "max") => Scc::Flag,
        _ => Scc::Tested,
    };
    Ok(ScalarOperation {
        rule,
        width,
        inputs,
        reads_scc: rule == Rule::Select || matches!(stem, "addc" | "subb"),
        output: target.map(|to| Ok((to.sgpr()?, to.count))).transpose()?,
        scc,
        saves_exec,
    })
}
