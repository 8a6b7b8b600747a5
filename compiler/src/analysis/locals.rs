//! Follows values through the local variables that unoptimised code keeps them in.

use crate::ir::{Opcode, Value};

/// The variable that `pointer` is, as a whole.
pub(crate) fn local_at(pointer: Value) -> Option<Value> {
    Some(pointer.without_casts()).filter(|it| it.is(Opcode::LLVMAlloca))
}

/// All users of a variable, through casts.
pub(crate) fn users_of(pointer: Value) -> Vec<Value> {
    let through = |user: Value| match user.is_pointer_cast() {
        true => users_of(user),
        false => vec![user],
    };
    pointer.users().into_iter().flat_map(through).collect()
}

pub(crate) fn loads_of(variable: Value) -> Vec<Value> {
    let mut users = users_of(variable);
    users.retain(|user| user.is(Opcode::LLVMLoad));
    users
}

pub(crate) fn stores_to(variable: Value) -> Vec<Value> {
    let mut users = users_of(variable);
    users.retain(|it| it.is(Opcode::LLVMStore) && local_at(it.operand(1)) == Some(variable));
    users
}
