//! Keeps the optimiser from erasing the use of a stack variable that has gone.
//!
//! Left alone, LLVM turns such a variable into registers and the bad load into an undefined value.
//! Only code that looks like the mistake is held back, so correct programs lose nothing by it.

use std::collections::HashMap;

use crate::analysis::access::Access;
use crate::analysis::pointer::escapes;
use crate::analysis::provenance::Tracer;
use crate::analysis::scope::{LIFETIME_END, LIFETIME_START, Order, markers};
use crate::ir::{Opcode, Value};

/// Makes volatile the loads and stores that may come after their variable's scope.
pub(crate) fn keep_late_accesses(function: Value) -> bool {
    let mut tracer = Tracer::new(function.module());
    let mut ended = HashMap::<Value, bool>::new();
    let mut suspects = HashMap::<Value, Vec<Value>>::new();
    for instruction in function.memory_instructions() {
        if instruction.calls("llvm.lifetime.") {
            ended.insert(instruction.operand(0), instruction.calls(LIFETIME_END));
        } else if matches!(
            instruction.opcode(),
            Some(Opcode::LLVMLoad | Opcode::LLVMStore)
        ) {
            // Only an access that is written after the end is worth following paths for.
            for access in Access::all_of(instruction) {
                let roots = tracer.roots(access.pointer());
                for root in roots
                    .into_iter()
                    .filter(|root| ended.get(root) == Some(&true))
                {
                    suspects.entry(root).or_default().push(instruction);
                }
            }
        }
    }
    if suspects.is_empty() {
        return false;
    }
    let order = Order::of(function);
    for (alloca, accesses) in suspects {
        let [starts, ends] = [LIFETIME_START, LIFETIME_END].map(|name| markers(alloca, name));
        order
            .reached(&ends, &starts, &accesses)
            .into_iter()
            .for_each(Value::make_volatile);
    }
    true
}

/// Stops a function from being inlined if it hands its caller the address of one of its variables.
pub(crate) fn keep_frame_that_is_handed_out(function: Value) {
    let mut tracer = Tracer::new(function.module());
    let outlives_call = |root: &Value| {
        root.is_argument()
            || root.is_variable()
            || root.is(Opcode::LLVMAlloca) && root.name() == "retval"
    };
    let mut hands_out = |user: Value| match user.opcode() {
        Some(Opcode::LLVMRet) => true,
        Some(Opcode::LLVMStore) => tracer.roots(user.operand(1)).iter().any(outlives_call),
        _ => false,
    };
    let mut allocas = function
        .entry()
        .instructions()
        .into_iter()
        .filter(|value| value.is_static_alloca());
    if !function.has_attribute("alwaysinline")
        && allocas.any(|alloca| escapes(alloca).any(&mut hands_out))
    {
        function.add_attribute("noinline");
    }
}
