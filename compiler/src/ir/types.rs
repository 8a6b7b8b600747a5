//! Types, and the constants made from them.

use llvm_sys::LLVMTypeKind::{self, *};
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMTypeRef;

use super::handle::{raw_types, raw_values};
use super::{Type, Value};

impl Type {
    #[track_caller]
    fn raw_as(self, kind: LLVMTypeKind) -> LLVMTypeRef {
        assert_eq!(llvm!(LLVMGetTypeKind(self.raw())), kind);
        self.raw()
    }

    /// Panics unless values of this type have a size.
    #[track_caller]
    pub(super) fn raw_sized(self) -> LLVMTypeRef {
        assert!(self.has_fixed_size(), "a type has no size");
        self.raw()
    }

    /// `None` unless this is a pointer type.
    pub(crate) fn address_space(self) -> Option<u32> {
        (llvm!(LLVMGetTypeKind(self.raw())) == LLVMPointerTypeKind)
            .then(|| llvm!(LLVMGetPointerAddressSpace(self.raw())))
    }

    pub(crate) fn is_pointer(self) -> bool {
        self.address_space().is_some()
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(
            llvm!(LLVMGetTypeKind(self.raw())),
            LLVMIntegerTypeKind
                | LLVMHalfTypeKind
                | LLVMBFloatTypeKind
                | LLVMFloatTypeKind
                | LLVMDoubleTypeKind
        )
    }

    pub(crate) fn is_void(self) -> bool {
        llvm!(LLVMGetTypeKind(self.raw())) == LLVMVoidTypeKind
    }

    pub(crate) fn is_aggregate(self) -> bool {
        matches!(
            llvm!(LLVMGetTypeKind(self.raw())),
            LLVMStructTypeKind | LLVMArrayTypeKind
        )
    }

    /// Whether values of this type have a size that is known at compile time.
    pub(crate) fn has_fixed_size(self) -> bool {
        llvm!(
            LLVMTypeIsSized(self.raw()) != 0
                && LLVMGetTypeKind(self.raw()) != LLVMScalableVectorTypeKind
        )
    }

    /// The element type of a vector; any other type itself.
    pub(crate) fn scalar(self) -> Self {
        match llvm!(LLVMGetTypeKind(self.raw())) {
            LLVMVectorTypeKind => llvm!(Self::from_raw(LLVMGetElementType(self.raw()))),
            _ => self,
        }
    }

    /// Of an integer type.
    pub(crate) fn bits(self) -> u32 {
        llvm!(LLVMGetIntTypeWidth(self.raw_as(LLVMIntegerTypeKind)))
    }

    pub(crate) fn array(self, length: u64) -> Self {
        llvm!(Self::from_raw(LLVMArrayType2(self.raw(), length)))
    }

    pub(crate) fn vector(self, length: u32) -> Self {
        llvm!(Self::from_raw(LLVMVectorType(self.raw(), length)))
    }

    /// The type of a function that returns this type.
    pub(crate) fn function(self, parameters: &[Type]) -> Self {
        let (start, count) = raw_types(parameters);
        llvm!(Self::from_raw(LLVMFunctionType(
            self.raw(),
            start,
            count,
            0
        )))
    }

    /// Of a function type.
    pub(crate) fn is_variadic(self) -> bool {
        llvm!(LLVMIsFunctionVarArg(self.raw_as(LLVMFunctionTypeKind))) != 0
    }

    /// Of a function type.
    pub(super) fn parameter_count(self) -> usize {
        llvm!(LLVMCountParamTypes(self.raw_as(LLVMFunctionTypeKind))) as usize
    }

    /// Of a function type.
    pub(crate) fn result(self) -> Self {
        llvm!(Self::from_raw(LLVMGetReturnType(
            self.raw_as(LLVMFunctionTypeKind)
        )))
    }

    /// Of an integer type. Bits that do not fit are dropped.
    pub(crate) fn constant(self, value: u64) -> Value {
        let fitting = value & (u64::MAX >> 64u32.saturating_sub(self.bits()));
        llvm!(Value::from_raw(LLVMConstInt(self.raw(), fitting, 0)))
    }

    pub(crate) fn zero(self) -> Value {
        llvm!(Value::from_raw(LLVMConstNull(self.raw_sized())))
    }

    pub(crate) fn poison(self) -> Value {
        llvm!(Value::from_raw(LLVMGetPoison(self.raw())))
    }

    /// A constant array of elements of this type.
    pub(crate) fn constant_array(self, elements: &[Value]) -> Value {
        assert!(elements.iter().all(|element| element.ty() == self));
        let (start, count) = raw_values(elements, Value::raw_constant);
        llvm!(Value::from_raw(LLVMConstArray2(
            self.raw(),
            start,
            count.into()
        )))
    }
}
