//! Modules: their contents, data layout and types, and operations on a module as a whole.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::error::LLVMConsumeError;
use llvm_sys::prelude::{LLVMContextRef, LLVMValueRef};
use llvm_sys::target::*;
use llvm_sys::transforms::pass_builder::*;

use super::handle::raw_types;
use super::handle::raw_values;
use super::shim::*;
use super::{Linkage, Metadata, Module, Type, Value, list};

fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Module {
    pub(super) fn context(self) -> LLVMContextRef {
        llvm!(LLVMGetModuleContext(self.raw()))
    }

    pub(crate) fn triple(self) -> String {
        llvm!(CStr::from_ptr(LLVMGetTarget(self.raw())))
            .to_string_lossy()
            .into_owned()
    }

    pub(crate) fn has_flag(self, name: &str) -> bool {
        !llvm!(LLVMGetModuleFlag(
            self.raw(),
            name.as_ptr().cast(),
            name.len()
        ))
        .is_null()
    }

    /// Makes the compilation fail with this message.
    pub(crate) fn emit_error(self, message: &str) {
        llvm!(hipsan_emit_error(
            self.raw(),
            message.as_ptr().cast(),
            message.len()
        ));
    }

    pub(crate) fn functions(self) -> Vec<Value> {
        llvm!(list(
            LLVMGetFirstFunction(self.raw()),
            LLVMGetNextFunction,
            |raw| Value::from_raw(raw)
        ))
    }

    pub(crate) fn definitions(self) -> Vec<Value> {
        self.functions()
            .into_iter()
            .filter(|function| !function.is_declaration())
            .collect()
    }

    pub(crate) fn variables(self) -> Vec<Value> {
        llvm!(list(
            LLVMGetFirstGlobal(self.raw()),
            LLVMGetNextGlobal,
            |raw| Value::from_raw(raw)
        ))
    }

    pub(crate) fn function(self, name: &str) -> Option<Value> {
        llvm!(Value::optional(LLVMGetNamedFunction(
            self.raw(),
            c_string(name).as_ptr()
        )))
    }

    pub(crate) fn variable(self, name: &str) -> Option<Value> {
        llvm!(Value::optional(LLVMGetNamedGlobal(
            self.raw(),
            c_string(name).as_ptr()
        )))
    }

    /// From now on, new instructions and blocks have no names, and copies lose theirs.
    pub(crate) fn stop_naming_values(self) {
        llvm!(LLVMContextSetDiscardValueNames(self.context(), 1));
    }

    /// The direct calls to the function of this name, if there is one.
    pub(crate) fn calls_to(self, name: &str) -> Vec<Value> {
        self.function(name)
            .map(Value::call_sites)
            .unwrap_or_default()
    }

    /// The function of this name. It is declared with `signature` if there is none.
    pub(crate) fn declare(self, name: &str, signature: Type) -> Value {
        self.function(name).unwrap_or_else(|| {
            llvm!(Value::from_raw(LLVMAddFunction(
                self.raw(),
                c_string(name).as_ptr(),
                signature.raw()
            )))
        })
    }

    pub(crate) fn intrinsic(self, name: &str, overloads: &[Type]) -> Value {
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        assert_ne!(id, 0, "LLVM has no intrinsic {name}");
        llvm!(Value::from_raw(LLVMGetIntrinsicDeclaration(
            self.raw(),
            id,
            raw_types(overloads).0,
            overloads.len()
        )))
    }

    pub(crate) fn declare_variable(self, name: &str, ty: Type, space: u32) -> Value {
        llvm!(Value::from_raw(LLVMAddGlobalInAddressSpace(
            self.raw(),
            ty.raw(),
            c_string(name).as_ptr(),
            space
        )))
    }

    pub(crate) fn define_internal(self, name: &str, initializer: Value, space: u32) -> Value {
        let variable = self.declare_variable(name, initializer.ty(), space);
        variable.set_initializer(initializer);
        variable.set_linkage(Linkage::LLVMInternalLinkage);
        variable
    }

    /// Adds the globals to `llvm.compiler.used`.
    pub(crate) fn keep(self, globals: &[Value]) {
        llvm!(hipsan_keep(
            self.raw(),
            raw_values(globals, Value::raw_global).0,
            globals.len()
        ));
    }

    pub(crate) fn stop_keeping(self, global: Value) {
        llvm!(hipsan_stop_keeping(self.raw(), global.raw_global()));
    }

    pub(crate) fn void(self) -> Type {
        llvm!(Type::from_raw(LLVMVoidTypeInContext(self.context())))
    }

    pub(crate) fn int(self, bits: u32) -> Type {
        llvm!(Type::from_raw(LLVMIntTypeInContext(self.context(), bits)))
    }

    pub(crate) fn pointer(self, space: u32) -> Type {
        llvm!(Type::from_raw(LLVMPointerTypeInContext(
            self.context(),
            space
        )))
    }

    pub(crate) fn i32(self, value: u32) -> Value {
        self.int(32).constant(value.into())
    }

    pub(crate) fn i64(self, value: u64) -> Value {
        self.int(64).constant(value)
    }

    pub(crate) fn constant_struct(self, fields: &[Value]) -> Value {
        let (start, count) = raw_values(fields, Value::raw_constant);
        llvm!(Value::from_raw(LLVMConstStructInContext(
            self.context(),
            start,
            count,
            0
        )))
    }

    pub(crate) fn constant_bytes(self, bytes: &[u8]) -> Value {
        llvm!(Value::from_raw(LLVMConstStringInContext2(
            self.context(),
            bytes.as_ptr().cast(),
            bytes.len(),
            1
        )))
    }

    fn layout(self) -> LLVMTargetDataRef {
        llvm!(LLVMGetModuleDataLayout(self.raw()))
    }

    /// With the padding that an array element would have.
    pub(crate) fn size_of(self, ty: Type) -> u64 {
        llvm!(LLVMABISizeOfType(self.layout(), ty.raw_sized()))
    }

    /// The bytes that a load or store touches.
    pub(crate) fn stored_size_of(self, ty: Type) -> u64 {
        llvm!(LLVMStoreSizeOfType(self.layout(), ty.raw_sized()))
    }

    pub(crate) fn alignment_of(self, ty: Type) -> u64 {
        llvm!(LLVMABIAlignmentOfType(self.layout(), ty.raw_sized())).into()
    }

    /// The integer type that is as wide as the pointer `value`.
    pub(crate) fn address_type(self, value: Value) -> Type {
        self.int(self.size_of(value.ty()) as u32 * 8)
    }

    /// A `getelementptr`'s offset in bytes, as a constant and a sum of scaled indices.
    pub(crate) fn gep_terms(self, gep: Value) -> Option<(i64, Vec<(Value, i64)>)> {
        extern "C" fn push(terms: *mut c_void, index: LLVMValueRef, scale: i64) {
            llvm!(&mut *terms.cast::<Vec<(Value, i64)>>())
                .push((llvm!(Value::from_raw(index)), scale));
        }
        assert!(gep.is(super::Opcode::LLVMGetElementPtr));
        let (mut constant, mut terms) = (0, Vec::<(Value, i64)>::new());
        llvm!(hipsan_gep_terms(
            self.raw(),
            gep.raw(),
            &mut constant,
            (&raw mut terms).cast(),
            push
        ))
        .then_some((constant, terms))
    }

    /// How many low bits of an integer or pointer are certainly zero.
    pub(crate) fn trailing_zeros(self, value: Value) -> u32 {
        assert!(value.ty().is_pointer() || value.ty().scalar().bits() > 0);
        llvm!(hipsan_trailing_zeros(self.raw(), value.raw()))
    }

    /// The least and the greatest value that an integer can have.
    pub(crate) fn signed_range(self, value: Value) -> (i64, i64) {
        assert!(value.ty().scalar().bits() > 0);
        let (mut min, mut max) = (0, 0);
        llvm!(hipsan_signed_range(
            self.raw(),
            value.raw(),
            &mut min,
            &mut max
        ));
        (min, max)
    }

    pub(super) fn sync_scope(self, name: &str) -> u32 {
        llvm!(LLVMGetSyncScopeID(
            self.context(),
            name.as_ptr().cast(),
            name.len()
        ))
    }

    pub(crate) fn metadata_string(self, text: &str) -> Metadata {
        llvm!(Metadata::from_raw(LLVMMDStringInContext2(
            self.context(),
            text.as_ptr().cast(),
            text.len()
        )))
    }

    /// All that was noted under `name`, here or in modules that were linked into this one.
    pub(crate) fn notes(self, name: &str) -> Vec<Value> {
        let name = c_string(name);
        let count = llvm!(LLVMGetNamedMetadataNumOperands(self.raw(), name.as_ptr()));
        let mut nodes = vec![null_mut(); count as usize];
        llvm!(LLVMGetNamedMetadataOperands(
            self.raw(),
            name.as_ptr(),
            nodes.as_mut_ptr()
        ));
        nodes
            .into_iter()
            .flat_map(|node| llvm!(Value::from_raw(node)).node_operands())
            .collect()
    }

    pub(crate) fn add_note(self, name: &str, note: Metadata) {
        let node = Metadata::node(self.context(), &[note]);
        llvm!(LLVMAddNamedMetadataOperand(
            self.raw(),
            c_string(name).as_ptr(),
            node.raw()
        ));
    }

    pub(crate) fn erase_notes(self, name: &str) {
        llvm!(hipsan_erase_named_metadata(
            self.raw(),
            name.as_ptr().cast(),
            name.len()
        ));
    }

    /// Runs LLVM's own passes, named as for `opt -passes`.
    pub(crate) fn run_passes(self, passes: &str) {
        let options = llvm!(LLVMCreatePassBuilderOptions());
        let error = llvm!(LLVMRunPasses(
            self.raw(),
            c_string(passes).as_ptr(),
            null_mut(),
            options
        ));
        llvm!(LLVMDisposePassBuilderOptions(options));
        if !error.is_null() {
            llvm!(LLVMConsumeError(error));
            panic!("LLVM does not know the passes {passes}");
        }
    }

    /// Reads from `bitcode` the functions that this module names, and all that they need. It lets `adapt`
    /// change them, and moves here those that this module does not define. `adapt` must not keep its handle.
    pub(crate) fn link(self, bitcode: &[u8], adapt: impl FnOnce(Self)) -> bool {
        let (start, length) = (bitcode.as_ptr().cast(), bitcode.len());
        let other = llvm!(hipsan_read_needed(self.raw(), start, length));
        if other.is_null() {
            return false;
        }
        llvm!(LLVMSetTarget(other, LLVMGetTarget(self.raw())));
        llvm!(LLVMSetModuleDataLayout(other, self.layout()));
        adapt(llvm!(Self::from_raw(other)));
        // LLVM's linker would first walk all of this module and its debug information.
        llvm!(hipsan_absorb(self.raw(), other));
        true
    }
}
