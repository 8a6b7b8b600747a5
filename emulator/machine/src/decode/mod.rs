//! From machine code to executable instructions, by way of LLVM's assembly text.

mod disassembler;
mod syntax;

use std::sync::{Arc, OnceLock};

pub(crate) use disassembler::Disassembler;
pub(crate) use syntax::{Assembly, Decoded, Operand, Place, Unsupported};

use crate::arch::Arch;
use crate::checks::Note;
use crate::fault::Cause;
use crate::isa::{self, Execute};
use crate::loader::LoadError;
use crate::side_table::SideTable;
use crate::statistics::Unit;
use crate::wave::RegisterCounts;

/// One instruction, ready to run on any wave.
pub(crate) struct Instruction {
    pub(crate) execute: Execute,
    pub(crate) registers: RegisterCounts,
    pub(crate) unit: Unit,
    /// In bytes.
    pub(crate) size: u8,
}

/// An executable segment. Instructions are decoded when they are first reached.
pub(crate) struct Code {
    disassembler: &'static Disassembler,
    start: u64,
    bytes: Box<[u8]>,
    /// One for every four bytes.
    instructions: Box<[OnceLock<Instruction>]>,
    /// Likewise, once an observer has asked for any.
    notes: OnceLock<Box<[OnceLock<Box<Note>>]>>,
    side_table: Arc<SideTable>,
}

impl Code {
    pub(crate) fn new(
        disassembler: &'static Disassembler,
        start: u64,
        bytes: &[u8],
        side_table: Arc<SideTable>,
    ) -> Self {
        let instructions = (0..bytes.len() / 4).map(|_| OnceLock::new()).collect();
        Self {
            disassembler,
            start,
            bytes: bytes.into(),
            instructions,
            notes: OnceLock::new(),
            side_table,
        }
    }

    pub(crate) fn side_table(&self) -> &Arc<SideTable> {
        &self.side_table
    }

    /// `pc` is that of an instruction in this segment.
    #[inline(always)]
    pub(crate) fn note(&self, pc: u64) -> &Note {
        let empty = || self.instructions.iter().map(|_| OnceLock::new()).collect();
        self.notes.get_or_init(empty)[index_of(self.start, pc)].get_or_init(|| self.make_note(pc))
    }

    #[cold]
    fn make_note(&self, pc: u64) -> Box<Note> {
        let (text, bytes) = (
            self.text_at(pc),
            &self.bytes[index_of(self.start, pc) * 4..],
        );
        let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        let assembly = Assembly::parse(self.disassembler.arch(), &text, word);
        Box::new(Note::new(pc, assembly.ok(), &self.side_table))
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    pub(crate) fn contains(&self, pc: u64) -> bool {
        index_of(self.start, pc) < self.instructions.len()
    }

    /// A function from an address in this segment to its instruction.
    #[inline(always)]
    pub(crate) fn fetcher<'a>(&'a self) -> impl Fn(u64) -> Option<&'a Instruction> {
        // Copied, so that they stay in registers while instructions run.
        let (start, instructions) = (self.start, &*self.instructions);
        move |pc| {
            let index = index_of(start, pc);
            let slot = instructions.get(index)?;
            Some(slot.get().unwrap_or_else(|| self.decode_once(index)))
        }
    }

    #[cold]
    fn decode_once(&self, index: usize) -> &Instruction {
        let decode = || decode(self.disassembler, &self.bytes[index * 4..]);
        self.instructions[index].get_or_init(|| decode().unwrap_or_else(Refusal::into_instruction))
    }

    /// The assembly text of an instruction in this segment.
    pub(crate) fn text_at(&self, pc: u64) -> String {
        let decoded = self
            .disassembler
            .disassemble(&self.bytes[index_of(self.start, pc) * 4..]);
        decoded.map(|(text, _)| text).unwrap_or_default()
    }
}

/// Out of range for a `pc` that is outside the segment or misaligned.
#[inline(always)]
fn index_of(start: u64, pc: u64) -> usize {
    pc.wrapping_sub(start).rotate_right(2) as usize
}

/// The first instruction of `bytes`, which has at least one word.
#[cold]
fn decode(disassembler: &Disassembler, bytes: &[u8]) -> Result<Instruction, Refusal> {
    let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    let Some((text, size)) = disassembler.disassemble(bytes) else {
        return Err(Refusal {
            what: format!("the instruction word {word:#010x}, which LLVM cannot decode"),
            size: 4,
        });
    };
    let compiled = Assembly::parse(disassembler.arch(), &text, word).and_then(|assembly| {
        let (registers, unit) = (assembly.registers(), assembly.unit());
        Ok(Instruction {
            execute: isa::compile(assembly)?,
            registers,
            unit,
            size,
        })
    });
    compiled.map_err(|problem| Refusal {
        what: format!("{problem} `{text}`"),
        size,
    })
}

/// Describes each instruction in `code` that would stop a run, without running anything.
pub fn unsupported_instructions(arch: Arch, mut code: &[u8]) -> Result<Vec<String>, LoadError> {
    let disassembler = Disassembler::for_arch(arch).map_err(LoadError::NoDisassembler)?;
    let mut found = Vec::new();
    while code.len() >= 4 {
        let size = decode(disassembler, code).map_or_else(
            |refusal| {
                found.push(refusal.what);
                refusal.size
            },
            |instruction| instruction.size,
        );
        code = code.get(size.into()..).unwrap_or_default();
    }
    Ok(found)
}

/// An instruction that the machine cannot execute.
struct Refusal {
    what: String,
    size: u8,
}

impl Refusal {
    /// An instruction that stops the run when a wave reaches it.
    fn into_instruction(self) -> Instruction {
        let Self { what, size } = self;
        Instruction {
            execute: Box::new(move |_, _| Err(Cause::Unsupported { what: what.clone() }.into())),
            registers: RegisterCounts::default(),
            unit: Unit::Scalar,
            size,
        }
    }
}
