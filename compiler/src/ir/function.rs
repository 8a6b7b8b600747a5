//! Methods for values that are functions, their attributes, and basic blocks.

use llvm_sys::LLVMAttributeFunctionIndex as WHOLE_FUNCTION;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMAttributeRef, LLVMBasicBlockRef};

use super::shim::*;
use super::types::raw_types;
use super::value::raw_values;
use super::{Module, Opcode, Type, UNNAMED, Value, list, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block(pub(super) LLVMBasicBlockRef);

impl Block {
    pub(crate) fn function(self) -> Value {
        Value(llvm!(LLVMGetBasicBlockParent(self.0)))
    }

    pub(crate) fn instructions(self) -> Vec<Value> {
        list(
            llvm!(LLVMGetFirstInstruction(self.0)),
            LLVMGetNextInstruction,
            Value,
        )
    }

    pub(crate) fn first(self) -> Value {
        Value(llvm!(LLVMGetFirstInstruction(self.0)))
    }

    pub(crate) fn first_after_phis(self) -> Value {
        let mut instruction = self.first();
        while instruction.is(Opcode::LLVMPHI) {
            instruction = instruction.next();
        }
        instruction
    }

    pub(crate) fn terminator(self) -> Value {
        Value(llvm!(LLVMGetBasicBlockTerminator(self.0)))
    }

    pub(crate) fn successors(self) -> Vec<Self> {
        let terminator = self.terminator().0;
        let count = llvm!(LLVMGetNumSuccessors(terminator));
        (0..count)
            .map(|index| Self(llvm!(LLVMGetSuccessor(terminator, index))))
            .collect()
    }
}

fn attribute_kind(name: &str) -> u32 {
    llvm!(LLVMGetEnumAttributeKindForName(
        name.as_ptr().cast(),
        name.len()
    ))
}

impl Value {
    pub(crate) fn module(self) -> Module {
        Module(llvm!(LLVMGetGlobalParent(self.0)))
    }

    pub(crate) fn blocks(self) -> Vec<Block> {
        list(
            llvm!(LLVMGetFirstBasicBlock(self.0)),
            LLVMGetNextBasicBlock,
            Block,
        )
    }

    pub(crate) fn entry(self) -> Block {
        Block(llvm!(LLVMGetEntryBasicBlock(self.0)))
    }

    pub(crate) fn append_block(self) -> Block {
        Block(llvm!(LLVMAppendBasicBlockInContext(
            self.context(),
            self.0,
            UNNAMED
        )))
    }

    pub(crate) fn instructions(self) -> Vec<Self> {
        self.blocks()
            .into_iter()
            .flat_map(Block::instructions)
            .collect()
    }

    pub(crate) fn parameters(self) -> Vec<Self> {
        list(llvm!(LLVMGetFirstParam(self.0)), LLVMGetNextParam, Self)
    }

    /// The direct calls to this function.
    pub(crate) fn call_sites(self) -> Vec<Self> {
        let mut calls = self.users();
        calls.retain(|user| user.callee() == Some(self));
        calls.dedup();
        calls
    }

    pub(crate) fn calling_convention(self) -> u32 {
        llvm!(LLVMGetFunctionCallConv(self.0))
    }

    pub(crate) fn is_intrinsic(self) -> bool {
        llvm!(LLVMGetIntrinsicID(self.0)) != 0
    }

    pub(crate) fn has_address_taken(self) -> bool {
        llvm!(hipsan_has_address_taken(self.0))
    }

    pub(crate) fn erase_function(self) {
        llvm!(LLVMDeleteFunction(self.0));
    }

    /// Leaves a declaration.
    pub(crate) fn delete_body(self) {
        llvm!(hipsan_delete_body(self.0));
    }

    /// Moves the body to a new, internal, unnamed function that has `more` parameters.
    pub(crate) fn move_body_to_wider_function(self, more: &[Type]) -> Self {
        Self(llvm!(hipsan_move_body_to_wider_function(
            self.0,
            raw_types(more).0,
            more.len()
        )))
    }

    pub(crate) fn remove_unreachable_blocks(self) {
        llvm!(hipsan_remove_unreachable_blocks(self.0));
    }

    /// Turns those of `allocas` that allow it into SSA values.
    pub(crate) fn promote_allocas(self, allocas: &[Self]) {
        llvm!(hipsan_promote_allocas(
            self.0,
            raw_values(allocas).0,
            allocas.len()
        ));
    }

    /// Moves the static allocas to the top, where splitting blocks cannot make them dynamic, and
    /// returns the first instruction after them.
    pub(crate) fn gather_static_allocas(self) -> Self {
        let (allocas, others): (Vec<_>, Vec<_>) = self
            .entry()
            .instructions()
            .into_iter()
            .partition(|value| value.is_static_alloca());
        let first_other = others.first().copied().unwrap_or(self.entry().terminator());
        allocas
            .into_iter()
            .for_each(|alloca| alloca.move_before(first_other));
        first_other
    }

    fn attribute(self, name: &str) -> LLVMAttributeRef {
        match attribute_kind(name) {
            0 => llvm!(LLVMGetStringAttributeAtIndex(
                self.0,
                WHOLE_FUNCTION,
                name.as_ptr().cast(),
                name.len() as u32
            )),
            kind => llvm!(LLVMGetEnumAttributeAtIndex(self.0, WHOLE_FUNCTION, kind)),
        }
    }

    pub(crate) fn has_attribute(self, name: &str) -> bool {
        !self.attribute(name).is_null()
    }

    /// The value of one of a function's string attributes.
    pub(crate) fn attribute_value(self, name: &str) -> Option<String> {
        let attribute = Some(self.attribute(name)).filter(|attribute| !attribute.is_null())?;
        Some(text(|length| {
            llvm!(LLVMGetStringAttributeValue(attribute, length))
        }))
    }

    /// Of a function or a call.
    pub(crate) fn add_attribute(self, name: &str) {
        self.set_attribute(name, "");
    }

    /// Of a function or a call. Only string attributes take a value.
    pub(crate) fn set_attribute(self, name: &str, value: &str) {
        let attribute = match attribute_kind(name) {
            0 => llvm!(LLVMCreateStringAttribute(
                self.context(),
                name.as_ptr().cast(),
                name.len() as u32,
                value.as_ptr().cast(),
                value.len() as u32
            )),
            kind => llvm!(LLVMCreateEnumAttribute(self.context(), kind, 0)),
        };
        if self.is_function() {
            llvm!(LLVMAddAttributeAtIndex(self.0, WHOLE_FUNCTION, attribute));
        } else {
            llvm!(LLVMAddCallSiteAttribute(self.0, WHOLE_FUNCTION, attribute));
        }
    }

    /// Of a function or a call.
    pub(crate) fn remove_attribute(self, name: &str) {
        let (start, length) = (name.as_ptr().cast(), name.len() as u32);
        llvm!(match (attribute_kind(name), self.is_function()) {
            (0, true) => LLVMRemoveStringAttributeAtIndex(self.0, WHOLE_FUNCTION, start, length),
            (0, false) => LLVMRemoveCallSiteStringAttribute(self.0, WHOLE_FUNCTION, start, length),
            (kind, true) => LLVMRemoveEnumAttributeAtIndex(self.0, WHOLE_FUNCTION, kind),
            (kind, false) => LLVMRemoveCallSiteEnumAttribute(self.0, WHOLE_FUNCTION, kind),
        });
    }

    /// Of a function or a call: drops LLVM's conclusions that it has no side effects.
    pub(crate) fn forget_effects(self) {
        for name in ["memory", "speculatable", "nosync"] {
            self.remove_attribute(name);
        }
    }

    /// Of an argument: the type in its `byval` or `byref` attribute, as `name` chooses.
    pub(crate) fn argument_type_attribute(self, name: &str) -> Option<Type> {
        let found = self.argument_attribute(name)?;
        Some(Type(llvm!(LLVMGetTypeAttributeValue(found))))
    }

    /// Of an argument: the alignment that is stated for what it points to.
    pub(crate) fn argument_alignment(self) -> Option<u64> {
        let found = self.argument_attribute("align")?;
        Some(llvm!(LLVMGetEnumAttributeValue(found)))
    }

    fn argument_attribute(self, name: &str) -> Option<LLVMAttributeRef> {
        let function = self.function();
        let index = function
            .parameters()
            .iter()
            .position(|&parameter| parameter == self)? as u32;
        let found = llvm!(LLVMGetEnumAttributeAtIndex(
            function.0,
            index + 1,
            attribute_kind(name)
        ));
        (!found.is_null()).then_some(found)
    }
}
