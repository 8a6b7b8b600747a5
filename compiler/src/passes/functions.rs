//! The order of the changes that are made function by function: frame records, checks, and the
//! sites of traps and heap calls.

use std::collections::{HashMap, HashSet};

use super::bounds::{self, Plan};
use super::constants::ConstantWrites;
use super::frames::{self, FrameRecord, Threading};
use super::{heap, members, trap, undefined, witness};
use crate::analysis::bias::Bias;
use crate::analysis::call_graph::Kernel;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::Value;
use crate::settings::Passes;
use crate::target::Target;

pub(crate) fn instrument(context: &mut Context) {
    let needs_call_stacks = context.target != Target::Other
        && (context.passes.contains(Passes::BOUNDS)
            || context.is_whole && context.passes.contains(Passes::TRAP));
    let bias = Bias::of(context.module);
    if bias.is_anywhere && context.passes.contains(Passes::BOUNDS) {
        context.info.note_biased_pointers();
    }
    let threading = if needs_call_stacks {
        Threading::apply(context)
    } else {
        Threading::default()
    };
    let mut functions = context.covered_functions();
    functions.retain(|&function| !threading.is_thunk(function));

    let dropped_code: HashMap<Value, Vec<Value>> = functions
        .iter()
        .map(|&function| (function, trap::find_dropped_code(function)))
        .collect();
    let kernels = Kernel::all_in(context.module);
    let beside_free: HashSet<Value> = kernels
        .iter()
        .filter(|kernel| kernel.reached.iter().copied().any(heap::is_free))
        .flat_map(|kernel| kernel.reached.iter().copied())
        .collect();
    let mut prepare = |function| {
        let beside_free = beside_free.contains(&function);
        members::thin_out(function, context.optimising);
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
    let constant_writes = ConstantWrites::find(context.module, &context.coverage);
    let mut shared = frames::shared_variables_to_list(context, &kernels, &plans);

    for function in functions {
        let plan = &plans[&function];
        let shared = shared.remove(&function).unwrap_or_default();
        let record = FrameRecord::open(context, function, plan, &shared, &threading, &bias);
        bounds::insert_checks(
            context,
            plan,
            &threading.roots,
            record.frame(),
            record.body(),
        );
        let frame = record.frame().for_callers;
        constant_writes.report(context, function, frame);
        witness::report(context, function, frame);
        let member_forks = members::test(context, function, frame);
        bounds::finish_forks(context.target, plan, &member_forks);
        undefined::give_sites(context, function, frame);
        trap::give_sites(context, function, frame);
        if context.optimising && context.passes.contains(Passes::TRAP) {
            trap::end_dropped_code(context, &dropped_code[&function], frame);
        }
        heap::give_sites(context, function, record.frame().for_objects);
        record.close(context, &threading);
    }
    bounds::directory::look_up(context);
    Probe::remove_all(context.module);
    threading.finish();
}
