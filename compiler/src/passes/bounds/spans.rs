//! Compares an access whose length is not constant, such as all that a loop touches.

use crate::analysis::access::Access;
use crate::analysis::probe::Probe;
use crate::analysis::uniformity::follows_from_arguments;
use crate::ir::{Builder, Predicate, Value};

/// An `i1`: the access begins at `start` in an object of `size` bytes, and ends in it too.
pub(super) fn fits(builder: &Builder, access: Access, start: Value, size: Value) -> Value {
    let length = builder.resize(access.length, size.ty());
    let starts_below = |limit| builder.compare(Predicate::LLVMIntULT, start, limit);
    // No sweep is empty, or long enough to make a sum wrap.
    let is_sweep = Probe::of(access.instruction) == Some(Probe::Sweep);
    if is_sweep && follows_from_arguments(builder.module, length) {
        let last = builder.sub(length, size.ty().constant(1));
        return starts_below(builder.sub_or_zero(size, last));
    }
    // A sum is cheaper than a difference.
    let (used, available) = match is_sweep {
        true => (builder.add(start, length), size),
        false => (length, builder.sub(size, start)),
    };
    let ends_inside = builder.compare(Predicate::LLVMIntULE, used, available);
    builder.and(starts_below(size), ends_inside)
}
