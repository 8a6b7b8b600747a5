//! Finds the stack and LDS variables to which a biased pointer, such as `tile - first`, may lead.
//!
//! Such a pointer keeps its root in a call. One that goes through memory or is returned does not,
//! and may then be taken for the start of a neighbour. device-lib allows for that only where it can
//! happen, so that other overflows into a neighbour are still found.

use std::collections::HashSet;

use crate::analysis::call_graph::Kernel;
use crate::analysis::pointer::{Address, escapes, escaping_uses};
use crate::analysis::provenance::Tracer;
use crate::analysis::root::{Variable, is_global_memory};
use crate::ir::{Module, Opcode, Value};

/// How far the arithmetic behind an index is followed.
const MAX_DEPTH: u32 = 4;

pub(crate) struct Bias {
    /// Those that run in a kernel which biases a pointer whose variable is not known.
    functions: HashSet<Value>,
}

impl Bias {
    pub(crate) fn of(module: Module) -> Self {
        let mut biasing: HashSet<_> = module.definitions().into_iter().collect();
        biasing.retain(|&function| biases_unknown_pointer(module, function));
        let mut kernels = Kernel::all_in(module);
        kernels.retain(|kernel| kernel.reached.iter().any(|each| biasing.contains(each)));
        Self {
            functions: kernels.into_iter().flat_map(|it| it.reached).collect(),
        }
    }

    /// Of a variable that `function`'s frame record lists.
    pub(crate) fn may_reach(&self, function: Value, variable: Variable) -> bool {
        let module = function.module();
        let is_inside = |pointer| {
            let address = Address::of(module, pointer);
            address.anchor == variable.storage
                && address.is_within(module, 0, variable.size.unwrap_or(0))
        };
        self.functions.contains(&function)
            || !escaping_uses(variable.storage).all(|(_, pointer)| is_inside(pointer))
    }
}

/// Any offset could be negative, so this goes by whether the source subtracts.
fn biases_unknown_pointer(module: Module, function: Value) -> bool {
    let mut tracer = Tracer::new(module);
    let is_unknown =
        |&root: &Value| Variable::at(module, root).is_none() && !is_global_memory(module, root);
    function.instructions().into_iter().any(|pointer| {
        let terms = pointer
            .is(Opcode::LLVMGetElementPtr)
            .then(|| module.gep_terms(pointer));
        let goes_back = terms.flatten().is_some_and(|(constant, terms)| {
            let is_negative =
                |&(index, scale): &(Value, i64)| scale < 0 || subtracts(index, MAX_DEPTH);
            constant < 0 || terms.iter().any(is_negative)
        });
        goes_back
            && tracer.roots(pointer).iter().any(is_unknown)
            && escapes(pointer).next().is_some()
    })
}

fn subtracts(value: Value, depth: u32) -> bool {
    use Opcode::{LLVMAdd, LLVMMul, LLVMSExt, LLVMShl, LLVMSub, LLVMXor};
    match value.opcode() {
        Some(LLVMSub) => true,
        Some(LLVMAdd | LLVMMul | LLVMSExt | LLVMShl | LLVMXor) if depth > 0 => {
            let mut operands = value.operands().into_iter();
            operands.any(|operand| subtracts(operand, depth - 1))
        }
        _ => value.as_integer().is_some_and(|constant| constant < 0),
    }
}
