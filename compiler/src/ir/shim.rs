//! The functions of `shim/utilities.cpp`.

use std::ffi::{c_char, c_void};

use llvm_sys::prelude::{
    LLVMBasicBlockRef as Block, LLVMMetadataRef as Metadata, LLVMModuleRef as Module,
    LLVMTypeRef as Type, LLVMValueRef as Value,
};

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    pub(super) fn hipsan_emit_error(module: Module, message: *const c_char, length: usize);
    pub(super) fn hipsan_erase_named_metadata(module: Module, name: *const c_char, length: usize);
    pub(super) fn hipsan_split_before(instruction: Value) -> Block;
    pub(super) fn hipsan_move_before(instruction: Value, position: Value);
    pub(super) fn hipsan_read_needed(user: Module, bitcode: *const c_char, length: usize)
    -> Module;
    pub(super) fn hipsan_absorb(into: Module, from: Module);
    pub(super) fn hipsan_join_accesses(parts: *mut Value, count: u32) -> Value;
    pub(super) fn hipsan_erase_if_dead(value: Value);
    pub(super) fn hipsan_remove_unreachable_blocks(function: Value);
    pub(super) fn hipsan_fold_constants(function: Value);
    pub(super) fn hipsan_gep_terms(
        module: Module,
        gep: Value,
        constant: *mut i64,
        context: *mut c_void,
        term: extern "C" fn(*mut c_void, Value, i64),
    ) -> bool;
    pub(super) fn hipsan_trailing_zeros(module: Module, value: Value) -> u32;
    pub(super) fn hipsan_signed_range(module: Module, value: Value, min: *mut i64, max: *mut i64);
    pub(super) fn hipsan_promote_allocas(function: Value, allocas: *mut Value, count: usize);
    pub(super) fn hipsan_drop_debug_values(function: Value);
    pub(super) fn hipsan_drop_debug_declaration(alloca: Value);
    pub(super) fn hipsan_parameter_index(parameter: Value) -> u32;
    pub(super) fn hipsan_is_pure(function: Value) -> bool;
    pub(super) fn hipsan_is_pure_call(call: Value) -> bool;
    pub(super) fn hipsan_has_address_taken(function: Value) -> bool;
    pub(super) fn hipsan_delete_body(function: Value);
    pub(super) fn hipsan_copy_function(function: Value) -> Value;
    pub(super) fn hipsan_move_body_to_wider_function(
        function: Value,
        more: *mut Type,
        count: usize,
    ) -> Value;
    pub(super) fn hipsan_widen_call(
        call: Value,
        callee: Value,
        more: *mut Value,
        count: usize,
    ) -> Value;
    pub(super) fn hipsan_copy_parameter_attributes(call: Value, function: Value);
    pub(super) fn hipsan_call_directly_if_equal(call: Value, callee: Value);
    pub(super) fn hipsan_match_overloads_to_operands(call: Value);
    pub(super) fn hipsan_write_only_hidden_memory(call: Value);
    pub(super) fn hipsan_expand_constant_users(global: Value);
    pub(super) fn hipsan_has_no_address_flag(global: Value) -> bool;
    pub(super) fn hipsan_set_no_address_flag(global: Value);
    pub(super) fn hipsan_copy_variable_attributes(to: Value, from: Value);
    pub(super) fn hipsan_keep(module: Module, globals: *mut Value, count: usize);
    pub(super) fn hipsan_stop_keeping(module: Module, global: Value);
    pub(super) fn hipsan_debug_variable(storage: Value) -> Metadata;
    pub(super) fn hipsan_debug_variable_name(node: Metadata, length: *mut usize) -> *const c_char;
    pub(super) fn hipsan_subprogram_of(scope: Metadata) -> Metadata;
    pub(super) fn hipsan_subprogram_symbol(node: Metadata, length: *mut usize) -> *const c_char;
}
