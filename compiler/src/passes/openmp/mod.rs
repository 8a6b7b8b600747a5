//! What OpenMP's device code needs beyond HIP's.
//!
//! A `target` region becomes a kernel that calls into LLVM's device runtime, which calls the region's
//! outlined parts back. Only the link brings them together, and its optimiser then removes most of the
//! runtime. So the checks go in after that, where they cost what they cost in a HIP kernel.

pub(crate) mod globalized;

use hipsan_abi::side_table::OPENMP_FILE;

use crate::analysis::call_graph::by_using_function;
use crate::analysis::coverage;
use crate::ir::{Builder, Module, Opcode, Ordering, Predicate, Value};
use crate::target::{flat_pointer, is_kernel};

pub(crate) fn is_offloaded(module: Module) -> bool {
    module.has_flag("openmp-device")
}

/// Call it before the optimiser has seen a source file's code.
pub(crate) fn prepare(module: Module) {
    if !is_offloaded(module) {
        return;
    }
    // With `-g`, which `hipsan cc` adds, clang declares a region's variables `restrict`. A load of one
    // then moves out of its `critical` section.
    let with_variables = module
        .definitions()
        .into_iter()
        .filter(|it| it.name().contains("_debug__"));
    with_variables.for_each(|it| it.remove_from_parameters("noalias"));
    globalized::sort_out(module);
}

/// Call it at the start of the link. The runtime's functions pass frame records on as the program's do,
/// and its own accesses and variables are left alone.
pub(crate) fn adopt_runtime(module: Module) {
    // clang says so of every parallel region, though nested ones recurse through the runtime. The
    // kernel would get too little stack. The optimiser works it out again where it holds.
    let called = module
        .definitions()
        .into_iter()
        .filter(|&it| !is_kernel(it));
    called.for_each(|it| it.remove_attribute("norecurse"));
    // It is built once for all GPUs.
    let mut runtime = module.definitions();
    runtime.retain(|function| !function.has_attribute("target-cpu"));
    let variables = by_using_function(&module.variables());
    for function in runtime {
        coverage::adopt_unchecked(function);
        for instruction in function.instructions() {
            release_at_barrier(instruction);
            wait_before_scheduling(instruction);
            match_call_of_work(instruction);
        }
        let own = variables.get(&function).into_iter().flatten();
        own.for_each(|variable| variable.set_no_address_flag());
    }
}

/// Call it when the link's optimiser has ended.
pub(crate) fn finish(module: Module) {
    globalized::move_to_heap(module);
    globalized::restore_names(module);
    module
        .definitions()
        .into_iter()
        .for_each(|it| it.place_in_file(OPENMP_FILE));
}

/// To start a dynamic schedule, each thread tests a pointer that the first thread then sets. A wave that
/// came late would miss the barrier that follows, and checks make some waves late.
fn wait_before_scheduling(branch: Value) {
    let is_tracker = |it: Value| {
        it.is(Opcode::LLVMLoad) && it.operand(0).without_casts().name().ends_with("ThreadDST")
    };
    let module = branch.function().module();
    if branch.is(Opcode::LLVMBr)
        && let [test, _, _] = branch.operands()[..]
        && test.predicate() == Some(Predicate::LLVMIntEQ)
        && is_tracker(test.operand(0))
        && let Some(barrier) = module.function("__kmpc_barrier")
    {
        let if_null = branch.block().successors()[0];
        Builder::before(if_null.first_after_phis())
            .call(barrier, &[flat_pointer(module).zero(), module.i32(0)]);
    }
}

/// The runtime's state machine calls a parallel region with a wider first argument than it takes. A
/// call of another type gets no frame record.
fn match_call_of_work(call: Value) {
    let module = call.function().module();
    let with_level_of = |bits| module.void().function(&[module.int(bits), module.int(32)]);
    if call.is_indirect_call() && call.called_type() == with_level_of(32) {
        let [level, thread, region] = [0, 1, 2].map(|index| call.operand(index));
        let builder = Builder::before(call);
        let arguments = [builder.resize(level, module.int(16)), thread];
        builder.call_as(with_level_of(16), region, &arguments);
        call.erase();
    }
}

/// The runtime builds the barrier among a team's workers from relaxed atomics, with no release before.
fn release_at_barrier(access: Value) {
    let is_counter = |it: Value| it.is_variable() && it.name().contains("namedBarrierTracker");
    let is_write = access.is(Opcode::LLVMStore) || access.is(Opcode::LLVMAtomicRMW);
    if is_write
        && access
            .operands()
            .into_iter()
            .map(Value::without_casts)
            .any(is_counter)
    {
        Builder::before(access).fence(Ordering::LLVMAtomicOrderingRelease, "workgroup");
    }
}

/// Whether this instruction is the runtime's, which guards its state in ways of its own.
pub(crate) fn is_of_runtime(instruction: Value) -> bool {
    let file = || instruction.debug_location()?.source_line().file;
    is_offloaded(instruction.function().module())
        && (coverage::has_no_sanitize(instruction)
            || file().is_some_and(|it| it.ends_with(OPENMP_FILE)))
}
