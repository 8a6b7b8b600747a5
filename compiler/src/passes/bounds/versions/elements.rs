//! Tests a whole element in place of the part of it that a small index picks.
//!
//! For `blocks[i].words[lane % 4]` that leaves `i` alone to compare, which the element's other members
//! share. Good accesses fail such a test only in an array's last element, and only if that is cut short.

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::ir::{Builder, Module, Value};
use crate::passes::bounds::questions::Argument;

/// A longer element might be all of an array, and so send every access to a verdict.
const MAX_ELEMENT_BYTES: i64 = 1024;

/// Emits a probe of the element that has the `length` bytes at `address`, if that is one of an
/// argument's. The last element of a variable is used too often.
pub(super) fn probe(
    builder: &Builder,
    address: &Address,
    length: u64,
    model: Access,
) -> Option<Value> {
    let module = builder.module;
    Argument::of(module, address.anchor)?;
    let (start, length) = enclosing(module, address, length, model.alignment)?;
    let start = start.emit(builder, model.pointer().ty());
    Some(Probe::Range.emit(
        builder,
        &[start, module.i64(length), module.i64(model.alignment)],
    ))
}

/// The start and the length of bytes that include the `length` at `address`, with fewer terms.
fn enclosing(
    module: Module,
    address: &Address,
    length: u64,
    alignment: u64,
) -> Option<(Address, u64)> {
    // What the term adds at most, if it is never negative and keeps the alignment.
    let reach = |&(index, scale): &(Value, i64)| {
        let (least, most) = module.signed_range(index);
        let is_aligned = pitch(module, (index, scale)).is_multiple_of(alignment);
        let most = most.checked_mul(scale)?;
        (least >= 0 && scale > 0 && is_aligned && most < MAX_ELEMENT_BYTES).then_some(most as u64)
    };
    let (small, terms): (Vec<_>, Vec<_>) = address.terms.iter().partition(|it| reach(it).is_some());
    let length = length + small.iter().filter_map(reach).sum::<u64>();
    let element = terms.iter().map(|&term| pitch(module, term)).min()?;
    let end = address
        .constant
        .rem_euclid(i64::try_from(element).ok()?.max(1)) as u64
        + length;
    let fits = end <= element && element <= MAX_ELEMENT_BYTES as u64;
    (fits && !small.is_empty()).then_some((Address { terms, ..*address }, length))
}

/// The term is a multiple of so many bytes.
fn pitch(module: Module, (index, scale): (Value, i64)) -> u64 {
    let unit = 1 << module.trailing_zeros(index).min(31);
    scale.unsigned_abs().saturating_mul(unit)
}
