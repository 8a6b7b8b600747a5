//! Makes the calls to device-lib cheap in registers and in code, once it is linked in.
//!
//! The thread's number becomes an ordinary argument: the calling convention would put it in `v31`,
//! and so have every kernel reserve 32 registers. All lanes of a call name the same row of the table of
//! accesses. It cannot be passed `inreg`: before gfx942, LLVM 22's caller and callee disagree on where.

use std::collections::HashMap;

use hipsan_abi::symbols;

use super::THREAD_INPUTS;
use crate::ir::{Builder, Module, Predicate, Value};

/// `i32 ()`, which device-lib calls: the thread's three coordinates, in ten bits each.
const THREAD: &str = "__hipsan_thread";
const COORDINATE_BITS: u32 = 10;

/// The arguments of each verdict that name a row.
const ROWS: [(&str, &[usize]); 2] = [
    (symbols::CHECK_POINTER, &[2]),
    (symbols::CHECK_OBJECT, &[0, 5]),
];

pub(crate) fn shape_calls(module: Module, entry_points: &[String]) {
    let mut threads = HashMap::new();
    for function in entry_points.iter().filter_map(|name| module.function(name)) {
        let function = pass_thread(function, &mut threads);
        let rows = ROWS
            .iter()
            .find(|(name, _)| function.name().starts_with(name));
        for &index in rows.map_or(&[][..], |(_, indices)| indices) {
            for call in function.call_sites() {
                if !call.operand(index).is_constant() {
                    call_once_for_each_value(call, call.operand(index));
                }
            }
        }
    }
}

/// Returns the function that takes this one's place. `threads` has the number in each caller.
fn pass_thread(function: Value, threads: &mut HashMap<Value, Value>) -> Value {
    let module = function.module();
    let mut questions = function.call_instructions();
    questions.retain(|instruction| instruction.calls(THREAD));
    let calls = function.call_sites();
    let is_plain =
        |call: &Value| call.called_type() == function.value_type() && !call.is_must_tail();
    if !questions.is_empty() && (function.has_address_taken() || !calls.iter().all(is_plain)) {
        for question in questions {
            let builder = Builder::before(question);
            question.replace_with(thread(&builder));
        }
        return function;
    }
    for input in THREAD_INPUTS {
        function.add_attribute(input);
    }
    if questions.is_empty() {
        return function;
    }
    let wider = function.move_body_to_wider_function(&[module.int(32)]);
    for call in calls {
        let caller = call.function();
        let at_start = || {
            // Out of cold blocks, the back end would hoist addresses and constants into registers.
            caller.set_entry_count(1 << 20);
            thread(&Builder::before(caller.gather_static_allocas()))
        };
        call.widen_call(wider, &[*threads.entry(caller).or_insert_with(at_start)]);
    }
    let passed = wider.parameters()[function.parameters().len()];
    questions.into_iter().for_each(|it| it.replace_with(passed));
    let name = function.name();
    function.erase_function();
    wider.set_name(&name);
    wider
}

fn thread(builder: &Builder) -> Value {
    let module = builder.module;
    let coordinate = |axis| builder.intrinsic(&format!("llvm.amdgcn.workitem.id.{axis}"), &[], &[]);
    let shifted = |axis, bits| builder.shift_left(coordinate(axis), module.i32(bits));
    let plane = builder.or(coordinate("x"), shifted("y", COORDINATE_BITS));
    let thread = builder.or(plane, shifted("z", 2 * COORDINATE_BITS));
    // For shim/prologue.cpp.
    thread.set_metadata("hipsan.thread", &[]);
    thread
}

/// Puts a loop around `call`, in each round of which the lanes that agree on `value` make it.
fn call_once_for_each_value(call: Value, value: Value) {
    let round = call.split_block_here();
    let agreeing = call.split_block_here();
    let end = call.next().split_block_here();
    let after = end.first().split_block_here();

    let builder = Builder::replacing_terminator(round);
    let first = builder.intrinsic("llvm.amdgcn.readfirstlane", &[value.ty()], &[value]);
    builder.branch(
        builder.compare(Predicate::LLVMIntEQ, value, first),
        agreeing,
        end,
    );

    let builder = Builder::replacing_terminator(end);
    let result = builder.phi(call.ty(), &[]);
    call.replace_uses_with(result);
    result.add_incoming(call, agreeing);
    result.add_incoming(call.ty().poison(), round);
    let [no, yes] = [0, 1].map(|flag| builder.module.i32(flag));
    let is_done = builder.phi(no.ty(), &[(yes, agreeing), (no, round)]);
    // If LLVM saw through this, it would move the call out of the loop, to where all lanes meet.
    builder.branch(
        builder.is_not_zero(builder.hide(is_done, "=v,0")),
        after,
        round,
    );
    call.function().add_attribute("convergent");
}
