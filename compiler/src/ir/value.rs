//! What all values have in common, and constants.

use std::iter::successors;

use llvm_sys::core::*;

use super::{Opcode, Type, Value, bytes, list, text};

macro_rules! kind_tests {
    ($($name:ident: $test:ident,)*) => {$(
        pub(crate) fn $name(self) -> bool {
            !llvm!($test(self.raw())).is_null()
        }
    )*};
}

impl Value {
    kind_tests! {
        is_instruction: LLVMIsAInstruction,
        is_argument: LLVMIsAArgument,
        is_constant: LLVMIsAConstant,
        is_user: LLVMIsAUser,
        is_function: LLVMIsAFunction,
        is_variable: LLVMIsAGlobalVariable,
        is_alias: LLVMIsAGlobalAlias,
        is_undefined: LLVMIsAUndefValue,
        is_memory_intrinsic: LLVMIsAMemIntrinsic,
    }

    pub(crate) fn ty(self) -> Type {
        llvm!(Type::from_raw(LLVMTypeOf(self.raw())))
    }

    /// `None` unless this is a pointer.
    pub(crate) fn address_space(self) -> Option<u32> {
        self.ty().address_space()
    }

    pub(crate) fn name(self) -> String {
        text(|length| llvm!(LLVMGetValueName2(self.raw(), length)))
    }

    /// It copies nothing, since this is asked of every call many times.
    pub(super) fn name_starts_with(self, prefix: &str) -> bool {
        let mut length = 0;
        let start = llvm!(LLVMGetValueName2(self.raw(), &mut length));
        length >= prefix.len()
            && llvm!(std::slice::from_raw_parts(start.cast::<u8>(), prefix.len()))
                == prefix.as_bytes()
    }

    pub(crate) fn set_name(self, name: &str) {
        llvm!(LLVMSetValueName2(
            self.raw(),
            name.as_ptr().cast(),
            name.len()
        ));
    }

    /// Of an instruction or a constant expression; `None` for anything else.
    pub(crate) fn opcode(self) -> Option<Opcode> {
        let raw = self.raw();
        if !llvm!(LLVMIsAInstruction(raw)).is_null() {
            return Some(llvm!(LLVMGetInstructionOpcode(raw)));
        }
        (!llvm!(LLVMIsAConstantExpr(raw)).is_null()).then(|| llvm!(LLVMGetConstOpcode(raw)))
    }

    pub(crate) fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    fn operand_count(self) -> usize {
        match self.is_user() {
            true => llvm!(LLVMGetNumOperands(self.raw_user())) as usize,
            false => 0,
        }
    }

    /// `index` as LLVM takes it. Panics if there is no such operand.
    #[track_caller]
    pub(super) fn operand_index(self, index: usize) -> u32 {
        assert!(
            index < self.operand_count(),
            "a value has no operand {index}"
        );
        index as u32
    }

    #[track_caller]
    pub(crate) fn operand(self, index: usize) -> Self {
        llvm!(Self::from_raw(LLVMGetOperand(
            self.raw_user(),
            self.operand_index(index)
        )))
    }

    pub(crate) fn operands(self) -> Vec<Self> {
        (0..self.operand_count())
            .map(|index| self.operand(index))
            .collect()
    }

    /// Of an instruction.
    pub(crate) fn set_operand(self, index: usize, value: Self) {
        llvm!(LLVMSetOperand(
            self.raw_instruction(),
            self.operand_index(index),
            value.raw()
        ));
    }

    /// One entry for each use.
    pub(crate) fn users(self) -> Vec<Self> {
        llvm!(list(LLVMGetFirstUse(self.raw()), LLVMGetNextUse, |edge| {
            Self::from_raw(LLVMGetUser(edge))
        }))
    }

    /// What this has lately been made the only index of.
    pub(super) fn element_types(self) -> impl Iterator<Item = Type> {
        const MAX_USES: usize = 16;
        let first = self
            .is_instruction()
            .then(|| llvm!(LLVMGetFirstUse(self.raw())));
        let edges = successors(first, |&it| {
            (!it.is_null()).then(|| llvm!(LLVMGetNextUse(it)))
        });
        (edges.take_while(|it| !it.is_null()).take(MAX_USES))
            .map(|edge| llvm!(Self::from_raw(LLVMGetUser(edge))))
            .filter(|it| it.is(Opcode::LLVMGetElementPtr) && it.operands().len() == 2)
            .map(|it| llvm!(Type::from_raw(LLVMGetGEPSourceElementType(it.raw()))))
    }

    pub(crate) fn replace_operand(self, old: Self, new: Self) {
        let operands = self.operands().into_iter().enumerate();
        operands
            .filter(|&(_, operand)| operand == old)
            .for_each(|(index, _)| self.set_operand(index, new));
    }

    pub(crate) fn replace_uses_with(self, other: Self) {
        assert_eq!(self.ty(), other.ty(), "a replacement has another type");
        llvm!(LLVMReplaceAllUsesWith(self.raw(), other.raw()));
    }

    /// The value, sign-extended, if this is an integer constant of at most 64 bits.
    pub(crate) fn as_integer(self) -> Option<i64> {
        llvm!(Self::optional(LLVMIsAConstantInt(self.raw())))?;
        (self.ty().scalar() == self.ty() && self.ty().bits() <= 64)
            .then(|| llvm!(LLVMConstIntGetSExtValue(self.raw())))
    }

    pub(crate) fn is_zero(self) -> bool {
        llvm!(LLVMIsNull(self.raw())) != 0
    }

    /// The contents, if this is a constant array of bytes.
    pub(crate) fn as_bytes(self) -> Option<Vec<u8>> {
        llvm!(Self::optional(LLVMIsAConstantDataArray(self.raw())))?;
        (llvm!(LLVMIsConstantString(self.raw())) != 0)
            .then(|| bytes(|length| llvm!(LLVMGetAsString(self.raw(), length))))
    }

    /// Of a constant array that has an element at `index`.
    pub(crate) fn element(self, index: usize) -> Self {
        llvm!(Self::from_raw(LLVMGetAggregateElement(
            self.raw_constant(),
            index as u32
        )))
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
        assert!(self.ty().is_pointer() && pointer.is_pointer());
        llvm!(Self::from_raw(LLVMConstPointerCast(
            self.raw_constant(),
            pointer.raw()
        )))
    }

    /// Of a constant integer.
    pub(crate) fn constant_pointer(self, pointer: Type) -> Self {
        assert!(self.as_integer().is_some() && pointer.is_pointer());
        llvm!(Self::from_raw(LLVMConstIntToPtr(
            self.raw_constant(),
            pointer.raw()
        )))
    }
}
