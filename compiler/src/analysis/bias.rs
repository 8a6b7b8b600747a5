//! Finds the variables to which a biased pointer, such as `tile - first`, or an end pointer may lead.
//!
//! Such a pointer keeps its root in a call. One that goes through memory or is returned does not,
//! and may then be taken for the start of a neighbour. device-lib allows for that only where it can
//! happen, so that other overflows into a neighbour are still found.

use std::collections::HashMap;

use hipsan_abi::info::Space;

use crate::analysis::call_graph::Kernel;
use crate::analysis::pointer::{Address, escapes, escaping_uses};
use crate::analysis::provenance::Tracer;
use crate::analysis::root::{Variable, is_global_memory};
use crate::ir::{Module, Opcode, Value};

/// How far the arithmetic behind an index is followed.
const MAX_DEPTH: u32 = 4;

/// Where the pointers to an object may lie, from the tamest on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Spread {
    #[default]
    Inside,
    /// Also just after it.
    ToEnd,
    Anywhere,
}

#[derive(Default)]
pub(crate) struct Bias {
    /// For each function, what the kernels that it runs in do to pointers whose variable is not known.
    of_unknown: HashMap<Value, Spread>,
    /// A pointer to a global or to a block of the device heap may be biased.
    pub(crate) is_anywhere: bool,
}

impl Bias {
    pub(crate) fn of(module: Module) -> Self {
        let (mut bias, mut own) = (Self::default(), HashMap::<Value, Spread>::new());
        for function in module.definitions() {
            let mut tracer = Tracer::new(module);
            for pointer in
                function.instructions_of(&[Opcode::LLVMGetElementPtr, Opcode::LLVMIntToPtr])
            {
                let spread = spread_of_step(module, pointer);
                let known = own.entry(function).or_default();
                let is_news = spread > *known || spread == Spread::Anywhere && !bias.is_anywhere;
                if !is_news || escapes(pointer).next().is_none() {
                    continue;
                }
                for root in tracer.roots(pointer) {
                    let space = Variable::at(module, root).map(|variable| variable.space);
                    let is_unknown = space.is_none() && !is_global_memory(module, root);
                    if is_unknown {
                        *known = spread.max(*known);
                    }
                    bias.is_anywhere |=
                        spread == Spread::Anywhere && (is_unknown || space == Some(Space::Global));
                }
            }
        }
        for Kernel { reached, .. } in Kernel::all_in(module) {
            let widest = reached.iter().filter_map(|each| own.get(each)).max();
            for function in reached.iter().copied() {
                let spread = bias.of_unknown.entry(function).or_default();
                *spread = widest.copied().unwrap_or_default().max(*spread);
            }
        }
        bias
    }

    /// Of a variable that `function`'s frame record lists.
    pub(crate) fn spread(&self, function: Value, variable: Variable) -> Spread {
        let module = function.module();
        let of_use = |(user, pointer): (Value, Value)| {
            let address = Address::of(module, pointer);
            let has_room = |bytes| {
                // One of variable size is taken to have a first byte.
                address.anchor == variable.storage
                    && address.is_within(module, bytes, variable.size.unwrap_or(bytes))
            };
            let is_stored = |user: &Value| user.is(Opcode::LLVMStore);
            let is_computed_with =
                user.is(Opcode::LLVMPtrToInt) && !user.users().iter().all(is_stored);
            match (has_room(1) && !is_computed_with, has_room(0)) {
                (true, _) => Spread::Inside,
                (_, true) => Spread::ToEnd,
                _ => Spread::Anywhere,
            }
        };
        let by_others = self.of_unknown.get(&function).copied().unwrap_or_default();
        escaping_uses(variable.storage)
            .map(of_use)
            .fold(by_others, Spread::max)
    }
}

/// Where one step of arithmetic may take a pointer. Any offset could be negative, so this goes by
/// whether the source subtracts.
fn spread_of_step(module: Module, pointer: Value) -> Spread {
    let goes_back = match pointer.opcode() {
        Some(Opcode::LLVMIntToPtr) => subtracts(pointer.operand(0), MAX_DEPTH),
        Some(Opcode::LLVMGetElementPtr) => match module.gep_terms(pointer) {
            Some((0, terms)) if terms.is_empty() => return Spread::Inside,
            Some((constant, terms)) => {
                let is_negative =
                    |&(index, scale): &(Value, i64)| scale < 0 || subtracts(index, MAX_DEPTH);
                constant < 0 || terms.iter().any(is_negative)
            }
            None => true,
        },
        _ => return Spread::Inside,
    };
    if goes_back {
        Spread::Anywhere
    } else {
        Spread::ToEnd
    }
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
