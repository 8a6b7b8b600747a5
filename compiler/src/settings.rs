//! Which passes to run, as `hipsan cc` and `hipsan instrument` say it.

use std::env;

use crate::ir::Module;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Passes: u32 {
        const TRAP = 1;
        const GLOBALS = 1 << 1;
        const LDS = 1 << 2;
        const STACK = 1 << 3;
        const BOUNDS = 1 << 4;
        /// Not a pass of its own: makes `LDS` lower to the heap.
        const HEAP = 1 << 5;
    }
}

impl Passes {
    /// Names separated by `,` or `;`.
    pub(crate) fn parse(list: &str) -> Result<Self, String> {
        let parse = |name: &str| {
            Self::from_name(&name.to_uppercase()).ok_or_else(|| {
                format!(
                    "there is no pass `{name}`; choose from trap, globals, lds, stack and bounds"
                )
            })
        };
        list.split([',', ';'])
            .filter(|name| !name.is_empty())
            .map(parse)
            .collect()
    }

    pub(crate) fn from_env() -> Result<Self, String> {
        let mut passes =
            env::var("HIPSAN_PASSES").map_or(Ok(Self::all()), |list| Self::parse(&list))?;
        passes.set(
            Self::HEAP,
            env::var("HIPSAN_LDS").is_ok_and(|place| place == "heap"),
        );
        Ok(passes)
    }

    /// The union of all that was noted under `name`.
    pub(crate) fn noted(module: Module, name: &str) -> Option<Self> {
        let bits = module
            .notes(name)
            .into_iter()
            .filter_map(|note| note.as_integer());
        bits.map(|bits| Self::from_bits_truncate(bits as u32))
            .reduce(Self::union)
    }

    pub(crate) fn note(self, module: Module, name: &str) {
        module.add_note(name, module.i32(self.bits()).as_metadata());
    }

    pub(crate) fn lower_lds(self) -> bool {
        self.contains(Self::LDS | Self::HEAP)
    }
}

/// The switch serves the test that the side table changes no code.
pub(crate) fn wants_side_table() -> bool {
    env::var_os("HIPSAN_NO_SIDE_TABLE").is_none()
}

/// `hipsan cc` adds `-g` for its own sake, and then says so.
pub(crate) fn wants_debug_records() -> bool {
    env::var_os("HIPSAN_NO_DEBUG_RECORDS").is_none()
}

/// Whether this is a `-fgpu-rdc` compilation, whose module is only whole once it is linked.
pub(crate) fn device_code_is_linked_later() -> bool {
    env::var_os("HIPSAN_RDC").is_some()
}
