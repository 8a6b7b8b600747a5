//! Methods for values that are functions, their attributes, and basic blocks.

use llvm_sys::LLVMAttributeFunctionIndex as WHOLE_FUNCTION;
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMAttributeRef;

use super::handle::raw_types;
use super::handle::raw_values;
use super::shim::*;
use super::{Block, Module, Opcode, Type, UNNAMED, Value, list, text};

impl Block {
    pub(crate) fn function(self) -> Value {
        llvm!(Value::from_raw(LLVMGetBasicBlockParent(self.raw())))
    }

    pub(crate) fn instructions(self) -> Vec<Value> {
        llvm!(list(
            LLVMGetFirstInstruction(self.raw()),
            LLVMGetNextInstruction,
            |raw| Value::from_raw(raw)
        ))
    }

    pub(crate) fn first(self) -> Value {
        llvm!(Value::from_raw(LLVMGetFirstInstruction(self.raw())))
    }

    pub(crate) fn first_after_phis(self) -> Value {
        let mut instruction = self.first();
        while instruction.is(Opcode::LLVMPHI) {
            instruction = instruction.next();
        }
        instruction
    }

    pub(crate) fn terminator(self) -> Value {
        llvm!(Value::from_raw(LLVMGetBasicBlockTerminator(self.raw())))
    }

    /// The branch that leads here, if there is just one.
    pub(crate) fn only_way_in(self) -> Option<Value> {
        let block = llvm!(Value::from_raw(LLVMBasicBlockAsValue(self.raw())));
        match block.users()[..] {
            [branch] => Some(branch).filter(|it| it.is_instruction()),
            _ => None,
        }
    }

    pub(crate) fn successors(self) -> Vec<Self> {
        let terminator = self.terminator().raw_instruction();
        let count = llvm!(LLVMGetNumSuccessors(terminator));
        (0..count)
            .map(|index| llvm!(Self::from_raw(LLVMGetSuccessor(terminator, index))))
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
        llvm!(Module::from_raw(LLVMGetGlobalParent(self.raw_global())))
    }

    pub(crate) fn blocks(self) -> Vec<Block> {
        llvm!(list(
            LLVMGetFirstBasicBlock(self.raw_function()),
            LLVMGetNextBasicBlock,
            |raw| Block::from_raw(raw)
        ))
    }

    pub(crate) fn entry(self) -> Block {
        llvm!(Block::from_raw(LLVMGetFirstBasicBlock(self.raw_function())))
    }

    pub(crate) fn append_block(self) -> Block {
        llvm!(Block::from_raw(LLVMAppendBasicBlockInContext(
            self.context(),
            self.raw_function(),
            UNNAMED
        )))
    }

    pub(crate) fn instructions(self) -> Vec<Self> {
        self.blocks()
            .into_iter()
            .flat_map(Block::instructions)
            .collect()
    }

    /// Those with one of `opcodes`. It makes no handles of the others, and so is much quicker.
    pub(crate) fn instructions_of(self, opcodes: &[Opcode]) -> Vec<Self> {
        let mut found = Vec::new();
        for block in self.blocks() {
            let mut raw = llvm!(LLVMGetFirstInstruction(block.raw()));
            while !raw.is_null() {
                if opcodes.contains(&llvm!(LLVMGetInstructionOpcode(raw))) {
                    found.push(llvm!(Self::from_raw(raw)));
                }
                raw = llvm!(LLVMGetNextInstruction(raw));
            }
        }
        found
    }

    pub(crate) fn call_instructions(self) -> Vec<Self> {
        self.instructions_of(&[Opcode::LLVMCall])
    }

    /// Those that may access memory, which any call may.
    pub(crate) fn memory_instructions(self) -> Vec<Self> {
        use Opcode::*;
        self.instructions_of(&[
            LLVMLoad,
            LLVMStore,
            LLVMCall,
            LLVMAtomicRMW,
            LLVMAtomicCmpXchg,
        ])
    }

    pub(crate) fn parameters(self) -> Vec<Self> {
        llvm!(list(
            LLVMGetFirstParam(self.raw_function()),
            LLVMGetNextParam,
            |raw| Self::from_raw(raw)
        ))
    }

    /// The direct calls to this function.
    pub(crate) fn call_sites(self) -> Vec<Self> {
        let mut calls = self.users();
        calls.retain(|user| user.callee() == Some(self));
        calls.dedup();
        calls
    }

    pub(crate) fn calling_convention(self) -> u32 {
        llvm!(LLVMGetFunctionCallConv(self.raw_function()))
    }

    pub(crate) fn is_intrinsic(self) -> bool {
        llvm!(LLVMGetIntrinsicID(self.raw_function())) != 0
    }

    /// Whether a function is known to touch no memory, not even the hidden kind that stands for effects.
    pub(crate) fn is_pure(self) -> bool {
        llvm!(hipsan_is_pure(self.raw_function()))
    }

    pub(crate) fn has_address_taken(self) -> bool {
        llvm!(hipsan_has_address_taken(self.raw_function()))
    }

    pub(crate) fn erase_function(self) {
        assert!(self.users().is_empty(), "a function is erased while in use");
        llvm!(LLVMDeleteFunction(self.raw_function()));
    }

