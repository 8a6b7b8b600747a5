//! Emits instructions.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMBuilderRef;
use llvm_sys::{LLVMAtomicRMWBinOp, LLVMInlineAsmDialect};

use super::handle::raw_values;
use super::{Block, DebugLocation, Module, Opcode, Ordering, Predicate, Type, UNNAMED, Value};

/// Its loads and stores have `!nosanitize`, so that no pass checks them.
pub(crate) struct Builder {
    raw: LLVMBuilderRef,
    block: Block,
    /// What it emits before. `None` at the end of the block.
    position: Option<Value>,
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
            assert_eq!(left.ty(), right.ty());
            llvm!(Value::from_raw($build(self.raw(), left.raw(), right.raw(), UNNAMED)))
        }
    )*};
}

impl Builder {
    fn new(block: Block, position: Option<Value>, location: Option<DebugLocation>) -> Self {
        let function = block.function();
        let module = function.module();
        let raw = llvm!(LLVMCreateBuilderInContext(module.context()));
        let builder = Self {
            raw,
            block,
            position,
            module,
        };
        builder.set_location(location.or(function.opening_location()));
        let position = position.map_or(std::ptr::null_mut(), Value::raw_instruction);
        llvm!(LLVMPositionBuilder(raw, block.raw(), position));
        builder
    }

    /// Panics if its place has been erased.
    fn raw(&self) -> LLVMBuilderRef {
        self.block.raw();
        self.position.map(Value::raw_instruction);
        self.raw
    }

    /// Emits before `instruction`, at its source location.
    pub(crate) fn before(instruction: Value) -> Self {
        Self::new(
            instruction.block(),
            Some(instruction),
            instruction.debug_location(),
        )
    }

    /// Emits a value for `user`: just before it, or in the function's entry if `is_early`.
    pub(crate) fn for_use(user: Value, is_early: bool) -> Self {
        let entry = user.function().entry();
        Self::before(match is_early && user.block() != entry {
            true => entry.terminator(),
            false => user,
        })
    }

    pub(crate) fn at_end(block: Block, location: Option<DebugLocation>) -> Self {
        Self::new(block, None, location)
    }

    /// Emits a block's terminator in place of the one that it has.
    pub(crate) fn replacing_terminator(block: Block) -> Self {
        let location = block.terminator().debug_location();
        block.terminator().erase();
        Self::at_end(block, location)
    }

    pub(crate) fn function(&self) -> Value {
        self.block.function()
    }

