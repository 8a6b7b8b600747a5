//! What OpenMP's device code needs beyond HIP's.
//!
//! A `target` region becomes a kernel that calls into LLVM's device runtime, which calls the region's
//! outlined parts back. Only the link brings them together, and its optimiser then removes most of the
//! runtime. So the checks go in after that, where they cost what they cost in a HIP kernel.

pub(crate) mod globalized;

use crate::analysis::call_graph::by_using_function;
use crate::analysis::coverage;
use crate::ir::Module;

pub(crate) fn is_offloaded(module: Module) -> bool {
    module.has_flag("openmp-device")
}

/// Call it at the start of the link. The runtime's functions pass frame records on as the program's do,
/// and its own accesses and variables are left alone.
pub(crate) fn adopt_runtime(module: Module) {
    // It is built once for all GPUs.
    let mut runtime = module.definitions();
    runtime.retain(|function| !function.has_attribute("target-cpu"));
    let variables = by_using_function(&module.variables());
    for function in runtime {
        coverage::adopt_unchecked(function);
        let own = variables.get(&function).into_iter().flatten();
        own.for_each(|variable| variable.set_no_address_flag());
    }
}
