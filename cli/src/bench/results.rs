//! What `bench` measures. The serialized form is the file that `--json` writes.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(super) const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub(super) struct Results {
    pub(super) schema: u32,
    pub(super) arch: String,
    pub(super) device: Device,
    /// The plain one is first.
    pub(super) builds: Vec<Build>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum Device {
    /// Gives times
    Gpu,
    /// Gives counts of instructions
    Emulator,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Variant {
    Plain,
    Checked,
    Asan,
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub(super) struct Build {
    pub(super) variant: Variant,
    /// Processor time.
    pub(super) device_compile_ms: f64,
    /// The program's functions that were not inlined into a kernel.
    pub(super) function_text_bytes: u64,
    /// The sanitizer's own functions.
    pub(super) library_text_bytes: u64,
    /// Why the build did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failure: Option<String>,
    pub(super) kernels: Vec<Kernel>,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    pub(super) name: String,
    pub(super) symbol: String,
    /// Absent if its code was not built here, as with hiprtc's or a library's.
    #[serde(flatten)]
    pub(super) needs: Option<Needs>,
    /// Absent if it was never launched.
    #[serde(flatten)]
    pub(super) execution: Option<Execution>,
}

/// What the code object states.
#[derive(Serialize)]
pub(super) struct Needs {
    pub(super) vgprs: u32,
    pub(super) sgprs: u32,
    pub(super) spilled_vgprs: u32,
    /// They go to lanes of a VGPR, not to memory.
    pub(super) spilled_sgprs: u32,
    /// For each thread.
    pub(super) scratch_bytes: u32,
    /// HIP then gives each thread at least `hipLimitStackSize` bytes of scratch.
    pub(super) has_dynamic_stack: bool,
    /// The waves that a SIMD has registers for.
    pub(super) occupancy: u32,
    /// The most threads that a block may have.
    pub(super) max_threads: u32,
    pub(super) text_bytes: u64,
    /// Those inside a struct are not counted.
    pub(super) pointer_arguments: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Execution {
    Timed {
        /// In one run.
        launches: usize,
        /// Of one launch.
        median_ms: f64,
        /// Of all launches in the median run.
        total_ms: f64,
    },
    Counted(Counts),
}

/// Totals over all launches. An instruction counts once for each wave that executes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) launches: u64,
    pub(super) waves: u64,
    pub(super) instructions: u64,
    pub(super) vector_memory: u64,
}
