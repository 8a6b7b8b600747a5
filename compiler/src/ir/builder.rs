//! Emits instructions.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMBuilderRef;
use llvm_sys::{LLVMAtomicRMWBinOp, LLVMInlineAsmDialect};

use super::value::raw_values;
use super::{Block, DebugLocation, Module, Ordering, Predicate, Type, UNNAMED, Value};

/// Its loads and stores are marked `!nosanitize`, so that no pass checks them.
pub(crate) struct Builder {
    raw: LLVMBuilderRef,
    pub(crate) module: Module,
}

impl Drop for Builder {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.raw));
    }
}

macro_rules! binary {
    ($($name:ident: $build:ident,)*) => {$(
        pub(crate) fn $name(&self, left: Value, right: Value) -> Value {
            Value(llvm!($build(self.raw, left.0, right.0, UNNAMED)))
        }
    )*};
}

impl Builder {
    fn new(function: Value, location: Option<DebugLocation>) -> Self {
        let module = function.module();
        let raw = llvm!(LLVMCreateBuilderInContext(module.context()));
        let builder = Self { raw, module };
        builder.set_location(location.or(function.opening_location()));
        builder
    }

    /// Emits before `instruction`, at its source location.
    pub(crate) fn before(instruction: Value) -> Self {
        let builder = Self::new(instruction.function(), instruction.debug_location());
        llvm!(LLVMPositionBuilder(
            builder.raw,
            instruction.block().0,
            instruction.0
        ));
        builder
    }

    pub(crate) fn at_end(block: Block, location: Option<DebugLocation>) -> Self {
        let builder = Self::new(block.function(), location);
        llvm!(LLVMPositionBuilderAtEnd(builder.raw, block.0));
        builder
    }

    /// Emits a block's terminator in place of the one that it has.
    pub(crate) fn replacing_terminator(block: Block) -> Self {
        let location = block.terminator().debug_location();
        block.terminator().erase();
        Self::at_end(block, location)
    }

    pub(crate) fn function(&self) -> Value {
        Block(llvm!(LLVMGetInsertBlock(self.raw))).function()
    }

    fn set_location(&self, location: Option<DebugLocation>) {
        let raw = location.map_or(std::ptr::null_mut(), |location| location.0);
        llvm!(LLVMSetCurrentDebugLocation2(self.raw, raw));
    }

    binary! {
        mul: LLVMBuildMul,
        and: LLVMBuildAnd,
        or: LLVMBuildOr,
        xor: LLVMBuildXor,
        shift_right_signed: LLVMBuildAShr,
        shift_left: LLVMBuildShl,
        shift_right: LLVMBuildLShr,
    }

    pub(crate) fn add(&self, left: Value, right: Value) -> Value {
        match (left.is_zero(), right.is_zero()) {
            (true, _) => right,
            (_, true) => left,
            _ => Value(llvm!(LLVMBuildAdd(self.raw, left.0, right.0, UNNAMED))),
        }
    }

    pub(crate) fn sub(&self, left: Value, right: Value) -> Value {
        if left == right {
            return left.ty().zero();
        }
        Value(llvm!(LLVMBuildSub(self.raw, left.0, right.0, UNNAMED)))
    }

    /// `left` is not negative.
    pub(crate) fn saturating_sub(&self, left: Value, right: u64) -> Value {
        let ty = left.ty();
        match left.as_integer() {
            _ if right == 0 => left,
            Some(known @ 0..) => ty.constant((known as u64).saturating_sub(right)),
            // `llvm.usub.sat` takes half as many scalar instructions again.
            _ => {
                let difference = self.sub(left, ty.constant(right));
                let sign = self.shift_right_signed(difference, ty.constant((ty.bits() - 1).into()));
                self.and(difference, self.xor(sign, ty.constant(u64::MAX)))
            }
        }
    }

