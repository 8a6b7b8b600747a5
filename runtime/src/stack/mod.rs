//! Captures the calling thread's stack, quickly enough to do so at every launch.

mod native;
pub(crate) mod python;
pub(crate) mod regions;

use std::sync::Arc;

use hipsan_host::symbolize::PythonStack;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Stack {
    /// Return addresses, innermost first.
    pub(crate) addresses: Arc<[u64]>,
    /// All lines of a Python program have much the same return addresses.
    pub(crate) python: Option<Arc<PythonStack>>,
    pub(crate) region: Option<Arc<str>>,
    /// That of the innermost call, for where the optimiser has lost it. OpenMP's calls say theirs.
    pub(crate) line: Option<u32>,
}

pub(crate) fn capture_stack() -> Stack {
    Stack {
        addresses: native::capture(),
        python: python::capture(),
        region: regions::innermost(),
        line: None,
    }
}
