//! A kernel, and one launch of it.

use std::sync::Arc;

use hipsan_host::LaunchShape;

use crate::stack::Stack;

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) symbol: Arc<str>,
    /// The number of its module, if it was built with checks.
    pub(crate) module: Option<u32>,
}

pub(crate) struct Launch {
    pub(crate) kernel: Kernel,
    pub(crate) shape: LaunchShape,
    pub(crate) stack: Stack,
}
