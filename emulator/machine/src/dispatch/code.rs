//! The executable segments, each with the instructions that waves have reached so far.

use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use crate::checks::{Concern, Note};
use crate::decode::{Disassembler, Instruction, Unit};
use crate::execute::{Execute, compile};
use crate::side_table::SideTable;
use crate::target::RegisterCounts;

/// One instruction, ready to run on any wave.
pub(super) struct Compiled {
    pub(super) execute: Execute,
    pub(super) note: Box<Note>,
    /// The note's, where it takes no further load.
    pub(super) concern: Concern,
    pub(super) registers: RegisterCounts,
    pub(super) unit: Unit,
    /// In bytes.
    pub(super) size: u8,
    /// OpenMP's runtime counts on waves that keep in step after a barrier, as a GPU's do. In a dynamic
    /// schedule, all must read a pointer in LDS before the first has got round to changing it.
    pub(super) ends_turn: bool,
}

pub(crate) struct Code {
    disassembler: &'static Disassembler,
    start: u64,
    words: Box<[[u8; 4]]>,
    /// One for each word.
    instructions: Box<[OnceLock<Compiled>]>,
    pub(super) side_table: Arc<SideTable>,
}

impl Code {
    pub(super) fn new(
        disassembler: &'static Disassembler,
        start: u64,
        bytes: &[u8],
        side_table: Arc<SideTable>,
    ) -> Self {
        let words = bytes.as_chunks().0;
        Self {
            disassembler,
            start,
            words: words.into(),
            instructions: words.iter().map(|_| OnceLock::new()).collect(),
            side_table,
        }
    }

    pub(super) fn contains(&self, pc: u64) -> bool {
        index_of(self.start, pc) < self.instructions.len()
    }

    /// A function from an address in this segment to its instruction.
    #[inline(always)]
    pub(super) fn fetcher<'a>(&'a self) -> impl Fn(u64) -> Option<&'a Compiled> {
        // Copied, so that they stay in registers while instructions run.
        let (start, instructions) = (self.start, &*self.instructions);
        move |pc| {
            let index = index_of(start, pc);
            let slot = instructions.get(index)?;
            Some(slot.get().unwrap_or_else(|| self.compile_once(index)))
        }
    }

    #[cold]
    fn compile_once(&self, index: usize) -> &Compiled {
        self.instructions[index].get_or_init(|| {
            let Instruction {
                op,
                registers,
                unit,
                size,
            } = Instruction::decode(self.disassembler, &self.words[index..]);
            let execute = compile(&op);
            let ends_turn = self.side_table.is_of_openmp && op.may_load_pointer_from_lds();
            let note = Note::new(self.start + 4 * index as u64, op, &self.side_table);
            Compiled {
                execute,
                concern: note.concern,
                note: Box::new(note),
                registers,
                unit,
                size,
                ends_turn,
            }
        })
    }

    /// The assembly text of an instruction in this segment.
    pub(super) fn text_at(&self, pc: u64) -> String {
        let bytes = self.words[index_of(self.start, pc)..].as_flattened();
        self.disassembler.disassemble(bytes).unwrap_or_default().0
    }
}

/// Out of range for a `pc` that is outside the segment or misaligned.
#[inline(always)]
fn index_of(start: u64, pc: u64) -> usize {
    pc.wrapping_sub(start).rotate_right(2) as usize
}

/// All loaded code.
#[derive(Default)]
pub(crate) struct CodeMap(RwLock<Vec<Arc<Code>>>);

impl CodeMap {
    pub(crate) fn add(&self, segments: Vec<Code>) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.extend(segments.into_iter().map(Arc::new));
    }

    pub(crate) fn remove(&self, range: &Range<u64>) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.retain(|code| !range.contains(&code.start));
    }

    /// See [`SideTable::tells_what_is_unchecked`].
    pub(crate) fn tells_what_is_unchecked(&self, pc: u64) -> bool {
        self.at(pc)
            .is_some_and(|code| code.side_table.tells_what_is_unchecked())
    }

    pub(super) fn at(&self, pc: u64) -> Option<Arc<Code>> {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|code| code.contains(pc)).cloned()
    }
}
