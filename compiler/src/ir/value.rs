//! What all values have in common, and constants.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMValueRef;

use super::{Opcode, Type, bytes, list, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct Value(pub(super) LLVMValueRef);

macro_rules! kind_tests {
    ($($name:ident: $test:ident,)*) => {$(
        pub(crate) fn $name(self) -> bool {
            !llvm!($test(self.0)).is_null()
        }
    )*};
}

impl Value {
    /// # Safety
    /// `raw` is a value of a module that is not otherwise used while the handle is.
    pub(crate) unsafe fn from_raw(raw: LLVMValueRef) -> Self {
        Self(raw)
    }

    pub(super) fn optional(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    kind_tests! {
        is_instruction: LLVMIsAInstruction,
        is_argument: LLVMIsAArgument,
        is_constant: LLVMIsAConstant,
        is_function: LLVMIsAFunction,
        is_variable: LLVMIsAGlobalVariable,
        is_alias: LLVMIsAGlobalAlias,
        is_undefined: LLVMIsAUndefValue,
        is_memory_intrinsic: LLVMIsAMemIntrinsic,
    }

    pub(crate) fn ty(self) -> Type {
        Type(llvm!(LLVMTypeOf(self.0)))
    }

    /// `None` unless this is a pointer.
    pub(crate) fn address_space(self) -> Option<u32> {
        self.ty().address_space()
    }

    pub(crate) fn name(self) -> String {
        text(|length| llvm!(LLVMGetValueName2(self.0, length)))
    }

    pub(crate) fn set_name(self, name: &str) {
        llvm!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    /// Of an instruction or a constant expression; `None` for anything else.
    pub(crate) fn opcode(self) -> Option<Opcode> {
        if self.is_instruction() {
            return Some(llvm!(LLVMGetInstructionOpcode(self.0)));
        }
        Self::optional(llvm!(LLVMIsAConstantExpr(self.0)))
            .map(|_| llvm!(LLVMGetConstOpcode(self.0)))
    }

    pub(crate) fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub(crate) fn operand(self, index: usize) -> Self {
        Self(llvm!(LLVMGetOperand(self.0, index as u32)))
    }

    pub(crate) fn operands(self) -> Vec<Self> {
        let count = usize::try_from(llvm!(LLVMGetNumOperands(self.0))).unwrap_or(0);
        (0..count).map(|index| self.operand(index)).collect()
    }

    pub(crate) fn set_operand(self, index: usize, value: Self) {
        llvm!(LLVMSetOperand(self.0, index as u32, value.0));
    }

    /// One entry for each use.
    pub(crate) fn users(self) -> Vec<Self> {
        list(llvm!(LLVMGetFirstUse(self.0)), LLVMGetNextUse, |edge| {
            Self(llvm!(LLVMGetUser(edge)))
        })
    }

    pub(crate) fn replace_operand(self, old: Self, new: Self) {
        let operands = self.operands().into_iter().enumerate();
        operands
            .filter(|&(_, operand)| operand == old)
            .for_each(|(index, _)| self.set_operand(index, new));
    }

    pub(crate) fn replace_uses_with(self, other: Self) {
        llvm!(LLVMReplaceAllUsesWith(self.0, other.0));
    }

    /// The value, sign-extended, if this is an integer constant of at most 64 bits.
    pub(crate) fn as_integer(self) -> Option<i64> {
        Self::optional(llvm!(LLVMIsAConstantInt(self.0)))?;
        (self.ty().scalar() == self.ty() && self.ty().bits() <= 64)
            .then(|| llvm!(LLVMConstIntGetSExtValue(self.0)))
    }

    pub(crate) fn is_zero(self) -> bool {
        llvm!(LLVMIsNull(self.0)) != 0
    }

    /// The contents, if this is a constant array of bytes.
    pub(crate) fn as_bytes(self) -> Option<Vec<u8>> {
        Self::optional(llvm!(LLVMIsAConstantDataArray(self.0)))?;
        (llvm!(LLVMIsConstantString(self.0)) != 0)
            .then(|| bytes(|length| llvm!(LLVMGetAsString(self.0, length))))
    }

    /// Of a constant array that has an element at `index`.
    pub(crate) fn element(self, index: usize) -> Self {
        Self(llvm!(LLVMGetAggregateElement(self.0, index as u32)))
    }

    /// The text, if this points to a constant C string.
    pub(crate) fn pointed_to_string(self) -> Option<String> {
        let variable = Some(self.without_casts()).filter(|value| value.is_variable())?;
        let contents = variable.initializer()?.as_bytes()?;
        Some(String::from_utf8_lossy(contents.strip_suffix(&[0])?).into_owned())
    }

    pub(crate) fn is_pointer_cast(self) -> bool {
        matches!(
            self.opcode(),
            Some(Opcode::LLVMAddrSpaceCast | Opcode::LLVMBitCast)
        ) && self.operand(0).ty().is_pointer()
    }

    pub(crate) fn without_casts(mut self) -> Self {
        while self.is_pointer_cast() {
            self = self.operand(0);
        }
        self
    }

    /// Of a constant pointer.
    pub(crate) fn constant_cast(self, pointer: Type) -> Self {
        Self(llvm!(LLVMConstPointerCast(self.0, pointer.0)))
    }

    /// Of a constant integer.
    pub(crate) fn constant_pointer(self, pointer: Type) -> Self {
        Self(llvm!(LLVMConstIntToPtr(self.0, pointer.0)))
    }
}

/// LLVM only reads through the pointer.
pub(super) fn raw_values(values: &[Value]) -> (*mut LLVMValueRef, u32) {
    (values.as_ptr().cast_mut().cast(), values.len() as u32)
}
