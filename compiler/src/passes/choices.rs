//! Takes apart the choices between pointers that would be dear to check.
//!
//! Bounds follow a choice in five more values. And if one side is a variable on the stack or in LDS
//! while the other is not, the variable needs a frame record, which slows every check of the function.

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::analysis::root::{Variable, is_global_memory};
use crate::ir::{Builder, Module, Opcode, Predicate, Value, clone_region};

pub(crate) fn simplify(function: Value) {
    let module = function.module();
    let mut choices = function.instructions_of(&[Opcode::LLVMSelect]);
    choices.retain(|it| it.ty().is_pointer());
    for choice in choices {
        if let Some(pointer) = itself_or_null(choice) {
            choice.replace_with(pointer);
        } else if is_local_or_global(module, choice) {
            branch_instead(choice);
        }
    }
}

/// The `p` of `p ? p : nullptr`, which is how an optional argument comes out.
fn itself_or_null(choice: Value) -> Option<Value> {
    let [test, then, otherwise] = choice.operands()[..] else {
        return None;
    };
    let (pointer, null) = match test.predicate()? {
        Predicate::LLVMIntNE => (then, otherwise),
        Predicate::LLVMIntEQ => (otherwise, then),
        _ => return None,
    };
    (null.without_casts().is_zero() && test.operands() == [pointer, null]).then_some(pointer)
}

/// As in `inside ? image[i] : zero` and `inside ? tile[x] : image[i]`.
fn is_local_or_global(module: Module, choice: Value) -> bool {
    let [a, b] = [1, 2].map(|side| Address::of(module, choice.operand(side)).anchor);
    let is_local = |root| Variable::at(module, root).is_some() && !is_global_memory(module, root);
    let is_global = |root| is_global_memory(module, root);
    is_local(a) && is_global(b) || is_global(a) && is_local(b)
}

/// Gives each side its own copy of the accesses, if nothing else uses the choice.
fn branch_instead(choice: Value) {
    let as_address = |user: Value| {
        let mut accesses = Access::all_of(user);
        accesses.retain(|it| it.pointer() == choice && !it.is_probe());
        let uses = user.operands().into_iter().filter(|&it| it == choice);
        accesses.pop().filter(|_| uses.count() == 1)
    };
    let accesses: Option<Vec<_>> = choice.users().into_iter().map(as_address).collect();
    let Some(accesses) = accesses else { return };
    // Splitting the entry block must not make an alloca dynamic.
    choice.function().gather_static_allocas();
    for Access {
        instruction,
        operand,
        ..
    } in accesses
    {
        let (head, original, _) = instruction.isolate();
        let mut twin = vec![instruction];
        let copy = clone_region(&[original], &mut twin);
        twin[0].set_operand(operand, choice.operand(1));
        instruction.set_operand(operand, choice.operand(2));
        let builder = Builder::replacing_terminator(head);
        // A choice may be made on an undefined value, and a branch may not.
        builder.branch_with_odds(1, builder.freeze(choice.operand(0)), copy, original);
    }
    choice.erase();
}