    /// Leaves a declaration.
    pub(crate) fn delete_body(self) {
        llvm!(hipsan_delete_body(self.raw_function()));
    }

    /// The copy's name is this one's with a number.
    pub(crate) fn copy_function(self) -> Self {
        llvm!(Self::from_raw(hipsan_copy_function(self.raw_function())))
    }

    /// Moves the body to a new, internal, unnamed function that has `more` parameters.
    pub(crate) fn move_body_to_wider_function(self, more: &[Type]) -> Self {
        llvm!(Self::from_raw(hipsan_move_body_to_wider_function(
            self.raw_function(),
            raw_types(more).0,
            more.len()
        )))
    }

    pub(crate) fn remove_unreachable_blocks(self) {
        llvm!(hipsan_remove_unreachable_blocks(self.raw_function()));
    }

    /// Works out what depends only on constants, and drops the branches that are then never taken.
    pub(crate) fn fold_constants(self) {
        llvm!(hipsan_fold_constants(self.raw_function()));
    }

    /// Turns those of `allocas` that allow it into SSA values.
    pub(crate) fn promote_allocas(self, allocas: &[Self]) {
        llvm!(hipsan_promote_allocas(
            self.raw_function(),
            raw_values(allocas, Self::raw_alloca).0,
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
                self.raw_function(),
                WHOLE_FUNCTION,
                name.as_ptr().cast(),
                name.len() as u32
            )),
            kind => llvm!(LLVMGetEnumAttributeAtIndex(
                self.raw_function(),
                WHOLE_FUNCTION,
                kind
            )),
        }
    }

    pub(crate) fn has_attribute(self, name: &str) -> bool {
        !self.attribute(name).is_null()
    }

    /// The value of one of a function's string attributes.
    pub(crate) fn attribute_value(self, name: &str) -> Option<String> {
        assert_eq!(attribute_kind(name), 0);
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
            llvm!(LLVMAddAttributeAtIndex(
                self.raw(),
                WHOLE_FUNCTION,
                attribute
            ));
        } else {
            llvm!(LLVMAddCallSiteAttribute(
                self.raw_call(),
                WHOLE_FUNCTION,
                attribute
            ));
        }
    }

    /// Forgets where the function's variables live, but for those on the stack.
    pub(crate) fn drop_debug_values(self) {
        llvm!(hipsan_drop_debug_values(self.raw_function()));
    }

    /// Forgets which variable an `alloca` holds.
    pub(crate) fn drop_debug_declaration(self) {
        llvm!(hipsan_drop_debug_declaration(self.raw_instruction()));
    }

    /// Of a function: says how often a profile has seen it called.
    pub(crate) fn set_entry_count(self, count: u64) {
        let module = self.module();
        let name = module.metadata_string("function_entry_count");
        let node = super::Metadata::node(self.context(), &[name, module.i64(count).as_metadata()]);
        let kind = self.metadata_kind("prof");
        let node = llvm!(LLVMValueAsMetadata(node.raw()));
        llvm!(LLVMGlobalSetMetadata(self.raw_function(), kind, node));
    }

    /// Of a function or a call.
    pub(crate) fn remove_attribute(self, name: &str) {
        let (start, length) = (name.as_ptr().cast(), name.len() as u32);
        llvm!(match (attribute_kind(name), self.is_function()) {
            (0, true) =>
                LLVMRemoveStringAttributeAtIndex(self.raw(), WHOLE_FUNCTION, start, length),
            (0, false) =>
                LLVMRemoveCallSiteStringAttribute(self.raw_call(), WHOLE_FUNCTION, start, length),
            (kind, true) => LLVMRemoveEnumAttributeAtIndex(self.raw(), WHOLE_FUNCTION, kind),
            (kind, false) => LLVMRemoveCallSiteEnumAttribute(self.raw_call(), WHOLE_FUNCTION, kind),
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
        assert_ne!(llvm!(LLVMIsTypeAttribute(found)), 0);
        Some(llvm!(Type::from_raw(LLVMGetTypeAttributeValue(found))))
    }

    /// Of an argument: nothing is written through it.
    pub(crate) fn is_read_only_argument(self) -> bool {
        self.argument_attribute("readonly").is_some()
    }

    /// Of an argument: the alignment that is stated for what it points to.
    pub(crate) fn argument_alignment(self) -> Option<u64> {
        let found = self.argument_attribute("align")?;
        Some(llvm!(LLVMGetEnumAttributeValue(found)))
    }

    /// Of a function.
    pub(crate) fn remove_from_parameters(self, attribute: &str) {
        for index in 1..=self.parameters().len() as u32 {
            llvm!(LLVMRemoveEnumAttributeAtIndex(
                self.raw(),
                index,
                attribute_kind(attribute)
            ));
        }
    }

    fn argument_attribute(self, name: &str) -> Option<LLVMAttributeRef> {
        let function = self.is_argument().then(|| self.function())?;
        // Attributes count parameters from one.
        let number = llvm!(hipsan_parameter_index(self.raw())) + 1;
        let found = llvm!(LLVMGetEnumAttributeAtIndex(
            function.raw(),
            number,
            attribute_kind(name)
        ));
        (!found.is_null()).then_some(found)
    }
}
