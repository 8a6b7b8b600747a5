//! The executable segments, each with the blocks that waves have reached so far.

use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::block::Block;
use crate::decode::Disassembler;
use crate::execute::Style;
use crate::side_table::SideTable;

const WORDS_OF_PAGE: usize = 512;

/// The block that starts at each word. Pages are made as waves reach them, since a library has
/// megabytes of code that never runs.
type Blocks = [OnceLock<Box<Block>>; WORDS_OF_PAGE];

pub(crate) struct Code {
    disassembler: &'static Disassembler,
    start: u64,
    words: Box<[[u8; 4]]>,
    pages: Box<[[OnceLock<Box<Blocks>>; Style::COUNT]]>,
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
            pages: words
                .chunks(WORDS_OF_PAGE)
                .map(|_| Default::default())
                .collect(),
            side_table,
        }
    }

    pub(super) fn contains(&self, pc: u64) -> bool {
        index_of(self.start, pc) < self.words.len()
    }

    /// The page around `pc`, if that is in this segment.
    pub(super) fn page_at(&self, pc: u64, style: Style) -> Option<Page<'_>> {
        let number =
            Some(index_of(self.start, pc)).filter(|&it| it < self.words.len())? / WORDS_OF_PAGE;
        let blank = || Box::new([const { OnceLock::new() }; _]);
        Some(Page {
            code: self,
            start: self.start + (4 * WORDS_OF_PAGE * number) as u64,
            style,
            blocks: self.pages[number][style as usize].get_or_init(blank),
        })
    }

    #[cold]
    fn compile_once<'a>(
        &self,
        slot: &'a OnceLock<Box<Block>>,
        pc: u64,
        style: Style,
    ) -> Option<&'a Block> {
        let words = self
            .words
            .get(index_of(self.start, pc)..)
            .filter(|it| !it.is_empty())?;
        let compile = || Block::compile(self.disassembler, &self.side_table, pc, words, style);
        Some(slot.get_or_init(|| Box::new(compile())))
    }

    /// The assembly text of an instruction in this segment.
    pub(super) fn text_at(&self, pc: u64) -> String {
        let bytes = self.words[index_of(self.start, pc)..].as_flattened();
        self.disassembler.disassemble(bytes).unwrap_or_default().0
    }
}

#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    pub(super) code: &'a Code,
    start: u64,
    pub(super) style: Style,
    blocks: &'a Blocks,
}

impl<'a> Page<'a> {
    /// `None` if `pc` is elsewhere.
    #[inline(always)]
    pub(super) fn block_at(&self, pc: u64) -> Option<&'a Block> {
        let slot = self.blocks.get(index_of(self.start, pc))?;
        match slot.get() {
            Some(block) => Some(block),
            None => self.code.compile_once(slot, pc, self.style),
        }
    }
}

/// Out of range for a `pc` that is outside the segment or misaligned.
#[inline(always)]
fn index_of(start: u64, pc: u64) -> usize {
    pc.wrapping_sub(start).rotate_right(2) as usize
}

/// All loaded code.
#[derive(Default)]
pub(crate) struct CodeMap {
    segments: RwLock<Vec<Arc<Code>>>,
    /// See [`Machine::into_reference`](crate::Machine::into_reference).
    pub(crate) is_reference: bool,
}

impl CodeMap {
    pub(crate) fn add(&self, segments: Vec<Code>) {
        let mut all = self
            .segments
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        all.extend(segments.into_iter().map(Arc::new));
    }

    pub(crate) fn remove(&self, range: &Range<u64>) {
        let mut all = self
            .segments
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        all.retain(|code| !range.contains(&code.start));
    }

    /// See [`SideTable::tells_what_is_unchecked`].
    pub(crate) fn tells_what_is_unchecked(&self, pc: u64) -> bool {
        self.at(pc)
            .is_some_and(|code| code.side_table.tells_what_is_unchecked())
    }

    pub(super) fn at(&self, pc: u64) -> Option<Arc<Code>> {
        let all = self.segments.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|code| code.contains(pc)).cloned()
    }
}
