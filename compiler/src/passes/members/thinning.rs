//! Makes the fewest and cheapest tests of a function's notes, once the optimiser has ended.

use std::collections::{BTreeMap, HashMap};

use super::note::{Note, is_below};
use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, DebugLocation, Opcode, Ranges, Value};

fn notes_of(function: Value) -> Vec<Note> {
    function
        .instructions()
        .into_iter()
        .filter_map(Note::read)
        .collect()
}

/// Call it before any check has split or copied a block.
pub(crate) fn thin_out(function: Value, optimising: bool) {
    let notes = notes_of(function);
    if notes.is_empty() {
        return;
    }
    let ranges = Ranges::of(function);
    let (idle, notes): (Vec<_>, Vec<_>) = notes.into_iter().partition(|note| {
        let (least, most) = ranges.signed(note.index(), note.call);
        // Inlining may show a walk whose limit `walk` could not see.
        let is_walk =
            i128::from(most) + 1 == i128::from(note.whole_bytes / note.element_bytes.max(1));
        least >= 0 && ((most as u64) < note.count || is_walk && !is_thread_number(note.index()))
    });
    let is_positive = Vec::from_iter(
        notes
            .iter()
            .map(|note| ranges.signed(note.index(), note.call).0 >= 0),
    );
    drop(ranges);
    find_roots(function, &notes);
    idle.into_iter().for_each(|note| note.call.erase());
    if !optimising {
        return;
    }
    function.hoist(&Vec::from_iter(notes.iter().map(|note| note.call)));
    let mut classes = HashMap::new();
    let numbered = notes.iter().zip(is_positive).map(|(note, is_positive)| {
        let (base, added) = split(note.index());
        // Where `i` fits, so does an `i - 1` that is not negative.
        let implied_by = if is_positive { added.max(0) } else { added };
        let class = |added| {
            let next = classes.len() as u32;
            *classes
                .entry((base, added, note.count, &note.array))
                .or_insert(next)
        };
        (note.call, [added, implied_by].map(class))
    });
    let covered = function.find_covered(&Vec::from_iter(numbered));
    notes
        .into_iter()
        .zip(covered)
        .filter(|it| it.1)
        .for_each(|(note, _)| note.call.erase());
}

/// Its range is the hardware's, and says nothing of what the program means.
fn is_thread_number(index: Value) -> bool {
    match index.opcode() {
        Some(Opcode::LLVMSExt | Opcode::LLVMZExt) => is_thread_number(index.operand(0)),
        _ => index.is_call(),
    }
}

/// A note that held its pointer would keep a local structure in memory. So the pointer is found again
/// by the access that has the note's place in the source. With no such access, it was in registers.
fn find_roots(function: Value, notes: &[Note]) {
    let module = function.module();
    // The inliner makes a new location of a call's own, so locations are compared by their parts.
    let parts = |place: DebugLocation| (place.line(), place.column(), place.inlined_at());
    let mut accesses = HashMap::<_, Vec<Access>>::new();
    for access in function.instructions().into_iter().flat_map(Access::all_of) {
        // An atomic is inlined from HIP's headers.
        let places =
            std::iter::successors(access.instruction.debug_location(), |it| it.inlined_at());
        places.for_each(|place| accesses.entry(parts(place)).or_default().push(access));
    }
    for note in notes.iter().filter(|note| note.space.is_none()) {
        let same_place = note
            .call
            .debug_location()
            .and_then(|it| accesses.get(&parts(it)));
        let alike = || {
            same_place
                .into_iter()
                .flatten()
                .filter(|it| note.is_about(it))
        };
        let beside = alike().find(|it| it.instruction.block() == note.call.block());
        let Some(access) = beside.or(alike().next()) else {
            continue;
        };
        let root = Address::of(module, access.pointer()).anchor;
        let is_there =
            !root.is_instruction() || beside.is_some() && root.block() != note.call.block();
        note.locate(root, access.pointer(), is_there);
    }
}

/// The conditions under which all these notes fit. Indices that differ by constants need only one.
pub(super) fn conditions(builder: &Builder, notes: &[Note]) -> Vec<Value> {
    let (mut order, mut spans) = (
        HashMap::new(),
        BTreeMap::<usize, (Value, u64, i64, i64)>::new(),
    );
    for note in notes {
        let (base, added) = split(note.index());
        let next = order.len();
        let number = *order.entry((base, note.count)).or_insert(next);
        let span = spans
            .entry(number)
            .or_insert((base, note.count, added, added));
        (span.2, span.3) = (span.2.min(added), span.3.max(added));
    }
    let fits = |(base, count, least, most): (Value, u64, i64, i64)| {
        let first = builder.add(base, base.ty().constant(least as u64));
        is_below(builder, first, count.saturating_sub(most.abs_diff(least)))
    };
    spans.into_values().map(fits).collect()
}

/// An index as a value and a constant that is added to it. The value has 32 bits if the sum has.
fn split(index: Value) -> (Value, i64) {
    let is_widened = (index.is(Opcode::LLVMSExt) || index.is(Opcode::LLVMZExt))
        && index.operand(0).ty().bits() == 32;
    let sum = if is_widened { index.operand(0) } else { index };
    let is_sum = sum.is_instruction() && (sum.is(Opcode::LLVMAdd) || sum.is_disjoint());
    match is_sum.then(|| sum.operand(1).as_integer()).flatten() {
        Some(added) => (sum.operand(0), added),
        None => (sum, 0),
    }
}
