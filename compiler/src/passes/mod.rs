//! The changes that are made to the IR, and the order of those that work function by function.

mod bounds;
pub(crate) mod dangling;
mod frames;
pub(crate) mod gc_roots;
pub(crate) mod globals;
pub(crate) mod heap;
pub(crate) mod lds_heap;
pub(crate) mod marks;
pub(crate) mod pointer_slots;
pub(crate) mod preserve;
pub(crate) mod ptx_registers;
pub(crate) mod trap;
pub(crate) mod witness;

use std::collections::{HashMap, HashSet};

use crate::analysis::call_graph::CallGraph;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::Value;
use crate::settings::Passes;
use crate::target::Target;
use bounds::Plan;
use frames::{FrameRecord, Threading};

/// Puts in the checks, the frame records, and the sites of traps and heap calls.
pub(crate) fn instrument_functions(context: &mut Context) {
    let needs_call_stacks = context.target != Target::Other
        && (context.passes.contains(Passes::BOUNDS)
            || context.is_whole && context.passes.contains(Passes::TRAP));
    let threading = if needs_call_stacks {
        Threading::apply(context)
    } else {
        Threading::default()
    };
    let mut functions = context.module.definitions();
    functions
        .retain(|&function| context.coverage.includes(function) && !threading.is_thunk(function));

    let kernels: Vec<_> = CallGraph::of(context.module).kernels().collect();
    let beside_free: HashSet<Value> = kernels
        .iter()
        .filter(|(_, reached)| reached.iter().copied().any(heap::is_free))
        .flat_map(|(_, reached)| reached.iter().copied())
        .collect();
    let mut prepare = |function| {
        let beside_free = beside_free.contains(&function);
        let plan = Plan::new(context, function, beside_free);
        witness::drop_redundant(function, &plan);
        if context.optimising {
            bounds::versions::add(context, function, plan, beside_free)
        } else {
            plan
        }
    };
    let plans: HashMap<Value, Plan> = functions
        .iter()
        .map(|&function| (function, prepare(function)))
        .collect();
    let mut shared = frames::shared_variables_to_list(context, &kernels, &plans);

    for function in functions {
        let plan = &plans[&function];
        let shared = shared.remove(&function).unwrap_or_default();
        let record = FrameRecord::open(context, function, plan, &shared, &threading);
        let frame = record.pointer();
        bounds::insert_checks(context, plan, frame, record.body());
        witness::report(context, function, frame);
        trap::give_sites(context, function, frame);
        heap::give_sites(context, function, frame);
        record.close(context, &threading);
    }
    Probe::remove_all(context.module);
    threading.erase_unused_thunks();
}
