//! What only NVIDIA's code needs, once the checks are in.

mod arrays;
mod lifetimes;
pub(crate) mod registers;
mod saves;

use crate::ir::{Module, Value};
use crate::target::is_kernel;

/// The back end makes loops of moves from this length on.
const LONG_MOVE: i64 = 128;

/// Keeps the calls of device-lib from slowing the usual path. Call it after the last pass that merges
/// equal instructions.
pub(crate) fn spare_registers(module: Module) {
    let kernels = || {
        let is_optimised = |&it: &Value| is_kernel(it) && !it.has_attribute("optnone");
        module.definitions().into_iter().filter(is_optimised)
    };
    if kernels().filter(|&it| arrays::choose_elements(it)).count() > 0 {
        module.run_passes("function(adce,sroa)");
    }
    let mut unsaved = Vec::new();
    for kernel in kernels() {
        lifetimes::hold_shared_variables(kernel);
        lifetimes::recompute_addresses(kernel);
        if !registers::make_room(kernel) {
            lifetimes::recompute_invariants(kernel);
        }
        if !saves::add(kernel) {
            unsaved.push(kernel);
        }
    }
    registers::stop_sharing(module, &unsaved);
}

/// LLVM 22 deletes such a move if its two pointers are in different spaces, as in a copy from
/// shared to global memory.
pub(crate) fn expand_long_moves(module: Module) {
    let calls = (module.definitions().into_iter()).flat_map(Value::call_instructions);
    let is_long_move = |call: &Value| {
        call.calls("llvm.memmove.")
            && call
                .operand(2)
                .as_integer()
                .is_none_or(|it| it >= LONG_MOVE)
    };
    Vec::from_iter(calls.filter(is_long_move))
        .into_iter()
        .for_each(Value::expand_move);
}
