//! Saves an NVIDIA kernel's values around the calls that seldom run.
//!
//! Few registers survive a call, and ptxas spills the other values where they are computed, even if
//! the call is never made. So each block with such calls stores what is alive, and loads it again.

use std::collections::{HashMap, HashSet};

use hipsan_abi::symbols;

use crate::analysis::pointer::Address;
use crate::analysis::pressure::{is_free_to_read, is_special_register, live_at_ends};
use crate::analysis::provenance::Tracer;
use crate::ir::{Block, Builder, Opcode, Type, Value};
use crate::target::space;

const SELDOM_CALLED: [&str; 4] = [
    symbols::REPORT,
    symbols::CHECK_POINTER,
    symbols::CHECK_OBJECT,
    symbols::LOOKUP,
];
/// A kernel that would need more is left to ptxas, which takes about a second for each 2,500.
const MAX_SAVES: usize = 10_000;

/// A block, from its first such call on.
struct Detour {
    instructions: Vec<Value>,
    /// The values from before that it uses or hands on, and whether it hands each on.
    saved: Vec<(Value, bool)>,
}

/// Says whether the kernel is small enough.
pub(super) fn add(kernel: Value) -> bool {
    let order = HashMap::from_iter(kernel.instructions().into_iter().zip(0..));
    let live = live_at_ends(kernel);
    let find = |block| Detour::in_block(block, &live[&block], &order);
    let detours = Vec::from_iter(kernel.blocks().into_iter().filter_map(find));
    let saves: usize = detours.iter().map(|it| it.saved.len()).sum();
    let is_small = saves <= MAX_SAVES;
    if is_small {
        save(kernel, &detours);
    }
    is_small
}

impl Detour {
    fn in_block(
        block: Block,
        live: &HashSet<Value>,
        order: &HashMap<Value, usize>,
    ) -> Option<Self> {
        let mut instructions = block.instructions();
        let is_seldom = |call: &Value| SELDOM_CALLED.iter().any(|name| call.calls(name));
        instructions.drain(..instructions.iter().position(is_seldom)?);
        let used = instructions[1..].iter().flat_map(|it| it.operands());
        let mut saved = Vec::from_iter(used.chain(live.iter().copied()));
        saved.retain(|&value| takes_a_register(value) && !instructions.contains(&value));
        saved.sort_by_key(|value| order[value]);
        saved.dedup();
        let saved = saved
            .into_iter()
            .map(|it| (it, live.contains(&it)))
            .collect();
        Some(Self {
            instructions,
            saved,
        })
    }
}

/// A predicate counts too. Otherwise it, or what it is computed from, would be spilled in its place.
/// So does a thread's number, which ptxas would rather spill than read again.
fn takes_a_register(value: Value) -> bool {
    let ty = value.ty();
    (!is_free_to_read(value) || is_special_register(value))
        && ty.has_fixed_size()
        && !ty.is_aggregate()
}

/// What is stored for a value. A pointer that came back from memory as it is would have lost its space,
/// and all accesses through it would be slower, those of the usual path too.
#[derive(Clone, Copy)]
enum Form {
    Itself,
    InShared,
    /// Its distance from this root, which is at hand everywhere.
    Offset(Value),
}

impl Form {
    fn of(tracer: &mut Tracer, value: Value) -> Self {
        if !value.ty().is_pointer() {
            return Self::Itself;
        }
        let provenance = tracer.provenance(&Address::of(value.function().module(), value));
        let is_shared = |root: &Value| root.address_space() == Some(space::SHARED);
        match provenance.roots[..] {
            ref roots @ [_, ..] if roots.iter().all(is_shared) => Self::InShared,
            [root] if is_free_to_read(root) && !provenance.may_be_undefined => Self::Offset(root),
            _ => Self::Itself,
        }
    }

    fn pack(self, builder: &Builder, value: Value) -> Value {
        let module = builder.module;
        match self {
            Self::Itself => value,
            Self::InShared => builder.cast(value, module.pointer(space::SHARED)),
            Self::Offset(root) => {
                let both = [value, builder.cast(root, value.ty())];
                let [value, root] = both.map(|it| builder.cast(it, module.address_type(value)));
                builder.sub(value, root)
            }
        }
    }

    fn unpack(self, builder: &Builder, stored: Value, ty: Type) -> Value {
        match self {
            Self::Itself => stored,
            Self::InShared => builder.cast(stored, ty),
            Self::Offset(root) => builder.offset(builder.cast(root, ty), stored),
        }
    }
}

/// Each value gets two places. One holds its latest copy, and goes back into registers at the end.
fn save(kernel: Value, detours: &[Detour]) {
    let module = kernel.module();
    let start = Builder::before(kernel.gather_static_allocas());
    let mut tracer = Tracer::new(module);
    let (mut places, mut latest_copies) = (HashMap::new(), Vec::new());
    for &(value, _) in detours.iter().flat_map(|detour| &detour.saved) {
        places.entry(value).or_insert_with(|| {
            let [latest, in_memory] =
                [(); 2].map(|()| start.alloca(value.ty(), module.alignment_of(value.ty())));
            latest_copies.push((value, latest));
            (latest, in_memory, Form::of(&mut tracer, value))
        });
    }
    for detour in detours {
        let call = detour.instructions[0];
        let (before, end) = (Builder::before(call), call.block().terminator());
        for &(value, is_handed_on) in &detour.saved {
            let (latest, in_memory, form) = places[&value];
            let stored = form.pack(&before, value);
            before.store(stored, in_memory).make_volatile();
            let reload = |at| {
                let builder = Builder::before(at);
                let copy = builder.load(stored.ty(), in_memory);
                copy.make_volatile();
                form.unpack(&builder, copy, value.ty())
            };
            let users = detour.instructions[1..].iter();
            for &user in users.filter(|it| it.operands().contains(&value)) {
                user.replace_operand(value, reload(user));
            }
            if is_handed_on {
                let copy = reload(end);
                Builder::before(end).store(copy, latest);
            }
        }
    }
    for &(value, latest) in &latest_copies {
        use_through(value, latest);
    }
    kernel.promote_allocas(&Vec::from_iter(latest_copies.into_iter().map(|it| it.1)));
}

fn use_through(value: Value, place: Value) {
    let load = |at| Builder::before(at).load(value.ty(), place);
    for user in value.users() {
        for index in (0..user.operands().len()).filter(|&index| user.operand(index) == value) {
            let at = match user.is(Opcode::LLVMPHI) {
                true => user.incoming_block(index).terminator(),
                false => user,
            };
            user.set_operand(index, load(at));
        }
    }
    let after = match value.is(Opcode::LLVMPHI) {
        true => value.block().first_after_phis(),
        false => value.next(),
    };
    Builder::before(after).store(value, place);
}
