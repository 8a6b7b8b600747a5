//! From machine code to typed instructions.
//!
//! LLVM's disassembler gives a line of text, `syntax` takes it apart, and the decoder of its family
//! makes an [`Op`] of it. Mnemonics and modifiers end here: the layers above match on `Op`, and have
//! no need to know which GPU's spelling it had.

mod control;
mod disassembler;
mod function;
#[cfg(test)]
mod gap;
mod matrix;
mod memory;
mod moves;
mod operand;
mod reads;
mod scalar;
mod syntax;
mod vector;

pub(crate) use control::{
    BarrierStep, BitField, Condition, Control, HardwareRegister, Outstanding, Target,
};
pub(crate) use disassembler::Disassembler;
#[cfg(test)]
pub(crate) use function::Signature;
pub(crate) use function::{Relation, Rule};
pub(crate) use matrix::{Element, Layout, Matrix, MatrixOp, Selector, Shape};
pub(crate) use memory::{
    Atomic, BufferAccess, Counter, FlatAccess, Format, IN_TRANSIT, LdsAccess, MemoryOp, Part,
    Route, ScalarLoad, Segment, StridedAccess, Transfer, Transposition,
};
pub(crate) use moves::{IfDisabled, Move, Pattern};
pub(crate) use operand::{Kind, Uniform, Word};
pub(crate) use scalar::{Logic, Saved, Scalar, ScalarFunction, ScalarOp, Scc};
pub(crate) use vector::{
    Adjustment, Conversion, Convert, Destination, Dot, Dpp, Field, Float, FloatFormat, FloatInput,
    FloatPairs, Function, Integer, LaneOp, Number, Precision, Saturating, Source, Special,
    Surround,
};

use crate::target::RegisterCounts;
use syntax::{Assembly, Decoded, first_of};

/// What an instruction does, and to which operands.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Control(Control),
    Scalar(ScalarOp),
    /// One or two computations on each lane, which all read before any writes.
    Lanes(Box<[LaneOp]>),
    Conversion(Box<Conversion>),
    Move(Move),
    Matrix(Box<MatrixOp>),
    Memory(MemoryOp),
    /// Stops the run when a wave reaches it. Says what the emulator lacks.
    Unsupported(String),
}

impl Op {
    /// Whether it loads as many bytes from LDS as a pointer has.
    pub(crate) fn may_load_pointer_from_lds(&self) -> bool {
        matches!(self, Self::Memory(MemoryOp { route: Route::Lds(access), .. })
            if matches!(access.transfers[..], [(load @ Transfer::Load { .. }, _)] if load.size() == 8))
    }
}

/// The part of a compute unit that executes an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Scalar,
    Vector,
    VectorMemory,
    Lds,
}

pub(crate) struct Instruction {
    pub(crate) op: Op,
    /// What a wave must have to execute it.
    pub(crate) registers: RegisterCounts,
    pub(crate) unit: Unit,
    /// In bytes.
    pub(crate) size: u8,
}

impl Instruction {
    /// The one that starts `words`.
    pub(crate) fn decode(disassembler: &Disassembler, words: &[[u8; 4]]) -> Self {
        let first = words.first().copied().map_or(0, u32::from_le_bytes);
        let Some((text, size)) = disassembler.disassemble(words.as_flattened()) else {
            let what = format!("the instruction word {first:#010x}, which LLVM cannot decode");
            return Self::unsupported(what, 4);
        };
        Assembly::parse(disassembler.arch().features(), &text, first)
            .and_then(|assembly| Self::of(assembly, size))
            .unwrap_or_else(|problem| Self::unsupported(format!("{problem} `{text}`"), size))
    }

    fn of(mut assembly: Assembly<'_>, size: u8) -> Decoded<Self> {
        let registers = assembly.registers();
        let unit = match assembly.mnemonic.split('_').next() {
            Some("s") => Unit::Scalar,
            Some("v") => Unit::Vector,
            Some("ds") => Unit::Lds,
            _ => Unit::VectorMemory,
        };
        let op = first_of(
            &[
                |assembly| control::decode(assembly).map(Op::Control),
                |assembly| moves::decode(assembly).map(Op::Move),
                |assembly| memory::decode(assembly).map(Op::Memory),
                |assembly| scalar::decode(assembly).map(Op::Scalar),
                |assembly| matrix::decode(assembly).map(|op| Op::Matrix(op.into())),
                |assembly| vector::conversion::decode(assembly).map(|op| Op::Conversion(op.into())),
                |assembly| vector::decode(assembly).map(|ops| Op::Lanes(ops.into())),
            ],
            &mut assembly,
        )?;
        assembly.finish()?;
        Ok(Self {
            op,
            registers,
            unit,
            size,
        })
    }

    fn unsupported(what: String, size: u8) -> Self {
        Self {
            op: Op::Unsupported(what),
            registers: RegisterCounts::default(),
            unit: Unit::Scalar,
            size,
        }
    }
}

/// Of a line as LLVM's disassembler would print it, whose `op_sel` chooses nothing but halves.
#[cfg(test)]
pub(crate) fn op_of(arch: crate::target::Arch, text: &str) -> Op {
    let assembly = Assembly::parse(arch.features(), text, 0);
    let instruction = assembly.and_then(|assembly| Instruction::of(assembly, 4));
    instruction
        .unwrap_or_else(|problem| panic!("{problem} `{text}`"))
        .op
}

/// Of a vector instruction's name without `v_`.
#[cfg(test)]
pub(crate) fn rule_of(name: &str) -> Rule {
    Function::named(name, crate::target::Arch::Gfx942.features())
        .unwrap()
        .rule()
}
