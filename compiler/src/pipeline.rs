//! The order of the passes, and their places in LLVM's pipeline.
//!
//! Checks go in last, so that they neither hinder the optimiser nor pay for accesses that it
//! removes. What the optimiser would destroy is preserved first.

use crate::analysis::coverage::{self, Coverage};
use crate::context::Context;
use crate::ir::{Module, Value};
use crate::passes::constants::ConstantWrites;
use crate::passes::openmp::{self, globalized};
use crate::passes::{
    amdgcn, choices, dangling, debug_records, dynamic_stack, functions, gc_roots, globals, heap,
    intrinsics, lane_masks, lds_heap, members, nvptx, pointer_slots, preserve, side_table, trap,
    undefined, wholes, witness,
};
use crate::settings::{Passes, device_code_is_linked_later};
use crate::target::Target;
use crate::{link, state};

/// Notes the passes that were begun, until they are finished.
const BEGUN: &str = "hipsan.begun";
/// Notes the passes that are finished, so that running them again changes nothing.
const FINISHED: &str = "hipsan.finished";

pub(crate) fn at_start(module: Module, optimising: bool) -> Result<bool, String> {
    let target = Target::of(module);
    let seen_before = [BEGUN, FINISHED]
        .iter()
        .any(|note| Passes::noted(module, note).is_some());
    if target == Target::Other || seen_before {
        return Ok(false);
    }
    let passes = Passes::from_env()?;
    target.accepts(module, passes)?;
    passes.note(module, BEGUN);
    heap::declare_allocator(module, target);
    let exemptions = coverage::apply_annotations(module);
    coverage::note_for_inlining(module);
    openmp::prepare(module);
    preserve::run(module);
    let coverage = Coverage::of_checked_sources(module);
    undefined::replace_handlers(module, target, &coverage, &exemptions);
    if passes.contains(Passes::TRAP) {
        trap::announce(module, target, &coverage);
    }
    if passes.contains(Passes::BOUNDS) {
        members::add_notes(module, &coverage);
    }
    if target == Target::Amdgcn && passes.contains(Passes::BOUNDS) {
        lane_masks::test(module, &coverage);
    }
    if optimising && target == Target::Amdgcn {
        // Debug information names the variables that are inlined, and the optimiser's names cost time.
        module.stop_naming_values();
    }
    if optimising {
        for function in coverage.functions(module) {
            debug_records::drop_for_scalars(function);
            pointer_slots::promote_in(function);
            if passes.contains(Passes::STACK) {
                dangling::keep_frame_that_is_handed_out(function);
            }
            keep_errors_visible(function, passes, &coverage);
        }
        if passes.contains(Passes::BOUNDS) {
            ConstantWrites::find(module, &coverage).preserve();
        }
    } else if target == Target::Amdgcn {
        amdgcn::drop_code_for_other_gpus(module);
    }
    Ok(true)
}

pub(crate) fn awaits_checks(module: Module) -> bool {
    Passes::noted(module, BEGUN).is_some()
}

pub(crate) fn after_inlining(function: Value) -> Result<bool, String> {
    let module = function.module();
    let Some(passes) = Passes::noted(module, BEGUN) else {
        return Ok(false);
    };
    let coverage = Coverage::of_checked_sources(module);
    Ok(coverage.includes(function) && keep_errors_visible(function, passes, &coverage))
}

/// Unrolling makes most notes and witnesses idle. Until they go, they keep the optimiser from doing
/// what it does in a plain build.
pub(crate) fn after_simplification(function: Value) -> bool {
    awaits_checks(function.module()) && {
        let calls = function.call_instructions();
        let is_idle = |&call: &Value| witness::is_idle(call) || members::is_idle(call);
        let idle = Vec::from_iter(calls.into_iter().filter(is_idle));
        for call in &idle {
            call.erase();
        }
        !idle.is_empty()
    }
}

/// Says whether it may have changed the function.
fn keep_errors_visible(function: Value, passes: Passes, coverage: &Coverage) -> bool {
    let kept = passes.contains(Passes::STACK) && dangling::keep_late_accesses(function);
    witness::insert(function, Target::of(function.module()), passes, coverage) || kept
}

/// The last hook before LLVM decides which hidden arguments a kernel gets.
pub(crate) fn after_loop_optimisation(function: Value) -> bool {
    if awaits_checks(function.module()) {
        preserve::allow_speculation(function);
    }
    false
}

pub(crate) fn at_link_start(module: Module, optimising: bool) -> Result<bool, String> {
    if !awaits_link_time_optimisation(module) {
        return at_end(module, optimising, true);
    }
    openmp::adopt_runtime(module);
    globalized::pin_allocator(module);
    module
        .definitions()
        .into_iter()
        .for_each(preserve::forbid_speculation);
    Ok(true)
}

/// Whether the checks go in after the link's optimiser. LDS must then be laid out later still.
pub(crate) fn awaits_link_time_optimisation(module: Module) -> bool {
    openmp::is_offloaded(module) && awaits_checks(module)
}

