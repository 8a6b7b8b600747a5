//! The note of a subscript: a call of `llvm.annotation` on its index, with the rest as metadata.

use std::collections::{BTreeMap, HashMap};

use hipsan_abi::info::{Action, MemberAccess, MemberSpace};

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, Opcode, Predicate, Subscript, Value};
use crate::target::{flat_pointer, is_shared_variable, space};

const FACTS: &str = "hipsan.member";
const ACCESSES: [MemberAccess; 3] = [
    MemberAccess::Read,
    MemberAccess::Write,
    MemberAccess::Atomic,
];
/// Its place among the facts.
const SPACE: usize = 5;
/// The operand that gets the root, once the optimiser no longer minds.
const ROOT: usize = 1;

pub(crate) struct Note {
    pub(crate) call: Value,
    pub(crate) array: String,
    pub(crate) count: u64,
    pub(crate) element_bytes: u64,
    pub(crate) whole_bytes: u64,
    pub(crate) length: u64,
    pub(crate) access: MemberAccess,
    /// `None` until it is known.
    pub(crate) space: Option<MemberSpace>,
}

impl Note {
    pub(crate) fn add(
        at: Value,
        pointer: Value,
        subscript: &Subscript,
        length: u64,
        access: MemberAccess,
    ) {
        if is_harmless(subscript.index, subscript.count) {
            return;
        }
        let (module, builder) = (at.function().module(), Builder::before(at));
        let (index, null) = (
            builder.resize_signed(subscript.index, module.int(64)),
            flat_pointer(module).zero(),
        );
        let call = builder.intrinsic(
            "llvm.annotation",
            &[index.ty(), null.ty()],
            &[index, null, null, module.i32(0)],
        );
        call.add_attribute("nomerge");
        let space = space_of_variable(Address::of(module, pointer).anchor);
        let space = space.map_or(u64::MAX, |it| it as u64);
        let numbers = [
            subscript.count,
            subscript.element_bytes,
            subscript.whole_bytes,
            length,
            access as u64,
            space,
        ];
        let mut facts = Vec::from(numbers.map(|number| module.i64(number).as_metadata()));
        facts.push(module.metadata_string(&subscript.array));
        call.set_metadata(FACTS, &facts);
    }

    pub(crate) fn read(call: Value) -> Option<Self> {
        let facts = call.is_call().then(|| call.metadata(FACTS))??;
        let number = |index: usize| facts.get(index)?.as_integer().map(|number| number as u64);
        Some(Self {
            call,
            count: number(0)?,
            element_bytes: number(1)?,
            whole_bytes: number(2)?,
            length: number(3)?,
            access: *ACCESSES.get(number(4)? as usize)?,
            space: MemberSpace::ALL.get(number(SPACE)? as usize).copied(),
            array: facts.get(6)?.as_metadata_string()?,
        })
    }

    pub(crate) fn index(&self) -> Value {
        self.call.operand(0)
    }

    /// A flat pointer that says which memory the array is in, where nothing else does.
    pub(crate) fn root(&self) -> Option<Value> {
        Some(self.call.operand(ROOT)).filter(|root| !root.is_zero())
    }

    pub(crate) fn is_about(&self, access: &Access) -> bool {
        kind_of(access) == self.access
    }

    /// Takes in that the access is through `pointer`. `root` is its anchor, which `is_at_hand` at the note or not.
    pub(crate) fn locate(&self, root: Value, pointer: Value, is_at_hand: bool) {
        let module = self.call.function().module();
        let space = match pointer.address_space() {
            Some(space::SHARED) => Some(MemberSpace::Shared),
            Some(space::PRIVATE) => Some(MemberSpace::Stack),
            _ => space_of_variable(root),
        };
        if space.is_none() && is_at_hand {
            // A cast here would keep the note in its loop.
            let after = match root.is_instruction() && !root.is(Opcode::LLVMPHI) {
                true => root.next(),
                false if root.is_instruction() => root.block().first_after_phis(),
                false => self.call.function().gather_static_allocas(),
            };
            self.call.set_operand(
                ROOT,
                Builder::before(after).cast(root, flat_pointer(module)),
            );
        }
        let facts = self.call.metadata(FACTS).unwrap_or_default();
        let mut facts = Vec::from_iter(facts.into_iter().map(Value::as_metadata));
        facts[SPACE] = module
            .i64(space.unwrap_or(MemberSpace::ByAddress) as u64)
            .as_metadata();
        self.call.set_metadata(FACTS, &facts);
    }

    pub(crate) fn fits(&self, builder: &Builder) -> Value {
        is_below(builder, self.index(), self.count)
    }
}

pub(crate) fn is_harmless(index: Value, count: u64) -> bool {
    index
        .as_integer()
        .is_some_and(|it| (0..count as i64).contains(&it))
}

pub(crate) fn kind_of(access: &Access) -> MemberAccess {
    match access.action {
        Action::Read => MemberAccess::Read,
        Action::Write => MemberAccess::Write,
        _ => MemberAccess::Atomic,
    }
}

/// Whether all these notes fit, if there are any. Indices that differ by constants need only one comparison.
pub(crate) fn all_fit(builder: &Builder, notes: &[Note]) -> Option<Value> {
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
    let conditions = spans.into_values().map(fits);
    conditions.reduce(|all, each| builder.and(all, each))
}

/// An index as a value and a constant that is added to it. The value has 32 bits if the sum has.
pub(crate) fn split(index: Value) -> (Value, i64) {
    let is_widened = (index.is(Opcode::LLVMSExt) || index.is(Opcode::LLVMZExt))
        && index.operand(0).ty().bits() == 32;
    let sum = if is_widened { index.operand(0) } else { index };
    let is_sum = sum.is_instruction() && (sum.is(Opcode::LLVMAdd) || sum.is_disjoint());
    match is_sum.then(|| sum.operand(1).as_integer()).flatten() {
        Some(added) => (sum.operand(0), added),
        None => (sum, 0),
    }
}

/// Compares in 32 bits where the index was widened from those.
fn is_below(builder: &Builder, index: Value, count: u64) -> Value {
    let is_widened = index.is(Opcode::LLVMSExt) || index.is(Opcode::LLVMZExt);
    let is_narrow = is_widened && index.operand(0).ty().bits() == 32 && count <= i32::MAX as u64;
    let index = if is_narrow { index.operand(0) } else { index };
    builder.compare(Predicate::LLVMIntULT, index, index.ty().constant(count))
}

fn space_of_variable(anchor: Value) -> Option<MemberSpace> {
    match anchor {
        _ if anchor.is(Opcode::LLVMAlloca) => Some(MemberSpace::Stack),
        _ if anchor.is_variable() && is_shared_variable(anchor) => Some(MemberSpace::Shared),
        _ => anchor.is_variable().then_some(MemberSpace::Global),
    }
}
