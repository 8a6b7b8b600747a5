//! A kernel, and one launch of it.

use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::answers::Questions;
use hipsan_host::{Checking, LaunchShape};

use crate::stack::Stack;

/// Frame records and red zones make frames larger, and a recursion that fits without checks must
/// fit with them.
pub(crate) const STACK_GROWTH: u32 = 4;

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) symbol: Arc<str>,
    /// The number of its module, if it was built with checks.
    pub(crate) module: Option<u32>,
    pub(crate) checking: Checking,
    /// Where each lies among a launch's arguments. Known only if there is a module.
    pub(crate) parameters: Arc<[Range<u32>]>,
    pub(crate) questions: Arc<Questions>,
}

impl Kernel {
    pub(crate) fn argument_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.end as usize)
    }
}

pub(crate) struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) shape: LaunchShape,
    pub(crate) stack: Stack,
    /// As the kernel's parameters lay them out.
    pub(crate) arguments: Box<[u8]>,
}
