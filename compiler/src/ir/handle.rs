//! The handles through which the passes hold LLVM's objects, and the checks that make them safe.
//!
//! LLVM's C interface trusts its caller: a value of the wrong kind, or one that has been erased, is
//! undefined behaviour. So no other file can read a handle's pointer. It asks for the kind that it
//! needs, and a mistake is a panic, which fails the compilation with a message.
//!
//! Types and metadata need no such care, since they last as long as LLVM's context.

use std::cell::RefCell;

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use rustc_hash::FxHashSet;

#[allow(unsafe_code, reason = "declares functions of shim/handles.cpp")]
unsafe extern "C" {
    fn hipsan_watch(value: LLVMValueRef, erased: extern "C" fn(LLVMValueRef));
    safe fn hipsan_stop_watching();
}

thread_local! {
    /// The values that have had a handle, and that LLVM has not erased since.
    static LIVE: RefCell<FxHashSet<LLVMValueRef>> = RefCell::default();
}

extern "C" fn erased(value: LLVMValueRef) {
    LIVE.with_borrow_mut(|live| live.remove(&value));
}

/// Ends the life of all handles of values, before the module goes back to LLVM.
pub(crate) fn release_handles() {
    hipsan_stop_watching();
    LIVE.take();
}

/// Any instruction, argument, global or constant. The passes mostly walk values of mixed kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Value(LLVMValueRef);

/// For each kind, a method that gives the pointer if the value is of it.
macro_rules! kinds {
    ($($name:ident: $($test:ident)|+,)*) => {$(
        #[track_caller]
        pub(super) fn $name(self) -> LLVMValueRef {
            let raw = self.raw();
            let is_of_kind = $(!llvm!($test(raw)).is_null())||+;
            assert!(is_of_kind, concat!("a value does not suit ", stringify!($name)));
            raw
        }
    )*};
}

#[allow(unsafe_code, reason = "takes pointers from LLVM")]
impl Value {
    /// # Safety
    /// `raw` is null, or a value of the module that LLVM has lent to this thread.
    pub(super) unsafe fn optional(raw: LLVMValueRef) -> Option<Self> {
        if !raw.is_null() && LIVE.with_borrow_mut(|live| live.insert(raw)) {
            llvm!(hipsan_watch(raw, erased));
        }
        (!raw.is_null()).then_some(Self(raw))
    }

    /// # Safety
    /// As for [`Self::optional`].
    #[track_caller]
    pub(crate) unsafe fn from_raw(raw: LLVMValueRef) -> Self {
        llvm!(Self::optional(raw)).expect("LLVM has no such value")
    }
}

impl Value {
    #[track_caller]
    pub(super) fn raw(self) -> LLVMValueRef {
        let is_live = LIVE.with_borrow(|live| live.contains(&self.0));
        assert!(is_live, "a value is used after it was erased");
        self.0
    }

    kinds! {
        raw_instruction: LLVMIsAInstruction,
        raw_alloca: LLVMIsAAllocaInst,
        raw_phi: LLVMIsAPHINode,
        raw_call: LLVMIsACallInst,
        raw_memory_intrinsic: LLVMIsAMemIntrinsic,
        raw_access: LLVMIsALoadInst | LLVMIsAStoreInst | LLVMIsAAtomicRMWInst | LLVMIsAAtomicCmpXchgInst,
        raw_aligned: LLVMIsALoadInst | LLVMIsAStoreInst | LLVMIsAAtomicRMWInst | LLVMIsAAtomicCmpXchgInst
            | LLVMIsAAllocaInst | LLVMIsAGlobalVariable,
        raw_user: LLVMIsAUser,
        raw_constant: LLVMIsAConstant,
        raw_global: LLVMIsAGlobalValue,
        raw_variable: LLVMIsAGlobalVariable,
        raw_function: LLVMIsAFunction,
        raw_block: LLVMIsABasicBlock,
    }
}

/// Checks each of `values` with `kind`. LLVM must only read through the pointer.
pub(super) fn raw_values(
    values: &[Value],
    kind: fn(Value) -> LLVMValueRef,
) -> (*mut LLVMValueRef, u32) {
    for &value in values {
        kind(value);
    }
    (values.as_ptr().cast_mut().cast(), values.len() as u32)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block(Value);

#[allow(unsafe_code, reason = "takes pointers from LLVM")]
impl Block {
    /// # Safety
    /// As for [`Value::optional`].
    pub(super) unsafe fn optional(raw: LLVMBasicBlockRef) -> Option<Self> {
        llvm!(Value::optional(LLVMBasicBlockAsValue(raw))).map(Self)
    }

    /// # Safety
    /// As for [`Value::optional`].
    #[track_caller]
    pub(super) unsafe fn from_raw(raw: LLVMBasicBlockRef) -> Self {
        llvm!(Self::optional(raw)).expect("LLVM has no such block")
    }
}

impl Block {
    #[track_caller]
    pub(super) fn raw(self) -> LLVMBasicBlockRef {
        llvm!(LLVMValueAsBasicBlock(self.0.raw_block()))
    }
}

/// Handles of what outlasts a pass.
macro_rules! lasting {
    ($($(#[$comment:meta])* $name:ident($raw:ty);)*) => {$(
        $(#[$comment])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub(crate) struct $name($raw);

        impl $name {
            /// # Safety
            /// `raw` is one of these, in the context that LLVM has lent to this thread.
            #[allow(unsafe_code, reason = "takes a pointer from LLVM")]
            pub(crate) unsafe fn from_raw(raw: $raw) -> Self {
                Self(raw)
            }

            pub(super) fn raw(self) -> $raw {
                self.0
            }
        }
    )*};
}

lasting! {
    Module(LLVMModuleRef);
    Type(LLVMTypeRef);
    Metadata(LLVMMetadataRef);
    /// A `DILocation`.
    DebugLocation(LLVMMetadataRef);
    /// A `DIVariable`.
    DebugVariable(LLVMMetadataRef);
}

/// LLVM must only read through the pointer.
pub(super) fn raw_types(types: &[Type]) -> (*mut LLVMTypeRef, u32) {
    (types.as_ptr().cast_mut().cast(), types.len() as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Builder;

    /// The sum in a new function, which adds its two parameters and returns nothing.
    fn sum() -> Value {
        let module = llvm!(Module::from_raw(LLVMModuleCreateWithNameInContext(
            c"".as_ptr(),
            LLVMContextCreate()
        )));
        let function = module.declare("add", module.void().function(&[module.int(32); 2]));
        let builder = Builder::at_end(function.append_block(), None);
        let sum = builder.add(function.parameters()[0], function.parameters()[1]);
        builder.ret(None);
        assert_eq!(sum.operands(), function.parameters());
        sum
    }

    #[test]
    #[should_panic = "has no operand 2"]
    fn an_operand_must_exist() {
        sum().operand(2);
    }

    #[test]
    #[should_panic = "does not suit raw_alloca"]
    fn a_value_must_be_of_its_methods_kind() {
        sum().allocated_type();
    }

    #[test]
    #[should_panic = "used after it was erased"]
    fn a_value_is_gone_once_llvm_has_erased_it() {
        let sum = sum();
        sum.function().module().run_passes("function(dce)");
        sum.opcode();
    }
}
