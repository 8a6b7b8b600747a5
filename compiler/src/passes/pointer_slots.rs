//! Readies functions for tracing pointers to their roots.
//!
//! Unoptimised code keeps every pointer in a stack slot, where its root is lost. Those slots become
//! SSA values. All other variables stay in memory, and so do the errors made with them.

use crate::ir::{Builder, Opcode, Value};
use crate::target::space;

/// The value of a pointer that is never set. Were it undefined, LLVM would drop the code that uses it.
const UNSET_POINTER: u64 = 0xbebe_bebe_bebe_be00;

pub(crate) fn promote_in(function: Value) {
    // Only there can a pointer be derived from itself.
    function.remove_unreachable_blocks();
    let mut slots = function.entry().instructions();
    slots.retain(|&slot| slot.is_static_alloca() && is_pointer_slot(slot));
    for cast in slots
        .iter()
        .flat_map(|slot| slot.users())
        .filter(|user| user.is_pointer_cast())
    {
        bypass(cast);
    }
    for &slot in &slots {
        let ty = slot.allocated_type();
        let users = slot.users();
        let is_set = users.iter().any(|user| user.is(Opcode::LLVMStore));
        if !is_set && ty.address_space() == Some(space::FLAT) {
            let unset = function.module().i64(UNSET_POINTER).constant_pointer(ty);
            let loads = users.into_iter().filter(|user| user.is(Opcode::LLVMLoad));
            loads.for_each(|load| load.replace_with(unset));
        }
    }
    function.promote_allocas(&slots);
}

/// Whether `slot` holds a pointer, and is only ever loaded and stored whole.
fn is_pointer_slot(slot: Value) -> bool {
    fn only_accessed(address: Value, slot: Value) -> bool {
        address.users().into_iter().all(|user| match user.opcode() {
            Some(Opcode::LLVMLoad) => !user.is_volatile() && user.ty() == slot.allocated_type(),
            Some(Opcode::LLVMStore) => {
                !user.is_volatile()
                    && user.operand(0) != address
                    && user.operand(0).ty() == slot.allocated_type()
            }
            Some(Opcode::LLVMAddrSpaceCast) => address == slot && only_accessed(user, slot),
            _ => user.calls("llvm.lifetime."),
        })
    }
    if !slot.allocated_type().is_pointer() {
        return false;
    }
    cast_stored_pointers(slot);
    only_accessed(slot, slot)
}

/// clang passes a kernel's pointer arguments through a slot to change their address space.
fn cast_stored_pointers(slot: Value) {
    let addresses = slot
        .users()
        .into_iter()
        .filter(|user| user.is_pointer_cast())
        .chain([slot]);
    for store in addresses
        .flat_map(Value::users)
        .filter(|user| user.is(Opcode::LLVMStore))
    {
        let stored = store.operand(0);
        if stored.is_argument() && stored.address_space() == Some(space::GLOBAL) {
            store.set_operand(
                0,
                Builder::before(store).cast(stored, slot.allocated_type()),
            );
        }
    }
}

fn bypass(cast: Value) {
    for user in cast.users() {
        let index = usize::from(user.is(Opcode::LLVMStore));
        user.set_operand(index, cast.operand(0));
    }
    cast.erase();
}
