//! What the final passes share while they work on one module.

use crate::analysis::coverage::Coverage;
use crate::info::Info;
use crate::ir::{Module, Value};
use crate::settings::Passes;
use crate::target::Target;

pub(crate) struct Context {
    pub(crate) module: Module,
    pub(crate) target: Target,
    pub(crate) passes: Passes,
    /// The module is a whole code object, and device-lib will be linked into it.
    pub(crate) is_whole: bool,
    /// Code may grow to make the checks faster.
    pub(crate) optimising: bool,
    pub(crate) coverage: Coverage,
    pub(crate) info: Info,
}

impl Context {
    pub(crate) fn new(module: Module, passes: Passes, coverage: Coverage, info: Info) -> Self {
        Self {
            module,
            target: Target::of(module),
            passes,
            is_whole: false,
            optimising: false,
            coverage,
            info,
        }
    }

    pub(crate) fn covered_functions(&self) -> Vec<Value> {
        self.coverage.functions(self.module)
    }
}