    fn set_location(&self, location: Option<DebugLocation>) {
        let raw = location.map_or(std::ptr::null_mut(), |location| location.raw());
        llvm!(LLVMSetCurrentDebugLocation2(self.raw(), raw));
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
            _ if left.ty() != right.ty() => panic!("a sum of two types"),
            _ => llvm!(Value::from_raw(LLVMBuildAdd(
                self.raw(),
                left.raw(),
                right.raw(),
                UNNAMED
            ))),
        }
    }

    pub(crate) fn sub(&self, left: Value, right: Value) -> Value {
        assert_eq!(left.ty(), right.ty());
        if left == right {
            return left.ty().zero();
        }
        llvm!(Value::from_raw(LLVMBuildSub(
            self.raw(),
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    /// `left` is not negative.
    pub(crate) fn saturating_sub(&self, left: Value, right: u64) -> Value {
        let ty = left.ty();
        match left.as_integer() {
            _ if right == 0 => left,
            Some(known @ 0..) => ty.constant((known as u64).saturating_sub(right)),
            _ => self.sub_or_zero(left, ty.constant(right)),
        }
    }

    /// Neither is negative. `llvm.usub.sat` takes half as many scalar instructions again.
    pub(crate) fn sub_or_zero(&self, left: Value, right: Value) -> Value {
        let (ty, difference) = (left.ty(), self.sub(left, right));
        let sign = self.shift_right_signed(difference, ty.constant((ty.bits() - 1).into()));
        self.and(difference, self.xor(sign, ty.constant(u64::MAX)))
    }

    pub(crate) fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        assert_eq!(left.ty(), right.ty());
        llvm!(Value::from_raw(LLVMBuildICmp(
            self.raw(),
            predicate,
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    pub(crate) fn is_zero(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntEQ, value, value.ty().zero())
    }

    pub(crate) fn is_not_zero(&self, value: Value) -> Value {
        self.compare(Predicate::LLVMIntNE, value, value.ty().zero())
    }

    pub(crate) fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        assert_eq!(then.ty(), otherwise.ty());
        llvm!(Value::from_raw(LLVMBuildSelect(
            self.raw(),
            condition.raw(),
            then.raw(),
            otherwise.raw(),
            UNNAMED
        )))
    }

    /// Truncates or zero-extends.
    pub(crate) fn resize(&self, value: Value, ty: Type) -> Value {
        let is_widened = value.is(Opcode::LLVMSExt) || value.is(Opcode::LLVMZExt);
        if is_widened && value.operand(0).ty() == ty {
            return value.operand(0);
        }
        llvm!(Value::from_raw(LLVMBuildIntCast2(
            self.raw(),
            value.raw(),
            ty.raw(),
            0,
            UNNAMED
        )))
    }

    /// Truncates or sign-extends.
    pub(crate) fn resize_signed(&self, value: Value, ty: Type) -> Value {
        llvm!(Value::from_raw(LLVMBuildIntCast2(
            self.raw(),
            value.raw(),
            ty.raw(),
            1,
            UNNAMED
        )))
    }

    /// Between pointers, or between a pointer and an integer.
    pub(crate) fn cast(&self, value: Value, ty: Type) -> Value {
        let build = match (value.ty().is_pointer(), ty.is_pointer()) {
            (false, true) => LLVMBuildIntToPtr,
            (false, false) => return self.resize(value, ty),
            (true, _) => LLVMBuildPointerCast,
        };
        llvm!(Value::from_raw(build(
            self.raw(),
            value.raw(),
            ty.raw(),
            UNNAMED
        )))
    }

    /// The pointer's address in the flat address space, as an `i64`.
    pub(crate) fn flat_address(&self, pointer: Value) -> Value {
        self.cast(
            self.cast(pointer, self.module.pointer(0)),
            self.module.int(64),
        )
    }

    /// Adds `bytes`, an integer, to a pointer.
    pub(crate) fn offset(&self, pointer: Value, bytes: Value) -> Value {
        if bytes.is_zero() {
            return pointer;
        }
        let byte = self.module.int(8).raw();
        llvm!(Value::from_raw(LLVMBuildGEP2(
            self.raw(),
            byte,
            pointer.raw(),
            &mut bytes.raw(),
            1,
            UNNAMED
        )))
    }

    /// Adds `index * scale` bytes to a pointer.
    pub(crate) fn scaled_offset(&self, pointer: Value, index: Value, scale: i64) -> Value {
        if scale < 0 {
            let ty = self.module.address_type(pointer);
            return self.offset(
                pointer,
                self.mul(self.resize_signed(index, ty), ty.constant(scale as u64)),
            );
        }
        // With the type that the program steps by, LLVM sees where both compute the same.
        let element = (index.element_types())
            .find(|&ty| ty.has_fixed_size() && self.module.size_of(ty) == scale as u64)
            .unwrap_or_else(|| self.module.int(8).array(scale as u64))
            .raw();
        llvm!(Value::from_raw(LLVMBuildGEP2(
            self.raw(),
            element,
            pointer.raw(),
            &mut index.raw(),
            1,
            UNNAMED
        )))
    }

    pub(crate) fn copy(&self, instruction: Value) -> Value {
        let copy = llvm!(LLVMInstructionClone(instruction.raw_instruction()));
        llvm!(LLVMInsertIntoBuilder(self.raw(), copy));
        llvm!(Value::from_raw(copy))
    }

    pub(crate) fn freeze(&self, value: Value) -> Value {
        llvm!(Value::from_raw(LLVMBuildFreeze(
            self.raw(),
            value.raw(),
            UNNAMED
        )))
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
            self.raw(),
            vector.raw(),
            ty.vector(count as u32).raw(),
            UNNAMED
        ));
        let index = self.module.i32(index);
        llvm!(Value::from_raw(LLVMBuildExtractElement(
            self.raw(),
            view,
            index.raw(),
            UNNAMED
        )))
    }

    pub(crate) fn insert_value(&self, aggregate: Value, value: Value, index: u32) -> Value {
        llvm!(Value::from_raw(LLVMBuildInsertValue(
            self.raw(),
            aggregate.raw(),
            value.raw(),
            index,
            UNNAMED
        )))
    }

    pub(crate) fn alloca(&self, ty: Type, alignment: u64) -> Value {
        let alloca = llvm!(Value::from_raw(LLVMBuildAlloca(
            self.raw(),
            ty.raw(),
            UNNAMED
        )));
        alloca.set_alignment(alignment);
        alloca
    }

    pub(crate) fn dynamic_alloca(&self, bytes: Value, alignment: u64) -> Value {
        let byte = self.module.int(8).raw();
        let alloca = llvm!(Value::from_raw(LLVMBuildArrayAlloca(
            self.raw(),
            byte,
            bytes.raw(),
            UNNAMED
        )));
        alloca.set_alignment(alignment);
        alloca
    }

    fn unchecked(access: Value) -> Value {
        access.set_metadata("nosanitize", &[]);
        access
    }

    pub(crate) fn load(&self, ty: Type, pointer: Value) -> Value {
        Self::unchecked(llvm!(Value::from_raw(LLVMBuildLoad2(
            self.raw(),
            ty.raw(),
            pointer.raw(),
            UNNAMED
        ))))
    }

    /// A load from memory that may be taken not to change while the kernel runs.
    pub(crate) fn invariant_load(&self, ty: Type, pointer: Value) -> Value {
        let load = self.load(ty, pointer);
        load.set_metadata("invariant.load", &[]);
        load
    }

    pub(crate) fn store(&self, value: Value, pointer: Value) -> Value {
        Self::unchecked(llvm!(Value::from_raw(LLVMBuildStore(
            self.raw(),
            value.raw(),
            pointer.raw()
        ))))
    }

    /// With acquire and release ordering. Returns the value before.
    pub(crate) fn atomic_add(&self, pointer: Value, value: Value, scope: &str) -> Value {
        Self::unchecked(llvm!(Value::from_raw(LLVMBuildAtomicRMWSyncScope(
            self.raw(),
            LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpAdd,
            pointer.raw(),
            value.raw(),
            Ordering::LLVMAtomicOrderingAcquireRelease,
            self.module.sync_scope(scope)
        ))))
    }

    pub(crate) fn fence(&self, ordering: Ordering, scope: &str) {
        llvm!(LLVMBuildFenceSyncScope(
            self.raw(),
            ordering,
            self.module.sync_scope(scope),
            UNNAMED
        ));
    }

    pub(crate) fn call_as(&self, signature: Type, callee: Value, arguments: &[Value]) -> Value {
        let parameters = signature.parameter_count();
        assert!(
            arguments.len() == parameters
                || signature.is_variadic() && arguments.len() > parameters
        );
        let (start, count) = raw_values(arguments, Value::raw);
        llvm!(Value::from_raw(LLVMBuildCall2(
            self.raw(),
            signature.raw(),
            callee.raw(),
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

    /// Passes `value` through empty assembly, so that LLVM knows nothing of the result.
    pub(crate) fn hide(&self, value: Value, constraints: &str) -> Value {
        self.call_assembly(value.ty(), "", constraints, &[value], true)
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
            signature.raw(),
            code.as_ptr().cast(),
            code.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            has_side_effects.into(),
            0,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        self.call_as(signature, llvm!(Value::from_raw(assembly)), operands)
    }

    pub(crate) fn phi(&self, ty: Type, incoming: &[(Value, Block)]) -> Value {
        let phi = llvm!(Value::from_raw(LLVMBuildPhi(self.raw(), ty.raw(), UNNAMED)));
        incoming
            .iter()
            .for_each(|&(value, block)| phi.add_incoming(value, block));
        phi
    }

    pub(crate) fn jump(&self, block: Block) -> Value {
        llvm!(Value::from_raw(LLVMBuildBr(self.raw(), block.raw())))
    }

    pub(crate) fn branch(&self, condition: Value, then: Block, otherwise: Block) -> Value {
        llvm!(Value::from_raw(LLVMBuildCondBr(
            self.raw(),
            condition.raw(),
            then.raw(),
            otherwise.raw()
        )))
    }

    /// A branch that nearly always goes to `then`.
    pub(crate) fn branch_likely(&self, condition: Value, then: Block, otherwise: Block) {
        self.branch_with_odds(1 << 20, condition, then, otherwise);
    }

    /// A branch that goes to `then` so many times as often. `shim/sinking.cpp` lets no arithmetic sink past it.
    pub(crate) fn branch_with_odds(
        &self,
        odds: u32,
        condition: Value,
        then: Block,
        otherwise: Block,
    ) {
        let weight = |weight| self.module.i32(weight).as_metadata();
        let kind = self.module.metadata_string("branch_weights");
        self.branch(condition, then, otherwise)
            .set_metadata("prof", &[kind, weight(odds), weight(1)]);
    }

    /// Returns `value`, or nothing if it is of type void.
    pub(crate) fn ret(&self, value: Option<Value>) {
        llvm!(match value.filter(|value| !value.ty().is_void()) {
            Some(value) => LLVMBuildRet(self.raw(), value.raw()),
            None => LLVMBuildRetVoid(self.raw()),
        });
    }
}
