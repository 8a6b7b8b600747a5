//! Counts launches as checked, unchecked, or left out by `--kernel` and `--skip-kernel`.

use std::collections::{BTreeSet, HashMap};

use crate::{Launches, Options, demangle};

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
    pub(super) fn add(&mut self, symbol: &str, is_checked: bool, options: &Options) {
        let kernel = match self.kernels.get_mut(symbol) {
            Some(kernel) => kernel,
            None => self.kernels.entry(symbol.to_owned()).or_insert(Kernel {
                is_selected: options.selects(&demangle(symbol)),
                has_run_unchecked: false,
            }),
        };
        if !kernel.is_selected {
            self.skipped += 1;
        } else if is_checked {
            self.selected.checked += 1;
        } else {
            self.selected.unchecked += 1;
            if !std::mem::replace(&mut kernel.has_run_unchecked, true) {
                self.unchecked_kernels.insert(demangle(symbol));
            }
        }
    }
}
