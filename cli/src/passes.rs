//! The names of the plugin's passes and modes, as users write them.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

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
