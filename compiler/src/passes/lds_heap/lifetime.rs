//! Allocates a workgroup's block when its kernel starts, and frees it when the last work-item ends.
//!
//! The work-items are counted rather than met at a final barrier: those that return early would be
//! taken there for arrivals at the barriers of the others.

use hipsan_abi::heap::GRANULE;
use hipsan_abi::info::Action;
use hipsan_abi::symbols::{CHECKED_ALLOC, CHECKED_FREE, OUT_OF_MEMORY, PLAIN_ALLOC, PLAIN_FREE};

use super::layout::BlockShape;
use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Ordering, Predicate, Value};
use crate::passes::heap;
use crate::settings::Passes;
use crate::target::space;

/// The offsets of the anchor's fields: the aligned block, the allocation, and the work-items left.
const BASE: usize = 0;
const ALLOCATION: usize = 8;
const RUNNING: usize = 16;
const SCOPE: &str = "workgroup";

/// The few bytes of real LDS through which a workgroup finds its block.
pub(super) struct Anchor(Value);

impl Anchor {
    pub(super) fn new(module: Module) -> Self {
        let bytes = module.int(8).array(RUNNING as u64 + 4).poison();
        let variable = module.define_internal("__hipsan_lds_block", bytes, space::SHARED);
        variable.set_alignment(8);
        Self(variable)
    }

    pub(super) fn load_base(&self, before: Value) -> Value {
        let builder = Builder::before(before);
        builder.load(
            builder.module.pointer(space::GLOBAL),
            builder.field(self.0, BASE),
        )
    }

    /// `body` is the first instruction of a kernel, after its allocas.
    pub(super) fn manage(&self, context: &mut Context, body: Value, shape: &BlockShape) {
        let returns = body.function().instructions_of(&[Opcode::LLVMRet]);
        self.allocate(context, body, shape);
        for ret in returns {
            self.free_if_last(context, ret);
        }
    }

    fn allocate(&self, context: &mut Context, body: Value, shape: &BlockShape) {
        let module = context.module;
        let (word, half) = (module.int(64), module.int(32));
        let (kernel, entry) = (body.function(), body.block());
        let rest = body.split_block_here();
        let [first, wait, failed, report, give_up] = [(); 5].map(|()| kernel.append_block());
        let at = |block| Builder::at_end(block, None);

        let builder = Builder::replacing_terminator(entry);
        let id = |axis| builder.intrinsic(&format!("llvm.amdgcn.workitem.id.{axis}"), &[], &[]);
        let is_first = builder.is_zero(builder.or(builder.or(id('x'), id('y')), id('z')));
        let slack = shape.alignment.saturating_sub(GRANULE);
        // A heap has no empty blocks.
        let mut size = module.i64((shape.size + slack).max(1));
        if shape.has_dynamic {
            size = builder.add(
                size,
                builder.resize(context.target.dynamic_lds_size(&builder), word),
            );
        }
        builder.branch(is_first, first, wait);

        let builder = at(first);
        let end = builder.jump(wait);
        let builder = Builder::before(end);
        let allocation = call_heap(context, end, [CHECKED_ALLOC, PLAIN_ALLOC], size);
        let rounded = builder.add(allocation, module.i64(slack));
        let base = if slack == 0 {
            allocation
        } else {
            builder.and(rounded, module.i64(!(shape.alignment - 1)))
        };
        builder.store(base, builder.field(self.0, BASE));
        builder.store(allocation, builder.field(self.0, ALLOCATION));
        builder.store(half.zero(), builder.field(self.0, RUNNING));

        let builder = at(wait);
        barrier(&builder);
        builder.atomic_add(builder.field(self.0, RUNNING), module.i32(1), SCOPE);
        barrier(&builder);
        let allocation = builder.load(word, builder.field(self.0, ALLOCATION));
        builder.branch_likely(builder.is_not_zero(allocation), rest, failed);

        let site = module.i32(context.info.site(end, Action::Call).0);
        at(failed).branch(is_first, report, give_up);
        at(report).call_named(OUT_OF_MEMORY, module.void(), &[size, site]);
        at(report).jump(give_up);
        at(give_up).ret(None);
    }

    fn free_if_last(&self, context: &mut Context, ret: Value) {
        let module = context.module;
        let head = ret.block();
        let tail = ret.split_block_here();
        let last = head.function().append_block();
        let builder = Builder::replacing_terminator(head);
        let running =
            builder.atomic_add(builder.field(self.0, RUNNING), module.i32(u32::MAX), SCOPE);
        builder.branch(
            builder.compare(Predicate::LLVMIntEQ, running, module.i32(1)),
            last,
            tail,
        );
        let end = Builder::at_end(last, ret.debug_location()).jump(tail);
        let builder = Builder::before(end);
        let allocation = builder.load(module.int(64), builder.field(self.0, ALLOCATION));
        call_heap(context, end, [CHECKED_FREE, PLAIN_FREE], allocation);
    }
}

fn barrier(builder: &Builder) {
    builder.fence(Ordering::LLVMAtomicOrderingRelease, SCOPE);
    builder.intrinsic("llvm.amdgcn.s.barrier", &[], &[]);
    builder.fence(Ordering::LLVMAtomicOrderingAcquire, SCOPE);
}

/// Calls the checked or the plain one of a pair of heap functions, and returns any address as `i64`.
fn call_heap(
    context: &mut Context,
    before: Value,
    [checked, plain]: [&str; 2],
    argument: Value,
) -> Value {
    let module = context.module;
    let builder = Builder::before(before);
    let result = if plain == PLAIN_ALLOC {
        module.int(64)
    } else {
        module.void()
    };
    if context.passes.contains(Passes::BOUNDS) {
        return builder.call_named(
            checked,
            result,
            &[argument, heap::location(context, before)],
        );
    }
    // AMD's own definition returns a pointer, and HIP's declaration an integer.
    let declared = module
        .function(plain)
        .map_or(result, |function| function.value_type().result());
    let returned = builder.call_named(plain, declared, &[argument]);
    if result.is_void() {
        returned
    } else {
        builder.cast(returned, result)
    }
}
