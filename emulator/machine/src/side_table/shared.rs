//! Where a kernel's LDS variables lie.

use std::ops::Range;

use hipsan_abi::checks::Subject;
use hipsan_abi::side_table;

/// The blocks in which the back end gathers LDS variables: that of a module lies at 0, and that of
/// a kernel after it if it uses both.
const MODULE_BLOCK: &str = "llvm.amdgcn.module.lds";

pub(super) struct Variable {
    /// An address in its kernel.
    pub(super) listed_at: u64,
    object: u32,
    /// 0 for dynamic LDS.
    size: u32,
    alignment: u32,
    is_in_module_block: bool,
    /// From the start of its block.
    offset: u32,
}

impl Variable {
    pub(super) fn parse(listed_at: u64, text: &str) -> Option<Self> {
        let mut words = text
            .strip_prefix(side_table::SHARED_VARIABLE)?
            .split_whitespace();
        let mut number = || words.next()?.parse().ok();
        let (object, size, alignment): (u32, u32, u32) = (number()?, number()?, number()?);
        let place = words.next()?;
        let (block, offset) = place.split_once('+').unwrap_or((place, "0"));
        Some(Self {
            listed_at,
            object,
            size,
            alignment: alignment.max(1),
            is_in_module_block: block == MODULE_BLOCK,
            offset: offset.parse().ok()?,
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
        let in_kernel_block = || {
            let all = listed.iter();
            all.filter(|v| !v.is_in_module_block && v.size > 0)
        };
        let ends = in_kernel_block().map(|v| v.offset.saturating_add(v.size));
        let end = ends.max().unwrap_or(0);
        let alignment = in_kernel_block().map(|v| v.alignment).max().unwrap_or(1);
        let kernel_block = match listed.iter().any(|v| v.is_in_module_block) {
            true => dynamic.start.saturating_sub(end) / alignment * alignment,
            false => 0,
        };
        let place = |v: &&Variable| {
            let start = match v.is_in_module_block {
                true => v.offset,
                false => v.offset.saturating_add(kernel_block),
            };
            match v.size {
                0 => (dynamic.clone(), v.object),
                size => (start..start.saturating_add(size), v.object),
            }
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
