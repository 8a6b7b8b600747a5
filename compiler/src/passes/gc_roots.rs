//! The stack pass's care for garbage-collection roots.

use crate::context::Context;
use crate::ir::{Builder, Value};

const GC_ROOT: &str = "llvm.gcroot";

/// The collector finds a root by its alloca, which must therefore not move into a frame record.
pub(crate) fn is_root(alloca: Value) -> bool {
    alloca.users().iter().any(|user| user.calls(GC_ROOT))
}

/// LLVM initialises a root with a null pointer, and crashes if the root is an aggregate.
pub(crate) fn initialise(context: &Context) {
    for call in context.module.calls_to(GC_ROOT) {
        let (root, function) = (call.operand(0).without_casts(), call.function());
        if context.coverage.includes(function)
            && root.is_static_alloca()
            && root.allocated_type().is_aggregate()
        {
            Builder::before(function.gather_static_allocas())
                .store(root.allocated_type().zero(), root);
        }
    }
}
