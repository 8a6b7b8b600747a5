//! What the final passes share while they work on one module.

use crate::analysis::coverage::Coverage;
use crate::info::Info;
use crate::ir::Module;
use crate::settings::Passes;
use crate::target::Target;

pub(crate) struct Context {
    pub(crate) module: Module,
    pub(crate) target: Target,
    pub(crate) passes: Passes,
    /// The module is a whole code object, and device-lib will be linked into it.
    pub(crate) is_whole: bool,
    pub(crate) coverage: Coverage,
    pub(crate) info: Info,
}