    pub(crate) fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        Value(llvm!(LLVMBuildICmp(
            self.raw, predicate, left.0, right.0, UNNAMED
        )))
    }

    pub(crate) fn is_zero(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntEQ, value, value.ty().zero())
    }

    pub(crate) fn is_not_zero(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntNE, value, value.ty().zero())
    }

    pub(crate) fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        Value(llvm!(LLVMBuildSelect(
            self.raw,
            condition.0,
            then.0,
            otherwise.0,
            UNNAMED
        )))
    }

    /// Truncates or zero-extends.
    pub(crate) fn resize(&self, value: Value, ty: Type) -> Value {
        Value(llvm!(LLVMBuildIntCast2(
            self.raw, value.0, ty.0, 0, UNNAMED
        )))
    }

    /// Truncates or sign-extends.
    pub(crate) fn resize_signed(&self, value: Value, ty: Type) -> Value {
        Value(llvm!(LLVMBuildIntCast2(
            self.raw, value.0, ty.0, 1, UNNAMED
        )))
    }

    /// Between pointers, or between a pointer and an integer.
    pub(crate) fn cast(&self, value: Value, ty: Type) -> Value {
        let build = match (value.ty().is_pointer(), ty.is_pointer()) {
            (false, true) => LLVMBuildIntToPtr,
            (false, false) => return self.resize(value, ty),
            (true, _) => LLVMBuildPointerCast,
        };
        Value(llvm!(build(self.raw, value.0, ty.0, UNNAMED)))
    }

    /// The pointer's address in the flat address space, as an `i64`.
    pub(crate) fn flat_address(&self, pointer: Value) -> Value {
        self.cast(
            self.cast(pointer, self.module.pointer(0)),
            self.module.int(64),
        )
    }

    /// Adds `bytes`, an integer, to a pointer.
    pub(crate) fn offset(&self, pointer: Value, mut bytes: Value) -> Value {
        if bytes.is_zero() {
            return pointer;
        }
        let byte = self.module.int(8).0;
        Value(llvm!(LLVMBuildGEP2(
            self.raw,
            byte,
            pointer.0,
            &mut bytes.0,
            1,
            UNNAMED
        )))
    }

    /// Adds `index * scale` bytes to a pointer.
    pub(crate) fn scaled_offset(&self, pointer: Value, mut index: Value, scale: i64) -> Value {
        if scale < 0 {
            let ty = self.module.address_type(pointer);
            return self.offset(
                pointer,
                self.mul(self.resize_signed(index, ty), ty.constant(scale as u64)),
            );
        }
        let element = self.module.int(8).array(scale as u64).0;
        Value(llvm!(LLVMBuildGEP2(
            self.raw,
            element,
            pointer.0,
            &mut index.0,
            1,
            UNNAMED
        )))
    }

    pub(crate) fn freeze(&self, value: Value) -> Value {
        Value(llvm!(LLVMBuildFreeze(self.raw, value.0, UNNAMED)))
    }

    pub(crate) fn field(&self, pointer: Value, offset: usize) -> Value {
        self.offset(
            pointer,
            self.module.address_type(pointer).constant(offset as u64),
        )
    }

    /// Takes the bits of `vector` for elements of type `ty`, and picks one.
    pub(crate) fn element(&self, vector: Value, ty: Type, index: u32) -> Value {
        let count = self.module.size_of(vector.ty()) / self.module.size_of(ty);
        let view = llvm!(LLVMBuildBitCast(
            self.raw,
            vector.0,
            ty.vector(count as u32).0,
            UNNAMED
        ));
        let index = self.module.i32(index);
        Value(llvm!(LLVMBuildExtractElement(
            self.raw, view, index.0, UNNAMED
        )))
    }

    pub(crate) fn insert_value(&self, aggregate: Value, value: Value, index: u32) -> Value {
        Value(llvm!(LLVMBuildInsertValue(
            self.raw,
            aggregate.0,
            value.0,
            index,
            UNNAMED
        )))
    }

    pub(crate) fn alloca(&self, ty: Type, alignment: u64) -> Value {
        let alloca = Value(llvm!(LLVMBuildAlloca(self.raw, ty.0, UNNAMED)));
        alloca.set_alignment(alignment);
        alloca
    }

    pub(crate) fn dynamic_alloca(&self, bytes: Value, alignment: u64) -> Value {
        let byte = self.module.int(8).0;
        let alloca = Value(llvm!(LLVMBuildArrayAlloca(
            self.raw, byte, bytes.0, UNNAMED
        )));
        alloca.set_alignment(alignment);
        alloca
    }

    fn unchecked(access: Value) -> Value {
        access.set_metadata("nosanitize", &[]);
        access
    }

    pub(crate) fn load(&self, ty: Type, pointer: Value) -> Value {
        Self::unchecked(Value(llvm!(LLVMBuildLoad2(
            self.raw, ty.0, pointer.0, UNNAMED
        ))))
    }

    /// A load from memory that may be taken not to change while the kernel runs.
    pub(crate) fn invariant_load(&self, ty: Type, pointer: Value) -> Value {
        let load = self.load(ty, pointer);
        load.set_metadata("invariant.load", &[]);
        load
    }

    pub(crate) fn store(&self, value: Value, pointer: Value) -> Value {
        Self::unchecked(Value(llvm!(LLVMBuildStore(self.raw, value.0, pointer.0))))
    }

    /// With acquire and release ordering. Returns the value before.
    pub(crate) fn atomic_add(&self, pointer: Value, value: Value, scope: &str) -> Value {
        Self::unchecked(Value(llvm!(LLVMBuildAtomicRMWSyncScope(
            self.raw,
            LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpAdd,
            pointer.0,
            value.0,
            Ordering::LLVMAtomicOrderingAcquireRelease,
            self.module.sync_scope(scope)
        ))))
    }

    pub(crate) fn fence(&self, ordering: Ordering, scope: &str) {
        llvm!(LLVMBuildFenceSyncScope(
            self.raw,
            ordering,
            self.module.sync_scope(scope),
            UNNAMED
        ));
    }

    fn call_as(&self, signature: Type, callee: Value, arguments: &[Value]) -> Value {
        let (start, count) = raw_values(arguments);
        Value(llvm!(LLVMBuildCall2(
            self.raw,
            signature.0,
            callee.0,
            start,
            count,
            UNNAMED
        )))
    }

    pub(crate) fn call(&self, function: Value, arguments: &[Value]) -> Value {
        self.call_as(function.value_type(), function, arguments)
    }

    /// Calls the function of this name, declaring it if need be.
    pub(crate) fn call_named(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let signature = result.function(&parameters);
        let call = self.call_as(signature, self.module.declare(name, signature), arguments);
        call.add_attribute("nounwind");
        call
    }

    pub(crate) fn intrinsic(&self, name: &str, overloads: &[Type], arguments: &[Value]) -> Value {
        self.call(self.module.intrinsic(name, overloads), arguments)
    }

    /// Inline assembly with no inputs and no side effects.
    pub(crate) fn assembly(&self, result: Type, code: &str, constraints: &str) -> Value {
        self.call_assembly(result, code, constraints, &[], false)
    }

    /// Emits assembly that has no code, only constraints on registers.
    pub(crate) fn constrain(&self, constraints: &str, operands: &[Value]) {
        self.call_assembly(self.module.void(), "", constraints, operands, true);
    }

    pub(super) fn call_assembly(
        &self,
        result: Type,
        code: &str,
        constraints: &str,
        operands: &[Value],
        has_side_effects: bool,
    ) -> Value {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        let signature = result.function(&types);
        let assembly = llvm!(LLVMGetInlineAsm(
            signature.0,
            code.as_ptr().cast(),
            code.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            has_side_effects.into(),
            0,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        self.call_as(signature, Value(assembly), operands)
    }

    pub(crate) fn phi(&self, ty: Type, incoming: &[(Value, Block)]) -> Value {
        let phi = Value(llvm!(LLVMBuildPhi(self.raw, ty.0, UNNAMED)));
        incoming
            .iter()
            .for_each(|&(value, block)| phi.add_incoming(value, block));
        phi
    }

    pub(crate) fn jump(&self, block: Block) -> Value {
        Value(llvm!(LLVMBuildBr(self.raw, block.0)))
    }

    pub(crate) fn branch(&self, condition: Value, then: Block, otherwise: Block) -> Value {
        Value(llvm!(LLVMBuildCondBr(
            self.raw,
            condition.0,
            then.0,
            otherwise.0
        )))
    }

    /// A branch that nearly always goes to `then`.
    pub(crate) fn branch_likely(&self, condition: Value, then: Block, otherwise: Block) {
        let weight = |weight| self.module.i32(weight).as_metadata();
        let weights = [
            self.module.metadata_string("branch_weights"),
            weight(1 << 20),
            weight(1),
        ];
        self.branch(condition, then, otherwise)
            .set_metadata("prof", &weights);
    }

    /// Returns `value`, or nothing if it is of type void.
    pub(crate) fn ret(&self, value: Option<Value>) {
        llvm!(match value.filter(|value| !value.ty().is_void()) {
            Some(value) => LLVMBuildRet(self.raw, value.0),
            None => LLVMBuildRetVoid(self.raw),
        });
    }
}
