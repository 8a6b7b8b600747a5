//! A kernel, and one launch of it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::answers::Questions;
use hipsan_abi::info::Argument;
use hipsan_abi::table::ADDRESS_BITS;
use hipsan_host::{Checking, LaunchShape};

use crate::stack::Stack;

/// Frame records and red zones make frames larger, and a recursion that fits without checks must
/// fit with them.
pub(crate) const STACK_GROWTH: u32 = 4;
const POINTER_BYTES: u32 = 8;

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) symbol: Arc<str>,
    /// The number of its module, if it was built with checks.
    pub(crate) module: Option<u32>,
    pub(crate) checking: Checking,
    /// Where each lies among a launch's arguments. Known only if there is a module.
    pub(crate) parameters: Arc<[Range<u32>]>,
    pub(crate) arguments: Arc<[Argument]>,
    pub(crate) questions: Arc<Questions>,
    #[cfg(feature = "cuda")]
    pub(crate) hash: Arc<hipsan_abi::directory::Hash>,
    /// The offsets of the words that may be pointers, and that no question is about.
    pub(crate) unasked: Arc<[u32]>,
}

impl Kernel {
    pub(crate) fn unasked(parameters: &[Range<u32>], questions: &Questions) -> Arc<[u32]> {
        let asked = BTreeSet::from_iter(questions.pointers());
        let words = parameters.iter().flat_map(|bytes| {
            let starts = bytes.start.next_multiple_of(POINTER_BYTES)
                ..bytes.end.saturating_sub(POINTER_BYTES - 1);
            starts.step_by(POINTER_BYTES as usize)
        });
        words.filter(|offset| !asked.contains(offset)).collect()
    }

    /// The words among a launch's arguments that the kernel may look up. Those of 32 bits are
    /// taken for numbers.
    pub(crate) fn unanswered_pointers(&self, arguments: &[u8]) -> impl Iterator<Item = u64> {
        let words = self
            .unasked
            .iter()
            .filter_map(|&offset| word_at(arguments, offset));
        words.filter(|word| (1 << u32::BITS..1 << ADDRESS_BITS).contains(word))
    }

    /// Those, and the ones that the host answers for. One may come several times.
    pub(crate) fn pointers(&self, arguments: &[u8]) -> impl Iterator<Item = u64> {
        let asked = self
            .questions
            .pointers()
            .filter_map(|offset| word_at(arguments, offset));
        asked.chain(self.unanswered_pointers(arguments))
    }

    pub(crate) fn argument_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.end as usize)
    }
}

pub(crate) fn word_at(arguments: &[u8], offset: u32) -> Option<u64> {
    Some(u64::from_le_bytes(
        *arguments.get(offset as usize..)?.first_chunk()?,
    ))
}

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) shape: LaunchShape,
    pub(crate) stack: Stack,
    /// As the kernel's parameters lay them out.
    pub(crate) arguments: Box<[u8]>,
}
