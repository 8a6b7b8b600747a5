//! Types, and the constants made from them.

use llvm_sys::LLVMTypeKind::*;
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMTypeRef;

use super::Value;
use super::value::raw_values;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Type(pub(super) LLVMTypeRef);

impl Type {
    /// `None` unless this is a pointer type.
    pub(crate) fn address_space(self) -> Option<u32> {
        (llvm!(LLVMGetTypeKind(self.0)) == LLVMPointerTypeKind)
            .then(|| llvm!(LLVMGetPointerAddressSpace(self.0)))
    }

    pub(crate) fn is_pointer(self) -> bool {
        self.address_space().is_some()
    }

    pub(crate) fn is_void(self) -> bool {
        llvm!(LLVMGetTypeKind(self.0)) == LLVMVoidTypeKind
    }

    pub(crate) fn is_aggregate(self) -> bool {
        matches!(
            llvm!(LLVMGetTypeKind(self.0)),
            LLVMStructTypeKind | LLVMArrayTypeKind
        )
    }

    /// Whether values of this type have a size that is known at compile time.
    pub(crate) fn has_fixed_size(self) -> bool {
        llvm!(LLVMTypeIsSized(self.0) != 0 && LLVMGetTypeKind(self.0) != LLVMScalableVectorTypeKind)
    }

    /// The element type of a vector; any other type itself.
    pub(crate) fn scalar(self) -> Self {
        match llvm!(LLVMGetTypeKind(self.0)) {
            LLVMVectorTypeKind => Self(llvm!(LLVMGetElementType(self.0))),
            _ => self,
        }
    }

    /// Of an integer type.
    pub(crate) fn bits(self) -> u32 {
        llvm!(LLVMGetIntTypeWidth(self.0))
    }

    pub(crate) fn array(self, length: u64) -> Self {
        Self(llvm!(LLVMArrayType2(self.0, length)))
    }

    pub(crate) fn vector(self, length: u32) -> Self {
        Self(llvm!(LLVMVectorType(self.0, length)))
    }

    /// The type of a function that returns this type.
    pub(crate) fn function(self, parameters: &[Type]) -> Self {
        let (start, count) = raw_types(parameters);
        Self(llvm!(LLVMFunctionType(self.0, start, count, 0)))
    }

    /// Of a function type.
    pub(crate) fn is_variadic(self) -> bool {
        llvm!(LLVMIsFunctionVarArg(self.0)) != 0
    }

    /// Of a function type.
    pub(crate) fn result(self) -> Self {
        Self(llvm!(LLVMGetReturnType(self.0)))
    }

    /// Of an integer type. Bits that do not fit are dropped.
    pub(crate) fn constant(self, value: u64) -> Value {
        let fitting = value & (u64::MAX >> 64u32.saturating_sub(self.bits()));
        Value(llvm!(LLVMConstInt(self.0, fitting, 0)))
    }

    pub(crate) fn zero(self) -> Value {
        Value(llvm!(LLVMConstNull(self.0)))
    }

    pub(crate) fn poison(self) -> Value {
        Value(llvm!(LLVMGetPoison(self.0)))
    }

    /// A constant array of elements of this type.
    pub(crate) fn constant_array(self, elements: &[Value]) -> Value {
        let (start, count) = raw_values(elements);
        Value(llvm!(LLVMConstArray2(self.0, start, count.into())))
    }
}

/// LLVM only reads through the pointer.
pub(super) fn raw_types(types: &[Type]) -> (*mut LLVMTypeRef, u32) {
    (types.as_ptr().cast_mut().cast(), types.len() as u32)
}
