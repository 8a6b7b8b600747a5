//! Makes the fewest and cheapest tests of a function's notes, once the optimiser has ended.

use std::collections::HashMap;

use crate::analysis::access::Access;
use crate::analysis::member_note::{Note, is_harmless, split};
use crate::analysis::pointer::Address;
use crate::ir::{DebugLocation, Opcode, Ranges, Value};

pub(super) fn notes_of(function: Value) -> Vec<Note> {
    function
        .call_instructions()
        .into_iter()
        .filter_map(Note::read)
        .collect()
}

/// Whether this is a note whose index has become a harmless constant.
pub(crate) fn is_idle(call: Value) -> bool {
    Note::read(call).is_some_and(|note| is_harmless(note.index(), note.count))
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
    for access in function
        .memory_instructions()
        .into_iter()
        .flat_map(Access::all_of)
    {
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
