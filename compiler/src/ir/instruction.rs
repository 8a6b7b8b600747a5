//! Methods for values that are instructions.

use llvm_sys::LLVMTailCallKind;
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMContextRef;

use super::handle::raw_values;
use super::shim::*;
use super::{Block, Builder, Metadata, Opcode, Predicate, Type, Value};

impl Value {
    pub(super) fn context(self) -> LLVMContextRef {
        llvm!(LLVMGetTypeContext(self.ty().raw()))
    }

    pub(crate) fn block(self) -> Block {
        llvm!(Block::from_raw(LLVMGetInstructionParent(
            self.raw_instruction()
        )))
    }

    /// The function that this instruction or argument belongs to.
    pub(crate) fn function(self) -> Self {
        if self.is_argument() {
            return llvm!(Self::from_raw(LLVMGetParamParent(self.raw())));
        }
        self.block().function()
    }

    /// Of any instruction but a terminator.
    pub(crate) fn next(self) -> Self {
        llvm!(Self::from_raw(LLVMGetNextInstruction(
            self.raw_instruction()
        )))
    }

    pub(crate) fn previous(self) -> Option<Self> {
        llvm!(Self::optional(LLVMGetPreviousInstruction(
            self.raw_instruction()
        )))
    }

    pub(crate) fn erase(self) {
        llvm!(LLVMInstructionEraseFromParent(self.raw_instruction()));
    }

    /// Erases any value that is an unused instruction with no effect, and then its operands too.
    pub(crate) fn erase_if_dead(self) {
        llvm!(hipsan_erase_if_dead(self.raw()));
    }

    pub(crate) fn replace_with(self, other: Self) {
        self.replace_uses_with(other);
        self.erase();
    }

    pub(crate) fn move_before(self, position: Self) {
        llvm!(hipsan_move_before(
            self.raw_instruction(),
            position.raw_instruction()
        ));
    }

    /// Moves this instruction and all after it to a new block, which the old one branches to.
    pub(crate) fn split_block_here(self) -> Block {
        llvm!(Block::from_raw(hipsan_split_before(self.raw_instruction())))
    }

    /// Splits the block into what comes before this instruction, itself, and the rest.
    pub(crate) fn isolate(self) -> (Block, Block, Block) {
        let head = self.block();
        let own = self.split_block_here();
        (head, own, self.next().split_block_here())
    }

    /// Adds an empty block that runs before this instruction in the rare case that `condition`
    /// fails, and returns its terminator.
    pub(crate) fn add_cold_block_unless(self, condition: Self) -> Self {
        let head = self.block();
        let tail = self.split_block_here();
        let cold = head.function().append_block();
        Builder::replacing_terminator(head).branch_likely(condition, tail, cold);
        Builder::at_end(cold, self.debug_location()).jump(tail)
    }

    /// Of a memory access, an alloca or a variable. Zero if a variable states none.
    pub(crate) fn alignment(self) -> u64 {
        llvm!(LLVMGetAlignment(self.raw_aligned())).into()
    }

    pub(crate) fn set_alignment(self, bytes: u64) {
        assert!(bytes.is_power_of_two() || bytes == 0 && self.is_variable());
        llvm!(LLVMSetAlignment(self.raw_aligned(), bytes as u32));
    }

