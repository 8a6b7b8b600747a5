//! Counts launches, and remembers where the recent ones came from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hipsan_host::{LaunchShape, demangle};

use crate::process::Stack;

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

#[derive(Default)]
pub(crate) struct Launches {
    pub(crate) checked: u64,
    pub(crate) unchecked: u64,
    unchecked_kernels: BTreeSet<Arc<str>>,
    /// By what a record's `launch` field holds.
    latest: HashMap<u64, Launch>,
}

impl Launches {
    pub(crate) fn add(&mut self, token: u64, launch: Launch) {
        if launch.kernel.module.is_some() {
            self.checked += 1;
        } else {
            self.unchecked += 1;
            self.unchecked_kernels.insert(launch.kernel.symbol.clone());
        }
        self.latest.insert(token, launch);
    }

    pub(crate) fn get(&self, token: u64) -> Option<&Launch> {
        self.latest.get(&token)
    }

    pub(crate) fn unchecked_kernels(&self) -> Vec<String> {
        self.unchecked_kernels
            .iter()
            .map(|symbol| demangle(symbol))
            .collect()
    }
}
