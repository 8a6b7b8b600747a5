//! The plugin's passes and modes: their names as users write them, and how clang is told of them.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// For whichever compilation optimises the device's code. Each must be a single argument.
pub(crate) const OPTIMIZER_FLAGS: &[&str] = &[
    // An access merged from two branches has no source line.
    "-mllvm=-simplifycfg-sink-common=false",
    "-mllvm=-simplifycfg-hoist-common=false",
    // Nor has one element of a vector. The plugin itself puts off the vectoriser for straight code.
    "-fno-vectorize",
    "-mllvm=-disable-loop-idiom-all",
    // It concludes from `array[i]` that `i` is in range, and deletes the program's own tests.
    "-mllvm=-enable-constraint-elimination=false",
    // A lambda that is left as a function reaches its captures through the stack, with a verdict for each.
    "-mllvm=-amdgpu-inline-max-bb=3000",
    // Otherwise this pass starts the function anew for each block that it changes, and checks add many.
    "-mllvm=-cgpp-huge-func=0",
    // For the same reason the register allocator gives up sooner on splitting a value's life into regions.
    "-mllvm=-grow-region-complexity-budget=1000",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Pass {
    Trap,
    Globals,
    Lds,
    Stack,
    Bounds,
}

impl Pass {
    pub(crate) const ALL: [Self; 5] = [
        Self::Trap,
        Self::Globals,
        Self::Lds,
        Self::Stack,
        Self::Bounds,
    ];
}

/// Where `__shared__` variables live in a checked kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum LdsMode {
    #[default]
    Native,
    Heap,
}

/// The names of `values`, as the plugin reads them.
pub(crate) fn join<T: ValueEnum>(values: &[T], separator: &str) -> String {
    let values = values.iter().filter_map(T::to_possible_value);
    let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
    names.join(separator)
}

/// Reads the value of a compiler flag, where clap does not do it for us.
pub(crate) fn parse<T: ValueEnum>(flag: &str, name: &str) -> Result<T> {
    T::from_str(name, false).map_err(|_| {
        let known = join(T::value_variants(), ", ");
        anyhow!("unknown value `{name}` for {flag}; choose from {known}")
    })
}

/// What the command line of `hipsan cc` has said of the device's code.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    /// Such as `-O2`.
    pub(crate) level: String,
    pub(crate) passes: Vec<Pass>,
    pub(crate) lds: LdsMode,
    pub(crate) has_full_debug_info: bool,
}

impl Settings {
    /// What the plugin reads from its environment.
    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("HIPSAN_PASSES", join(&self.passes, ",")),
            ("HIPSAN_LDS", join(&[self.lds], "")),
        ];
        if !self.has_full_debug_info {
            variables.push(("HIPSAN_NO_DEBUG_RECORDS", "1".into()));
        }
        variables
    }
}
