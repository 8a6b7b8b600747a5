//! Counts launches by how they are checked, or as left out by `--kernel` and `--skip-kernel`.

use std::collections::{BTreeSet, HashMap};

use crate::{Launches, Options, demangle};

/// What checks a kernel's accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checking {
    /// `hipsan cc` has built it, and all that it can call.
    Instrumented,
    /// The emulator.
    Binary,
    /// The emulator, and it is of a ROCm library, which `--require-checked` accepts.
    BinaryOfRocm,
    None,
}

#[derive(Default)]
pub(super) struct LaunchCounts {
    pub(super) selected: Launches,
    pub(super) skipped: u64,
    pub(super) empty: u64,
    pub(super) unchecked_kernels: BTreeSet<String>,
    /// By symbol, so that a kernel is demangled and matched once.
    kernels: HashMap<String, Kernel>,
}

struct Kernel {
    is_selected: bool,
    has_run_unchecked: bool,
}

impl LaunchCounts {
    /// Says whether the options select the kernel.
    pub(super) fn add(&mut self, symbol: &str, checking: Checking, options: &Options) -> bool {
        let kernel = match self.kernels.get_mut(symbol) {
            Some(kernel) => kernel,
            None => self.kernels.entry(symbol.to_owned()).or_insert(Kernel {
                is_selected: options.selects(&demangle(symbol)),
                has_run_unchecked: false,
            }),
        };
        match checking {
            _ if !kernel.is_selected => self.skipped += 1,
            Checking::Instrumented => self.selected.checked += 1,
            Checking::Binary | Checking::BinaryOfRocm => self.selected.binary += 1,
            Checking::None => {
                self.selected.unchecked += 1;
                if !std::mem::replace(&mut kernel.has_run_unchecked, true) {
                    self.unchecked_kernels.insert(demangle(symbol));
                }
            }
        }
        kernel.is_selected
    }
}
