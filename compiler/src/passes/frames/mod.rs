//! Frame records, which give findings their call stacks and callees the bounds of their callers'
//! variables. A GPU has no thread-local storage, so each call passes the innermost record on.

mod record;
mod threading;

use std::collections::HashMap;

pub(super) use record::FrameRecord;
pub(super) use threading::Threading;

use crate::analysis::call_graph::{Kernel, VariablesByFunction, functions_using};
use crate::analysis::pointer::escapes;
use crate::context::Context;
use crate::ir::Value;
use crate::passes::bounds::Plan;
use crate::settings::Passes;
use crate::target::is_shared_variable;

/// For each kernel, the LDS variables that something in it may have to look up. They live as long
/// as the kernel does, so its record lists them, whichever function declares them.
pub(super) fn shared_variables_to_list(
    context: &Context,
    kernels: &[Kernel],
    plans: &HashMap<Value, Plan>,
) -> VariablesByFunction {
    if !context.passes.contains(Passes::LDS | Passes::BOUNDS) {
        return HashMap::new();
    }
    let mut by_function = VariablesByFunction::new();
    for variable in context
        .module
        .variables()
        .into_iter()
        .filter(|&v| is_shared_variable(v))
    {
        for function in functions_using(escapes(variable).collect()) {
            by_function.entry(function).or_default().push(variable);
        }
    }
    for (&function, plan) in plans {
        by_function
            .entry(function)
            .or_default()
            .extend(&plan.looked_up_shared);
    }
    let of_kernel = |kernel: &Kernel| (kernel.function, kernel.gather(&by_function));
    kernels.iter().map(of_kernel).collect()
}
