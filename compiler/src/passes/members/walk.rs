//! Recognises an index that is meant to run from a structure's first member through all of it.
//!
//! The sign is that the program compares the index with the size of the whole, as in
//! `for (i = t; i < sizeof(State) / 4; i += n) state.first[i] = 0`.

use crate::ir::{Opcode, Subscript, Value};

/// Call it on code as clang writes it, where each use of a variable is a load.
pub(super) fn is_walk(subscript: &Subscript) -> bool {
    let whole = subscript.whole_bytes / subscript.element_bytes.max(1);
    // One less is for `<=`, and for a loop that counts down from there.
    let is_end = |value: Value| {
        constant(value).is_some_and(|it| (it == whole || it + 1 == whole) && it > subscript.count)
    };
    let is_limit = |user: Value| match user.opcode() {
        Some(Opcode::LLVMICmp) => user.operands().into_iter().any(is_end),
        Some(Opcode::LLVMStore) => is_end(user.operand(0)),
        _ => false,
    };
    whole > subscript.count && uses(variable(subscript.index)).into_iter().any(is_limit)
}

fn is_resize(value: Value) -> bool {
    use Opcode::{LLVMSExt, LLVMTrunc, LLVMZExt};
    matches!(value.opcode(), Some(LLVMSExt | LLVMZExt | LLVMTrunc))
}

/// The local variable that `value` was read from, or else the value at its own width.
fn variable(value: Value) -> Value {
    match value {
        _ if is_resize(value) => variable(value.operand(0)),
        _ if value.is(Opcode::LLVMLoad)
            && value.operand(0).without_casts().is(Opcode::LLVMAlloca) =>
        {
            value.operand(0).without_casts()
        }
        _ => value,
    }
}

/// The instructions that use a variable or a value, seen through casts and loads.
fn uses(value: Value) -> Vec<Value> {
    let follow = |user: Value| match is_resize(user)
        || user.is_pointer_cast()
        || user.is(Opcode::LLVMLoad)
    {
        true => uses(user),
        false => vec![user],
    };
    match value.is_instruction() {
        true => value.users().into_iter().flat_map(follow).collect(),
        false => Vec::new(),
    }
}

/// Also of a local variable that is set once.
fn constant(value: Value) -> Option<u64> {
    let mut value = variable(value);
    if value.is(Opcode::LLVMAlloca) {
        let mut stores = uses(value);
        stores.retain(|it| it.is(Opcode::LLVMStore) && it.operand(1).without_casts() == value);
        let [store] = stores[..] else { return None };
        value = store.operand(0);
    }
    u64::try_from(value.as_integer()?).ok()
}