    /// An operation on integers that cannot trap, or a change of their width.
    pub(crate) fn is_arithmetic(self) -> bool {
        use Opcode::*;
        matches!(
            self.opcode(),
            Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMLShr | LLVMAShr)
                | Some(LLVMAnd | LLVMOr | LLVMXor | LLVMSExt | LLVMZExt | LLVMTrunc)
        )
    }

    /// It neither reads nor writes memory, and it returns.
    pub(crate) fn has_no_effect(self) -> bool {
        use Opcode::*;
        match self.opcode() {
            Some(LLVMCall) => self.callee().is_some_and(Value::is_pure),
            Some(LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg) => false,
            Some(LLVMFence | LLVMVAArg) => false,
            _ => true,
        }
    }

    /// Makes one access of a vector for loads, or stores, of one type that lie side by side in this order.
    /// It stands at the first load or the last store. The parts are left, unused.
    pub(crate) fn join_accesses(parts: &[Self]) -> Self {
        let is_like_first = |it: &Self| it.opcode() == parts[0].opcode();
        assert!(parts[0].is(Opcode::LLVMLoad) || parts[0].is(Opcode::LLVMStore));
        assert!(parts.iter().all(is_like_first));
        let (start, count) = raw_values(parts, Self::raw_access);
        llvm!(Self::from_raw(hipsan_join_accesses(start, count)))
    }

    pub(crate) fn is_atomic(self) -> bool {
        llvm!(LLVMIsAtomic(self.raw_instruction())) != 0
    }

    /// Of a load, a store, an atomic or a memory intrinsic.
    pub(crate) fn make_volatile(self) {
        if self.is_memory_intrinsic() {
            self.set_operand(3, self.operand(3).ty().constant(1));
        } else if !self.is_call() {
            llvm!(LLVMSetVolatile(self.raw_access(), 1));
        }
    }

    /// Of a load or a store.
    pub(crate) fn is_volatile(self) -> bool {
        llvm!(LLVMGetVolatile(self.raw_access())) != 0
    }

    /// Whether this is an `or` whose operands have no bit in common, and so a sum.
    pub(crate) fn is_disjoint(self) -> bool {
        self.is(Opcode::LLVMOr) && llvm!(LLVMGetIsDisjoint(self.raw_instruction())) != 0
    }

    pub(crate) fn allocated_type(self) -> Type {
        llvm!(Type::from_raw(LLVMGetAllocatedType(self.raw_alloca())))
    }

    /// Whether this is an alloca of constant size in the entry block.
    pub(crate) fn is_static_alloca(self) -> bool {
        self.is(Opcode::LLVMAlloca)
            && self.operand(0).as_integer().is_some()
            && self.block() == self.function().entry()
    }

    /// `None` unless this is a comparison of integers.
    pub(crate) fn predicate(self) -> Option<Predicate> {
        let is_comparison = self.is_instruction() && self.is(Opcode::LLVMICmp);
        is_comparison.then(|| llvm!(LLVMGetICmpPredicate(self.raw())))
    }

    /// The one that holds whenever [`Self::predicate`] does not.
    pub(crate) fn inverse_predicate(self) -> Option<Predicate> {
        use Predicate::*;
        self.predicate().map(|predicate| match predicate {
            LLVMIntEQ => LLVMIntNE,
            LLVMIntNE => LLVMIntEQ,
            LLVMIntUGT => LLVMIntULE,
            LLVMIntUGE => LLVMIntULT,
            LLVMIntULT => LLVMIntUGE,
            LLVMIntULE => LLVMIntUGT,
            LLVMIntSGT => LLVMIntSLE,
            LLVMIntSGE => LLVMIntSLT,
            LLVMIntSLT => LLVMIntSGE,
            LLVMIntSLE => LLVMIntSGT,
        })
    }

    /// Of a phi.
    pub(crate) fn incoming_block(self, index: usize) -> Block {
        llvm!(Block::from_raw(LLVMGetIncomingBlock(
            self.raw_phi(),
            self.operand_index(index)
        )))
    }

    pub(crate) fn add_incoming(self, value: Self, block: Block) {
        assert_eq!(self.ty(), value.ty());
        llvm!(LLVMAddIncoming(
            self.raw_phi(),
            &mut value.raw(),
            &mut block.raw(),
            1
        ));
    }

    pub(crate) fn is_call(self) -> bool {
        self.is(Opcode::LLVMCall)
    }

    /// The function, if this is a direct call.
    pub(crate) fn callee(self) -> Option<Self> {
        let called = self
            .is_call()
            .then(|| llvm!(Self::from_raw(LLVMGetCalledValue(self.raw()))))?;
        let resolved = if called.is_alias() {
            called.operand(0)
        } else {
            called
        };
        resolved.is_function().then_some(resolved)
    }

    /// Whether this is a direct call to a function whose name starts with `prefix`.
    pub(crate) fn calls(self, prefix: &str) -> bool {
        self.callee()
            .is_some_and(|callee| callee.name_starts_with(prefix))
    }

    pub(crate) fn is_inline_assembly(self) -> bool {
        self.is_call() && !llvm!(LLVMIsAInlineAsm(LLVMGetCalledValue(self.raw()))).is_null()
    }

    /// The text of inline assembly that only computes its results.
    pub(crate) fn pure_assembly(self) -> Option<String> {
        let assembly = self
            .is_inline_assembly()
            .then(|| llvm!(LLVMGetCalledValue(self.raw())))?;
        let is_pure =
            llvm!(LLVMGetInlineAsmHasSideEffects(assembly) == 0 && hipsan_is_pure_call(self.raw()));
        is_pure.then(|| super::text(|length| llvm!(LLVMGetInlineAsmAsmString(assembly, length))))
    }

    pub(crate) fn is_indirect_call(self) -> bool {
        self.is_call() && self.callee().is_none() && !self.is_inline_assembly()
    }

    pub(crate) fn called_type(self) -> Type {
        llvm!(Type::from_raw(LLVMGetCalledFunctionType(self.raw_call())))
    }

    /// Of a call.
    pub(crate) fn arguments(self) -> Vec<Self> {
        (0..llvm!(LLVMGetNumArgOperands(self.raw_call())))
            .map(|at| self.operand(at as usize))
            .collect()
    }

    pub(crate) fn is_must_tail(self) -> bool {
        llvm!(LLVMGetTailCallKind(self.raw_call())) == LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    /// Of a call: makes it call `callee`, which takes `more` arguments, and returns the new call.
    pub(crate) fn widen_call(self, callee: Self, more: &[Self]) -> Self {
        llvm!(Self::from_raw(hipsan_widen_call(
            self.raw_call(),
            callee.raw_function(),
            raw_values(more, Self::raw).0,
            more.len()
        )))
    }

    /// Of a call: gives it the calling convention and parameter attributes of `function`.
    pub(crate) fn match_convention_of(self, function: Self) {
        llvm!(LLVMSetInstructionCallConv(
            self.raw_call(),
            function.calling_convention()
        ));
        llvm!(hipsan_copy_parameter_attributes(
            self.raw_call(),
            function.raw_function()
        ));
    }

    /// Of an indirect call: adds a direct call for when the pointer is `callee`.
    pub(crate) fn call_directly_if_equal(self, callee: Self) {
        llvm!(hipsan_call_directly_if_equal(
            self.raw_call(),
            callee.raw_function()
        ));
    }

    /// Of a memory intrinsic whose pointers have changed address space.
    pub(crate) fn match_overloads_to_operands(self) {
        llvm!(hipsan_match_overloads_to_operands(
            self.raw_memory_intrinsic()
        ));
    }

    /// Of a call: promises that it only computes its result.
    pub(crate) fn make_pure(self) {
        // The value of this attribute lists the memory that is touched.
        self.add_attribute("memory");
        self.add_attribute("nounwind");
        self.add_attribute("willreturn");
    }

    /// Of a call: promises that it changes nothing that the program can see.
    pub(crate) fn write_only_hidden_memory(self) {
        llvm!(hipsan_write_only_hidden_memory(self.raw_call()));
    }

    pub(super) fn metadata_kind(self, kind: &str) -> u32 {
        llvm!(LLVMGetMDKindIDInContext(
            self.context(),
            kind.as_ptr().cast(),
            kind.len() as u32
        ))
    }

    /// The operands of the node of this kind, if one is attached. Each is a constant, or metadata.
    pub(crate) fn metadata(self, kind: &str) -> Option<Vec<Self>> {
        let node = llvm!(Self::optional(LLVMGetMetadata(
            self.raw_instruction(),
            self.metadata_kind(kind)
        )))?;
        Some(node.node_operands())
    }

    pub(crate) fn set_metadata(self, kind: &str, operands: &[Metadata]) {
        let node = Metadata::node(self.context(), operands);
        llvm!(LLVMSetMetadata(
            self.raw_instruction(),
            self.metadata_kind(kind),
            node.raw()
        ));
    }

    pub(crate) fn remove_metadata(self, kind: &str) {
        llvm!(LLVMSetMetadata(
            self.raw_instruction(),
            self.metadata_kind(kind),
            std::ptr::null_mut()
        ));
    }
}