pub(crate) fn at_link_end(module: Module, optimising: bool) -> Result<bool, String> {
    if awaits_link_time_optimisation(module) {
        openmp::finish(module);
        return at_end(module, optimising, true);
    }
    Ok(before_back_end(module))
}

pub(crate) fn at_end(module: Module, optimising: bool, linking: bool) -> Result<bool, String> {
    let Some(passes) = Passes::noted(module, BEGUN) else {
        return Ok(false);
    };
    if device_code_is_linked_later() && !linking {
        return Ok(false);
    }
    module.erase_notes(BEGUN);
    if optimising {
        amdgcn::share_hidden_arguments(module);
    }
    // At link time, nothing has yet dropped the functions that no kernel calls.
    // And unrolling comes so late that LLVM leaves repeated loads to its back end.
    module.run_passes(match optimising {
        true => "globaldce,function(early-cse<memssa>)",
        false => "globaldce",
    });
    let target = Target::of(module);
    // In relocatable code, ptxas holds a function whose address is taken to no kernel's limit.
    let shares_registers = target == Target::Nvptx && !linking;
    if target == Target::Nvptx {
        nvptx::registers::limit(module, shares_registers);
    }
    let mut context = Context::new(
        module,
        passes,
        Coverage::of_checked_sources(module),
        state::earlier_info(module)?,
    );
    if optimising && passes.contains(Passes::BOUNDS) {
        (context.covered_functions().into_iter()).for_each(choices::simplify);
    }
    let classified = side_table::classify(&mut context);
    if optimising && passes.contains(Passes::BOUNDS) {
        for function in context.covered_functions() {
            wholes::join_parts(function, &context.coverage);
        }
    }
    finish(Context {
        is_whole: true,
        optimising,
        ..context
    });
    classified.tag_instructions();
    preserve::undo(module);
    coverage::remove_notes(module);
    let entry_points = link::device_lib(module, target)?;
    if shares_registers && !entry_points.is_empty() {
        nvptx::registers::share_registers(module, &entry_points);
    }
    let entry_points = Vec::from_iter(entry_points.into_iter().map(Value::name));
    // SROA comes last: a local that only a dead check refers to can then go into registers.
    module.run_passes(if optimising {
        "globaldce,function(early-cse,simplifycfg,adce,sroa)"
    } else {
        "globaldce"
    });
    if target == Target::Amdgcn {
        amdgcn::shape_calls(module, &entry_points);
        if optimising {
            amdgcn::spare_registers(module);
        }
        amdgcn::drop_unused_heap(module);
    }
    if target == Target::Nvptx {
        nvptx::expand_long_moves(module);
        if optimising {
            nvptx::spare_registers(module);
        }
        // With any more, ptxas refuses to optimise.
        module.keep_only_line_directives();
    }
    classified.list_shared_variables();
    debug_records::drop_for_registers(module);
    before_back_end(module);
    Ok(true)
}

/// With `-fgpu-rdc` this runs again, after the optimiser has.
fn before_back_end(module: Module) -> bool {
    Target::of(module) == Target::Amdgcn && amdgcn::ready_traps(module)
}

/// Both stages at once, with no optimiser between them and no device-lib after them.
pub(crate) fn alone(module: Module, list: &str) -> Result<bool, String> {
    let target = Target::of(module);
    let wanted = Passes::parse(list)?;
    target.accepts(module, wanted)?;
    let passes = wanted - Passes::noted(module, FINISHED).unwrap_or(Passes::empty());
    if passes.is_empty() {
        return Ok(false);
    }
    if passes.contains(Passes::BOUNDS) {
        heap::declare_allocator(module, target);
    }
    coverage::apply_annotations(module);
    let coverage = Coverage::of_all_functions(module);
    if passes.contains(Passes::TRAP) {
        trap::announce(module, target, &coverage);
    }
    finish(Context::new(
        module,
        passes,
        coverage,
        state::earlier_info(module)?,
    ));
    Ok(true)
}

fn finish(mut context: Context) {
    let Context {
        module,
        target,
        passes,
        ..
    } = context;
    if passes.intersects(Passes::BOUNDS | Passes::STACK) {
        // Each lane of a masked access has its own address and its own condition.
        if module
            .functions()
            .iter()
            .any(|function| function.name().starts_with("llvm.masked."))
        {
            module.run_passes("function(scalarize-masked-mem-intrin)");
        }
        context
            .covered_functions()
            .into_iter()
            .for_each(pointer_slots::promote_in);
    }
    if target == Target::Amdgcn && passes.contains(Passes::BOUNDS) {
        intrinsics::add_proxies(&context);
    }
    functions::instrument(&mut context);
    if passes.contains(Passes::STACK) {
        gc_roots::initialise(&context);
    }
    if passes.lower_lds() {
        lds_heap::lower(&mut context);
    }
    if passes.contains(Passes::GLOBALS) {
        globals::run(&mut context);
    }
    if target == Target::Amdgcn {
        if context.is_whole {
            dynamic_stack::correct(&context);
        }
        amdgcn::restore_inputs(module);
    }
    state::define(context);
    passes.note(module, FINISHED);
}
