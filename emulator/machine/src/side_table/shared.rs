//! Where a kernel's LDS variables lie.

use std::ops::Range;

use hipsan_abi::checks::Subject;
use hipsan_abi::side_table;

pub(super) struct Variable {
    /// An address in its kernel.
    pub(super) listed_at: u64,
    object: u32,
    /// Empty for dynamic LDS.
    bytes: Range<u32>,
}

impl Variable {
    pub(super) fn parse(listed_at: u64, text: &str) -> Option<Self> {
        let text = text.strip_prefix(side_table::SHARED_VARIABLE)?;
        let mut numbers = text.split_whitespace().map(|word| word.parse().ok());
        let (object, size, start): (u32, u32, u32) =
            (numbers.next()??, numbers.next()??, numbers.next()??);
        Some(Self {
            listed_at,
            object,
            bytes: start..start.checked_add(size)?,
        })
    }
}

/// The LDS of one launch.
#[derive(PartialEq, Eq, Hash)]
pub struct SharedLayout {
    kernel_object: u64,
    size: u32,
    variables: Vec<(Range<u32>, u32)>,
}

impl SharedLayout {
    pub(super) fn new(listed: &[&Variable], kernel_object: u64, dynamic: Range<u32>) -> Self {
        let place = |variable: &&Variable| match variable.bytes.is_empty() {
            true => (dynamic.clone(), variable.object),
            false => (variable.bytes.clone(), variable.object),
        };
        Self {
            kernel_object,
            size: dynamic.end,
            variables: listed.iter().map(place).collect(),
        }
    }

    pub fn subject_at(&self, offset: u32) -> Subject {
        let mut variables = self.variables.iter();
        match variables.find(|(bytes, _)| bytes.contains(&offset)) {
            Some((bytes, object)) => Subject::SharedVariable {
                kernel_object: self.kernel_object,
                object: *object,
                size: bytes.end - bytes.start,
                offset: offset - bytes.start,
            },
            None => Subject::Shared {
                size: self.size,
                offset,
            },
        }
    }
}
