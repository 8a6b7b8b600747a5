//! Catches an index that leaves a member array, or a row of a nested one, and stays inside its object.
//!
//! The optimiser flattens addresses, so each such subscript first gets a *note*: an annotation of its
//! index, which keeps no variable out of registers. In the end `thinning` drops the notes that cannot
//! fail, and the others become tests. The access itself is not touched: it lands in the program's own
//! memory, or else the bounds check stops it.
//!
//! Programs reach across members on purpose in these ways, and those get no note: through the last
//! member, an array of no or one element, a union, a cast, a pointer to an element, the first row, a copy
//! of another size than the element's, or a `walk` from the first member.

mod thinning;
mod walk;

use hipsan_abi::info::{Action, Member, MemberAccess, MemberSpace};
use hipsan_abi::symbols;

use self::thinning::notes_of;
use super::bounds::call_check;
use super::preserve::is_atomic_wrapper;
use crate::analysis::access::Access;
use crate::analysis::coverage::{ALREADY_CHECKED, Coverage, SUSPECTED};
use crate::analysis::member_note::{self, Note};
use crate::analysis::root::is_global_memory;
use crate::context::Context;
use crate::ir::{Builder, Members, Module, Value};
use crate::target::Target;

pub(crate) use self::thinning::{is_idle, thin_out};

/// Call it before the optimiser has seen the code.
pub(crate) fn add_notes(module: Module, coverage: &Coverage) {
    let members = Members::of(module);
    let instructions = coverage
        .functions(module)
        .into_iter()
        .flat_map(Value::memory_instructions);
    for instruction in instructions.filter(|&it| coverage.includes_access(it)) {
        for (pointer, length, access) in uses_of_elements(instruction) {
            for subscript in members.subscripts(pointer, length) {
                if !walk::is_walk(&subscript) {
                    Note::add(instruction, pointer, &subscript, length, access);
                }
            }
        }
    }
}

/// Each is a pointer, a length, and what is done there.
fn uses_of_elements(instruction: Value) -> Vec<(Value, u64, MemberAccess)> {
    if instruction
        .callee()
        .is_some_and(|it| is_atomic_wrapper(&it.name()))
        && let [pointer, value, ..] = instruction.arguments()[..]
    {
        let length = instruction.function().module().size_of(value.ty());
        return vec![(pointer, length, MemberAccess::Atomic)];
    }
    let describe = |it: Access| Some((it.pointer(), it.fixed_length()?, member_note::kind_of(&it)));
    Access::all_of(instruction)
        .into_iter()
        .filter_map(describe)
        .collect()
}

/// Turns the notes that are left into tests. Those in one block share a fork, unless they lie behind
/// that of a run of accesses. Returns the new forks.
pub(super) fn test(context: &mut Context, function: Value, frame: Value) -> Vec<Value> {
    let mut forks = Vec::new();
    let mut blocks = Vec::from_iter(notes_of(function).iter().map(|note| note.call.block()));
    blocks.dedup();
    for block in blocks {
        let all = block.instructions().into_iter().filter_map(Note::read);
        let has = |note: &Note, mark| note.call.metadata(mark).is_some();
        let (cleared, notes): (Vec<_>, Vec<_>) = all.partition(|it| has(it, ALREADY_CHECKED));
        let (suspected, notes): (Vec<_>, Vec<_>) =
            notes.into_iter().partition(|it| has(it, SUSPECTED));
        if !(suspected.is_empty() && notes.is_empty()) {
            // Splitting the entry block must not make an alloca dynamic.
            function.gather_static_allocas();
        }
        let mut test_before = |at: Value, note: &Note| {
            let place = at.add_cold_block_unless(note.fits(&Builder::before(at)));
            report(context, note, &Builder::before(place), frame);
        };
        suspected.iter().for_each(|it| test_before(it.call, it));
        if let Some(last) = notes.last().map(|note| note.call)
            && let Some(fit) = member_note::all_fit(&Builder::before(last), &notes)
        {
            let head = last.block();
            let cold = last.add_cold_block_unless(fit);
            forks.push(head.terminator());
            notes.iter().for_each(|note| test_before(cold, note));
        }
        let done = [cleared, suspected, notes].into_iter().flatten();
        done.for_each(|note| note.call.erase());
    }
    forks
}

fn report(context: &mut Context, note: &Note, builder: &Builder, frame: Value) {
    let (module, word) = (context.module, context.module.int(64));
    let member = Member {
        name: context
            .info
            .string(format!("{}[{}]", note.array, note.count)),
        count: note.count,
        element_bytes: note.element_bytes,
        length: note.length as u32,
        access: note.access,
    };
    let site = context.info.site(note.call, Action::Index(member));
    let (root, space) = match note.root() {
        Some(root) => (
            builder.flat_address(root),
            space_of(context.target, builder, root),
        ),
        None => (
            word.zero(),
            module.i64(note.space.unwrap_or(MemberSpace::Stack) as u64),
        ),
    };
    let index = builder.shift_left(note.index(), module.i64(MemberSpace::BITS.into()));
    let arguments = [module.i32(site.0), root, builder.or(index, space)];
    call_check(builder, symbols::REPORT, module.void(), &arguments, frame);
}

/// Emits a [`MemberSpace`].
fn space_of(target: Target, builder: &Builder, root: Value) -> Value {
    let number = |space: MemberSpace| builder.module.i64(space as u64);
    if is_global_memory(builder.module, root.without_casts()) {
        return number(MemberSpace::ByAddress);
    }
    let names = match target {
        Target::Nvptx => ["llvm.nvvm.isspacep.shared", "llvm.nvvm.isspacep.local"],
        _ => ["llvm.amdgcn.is.shared", "llvm.amdgcn.is.private"],
    };
    let [is_shared, is_local] = names.map(|name| builder.intrinsic(name, &[], &[root]));
    let other = builder.select(
        is_local,
        number(MemberSpace::Stack),
        number(MemberSpace::ByAddress),
    );
    builder.select(is_shared, number(MemberSpace::Shared), other)
}
