//! Saves an NVIDIA kernel's values around the calls that seldom run.
//!
//! Few registers survive a call, and ptxas spills the other values where they are computed, even if
//! the call is never made. So each block with such calls stores what is alive, and loads it again.

use std::collections::{HashMap, HashSet};

use hipsan_abi::symbols;

use super::ptx_registers;
use crate::analysis::pressure::{is_free_to_read, is_special_register, live_at_ends};
use crate::ir::{Block, Builder, Module, Opcode, Value};
use crate::target::is_kernel;

const SELDOM_CALLED: [&str; 4] = [
    symbols::REPORT,
    symbols::CHECK_POINTER,
    symbols::CHECK_OBJECT,
    symbols::LOOKUP,
];
/// A kernel that would need more saves for each of its instructions is left to ptxas.
const MAX_SAVES: usize = 4;

/// A block, from its first such call on.
struct Detour {
    instructions: Vec<Value>,
    /// The values from before that it uses or hands on, and whether it hands each on.
    saved: Vec<(Value, bool)>,
}

/// Call it after the last pass that merges equal instructions.
pub(crate) fn run(module: Module) {
    let kernels = module.definitions().into_iter().filter(|&it| is_kernel(it));
    let mut unsaved = Vec::new();
    for kernel in kernels.filter(|it| !it.has_attribute("optnone")) {
        add_offsets_where_used(kernel);
        if !ptx_registers::make_room(kernel) {
            unsaved.push(kernel);
            continue;
        }
        let order = HashMap::from_iter(kernel.instructions().into_iter().zip(0..));
        let live = live_at_ends(kernel);
        let find = |block| Detour::in_block(block, &live[&block], &order);
        let detours = Vec::from_iter(kernel.blocks().into_iter().filter_map(find));
        if detours.iter().map(|it| it.saved.len()).sum::<usize>() <= MAX_SAVES * order.len() {
            save(kernel, &detours);
        } else {
            unsaved.push(kernel);
        }
    }
    ptx_registers::stop_sharing(module, &unsaved);
}

/// An access adds a constant for nothing, unless the sum has been saved in place of the pointer.
fn add_offsets_where_used(kernel: Value) {
    let module = kernel.module();
    for pointer in kernel.instructions().into_iter().rev() {
        let is_sum = pointer.is(Opcode::LLVMGetElementPtr) && pointer.ty().is_pointer();
        let terms = is_sum.then(|| module.gep_terms(pointer)).flatten();
        let Some((bytes, _)) = terms.filter(|(_, indices)| indices.is_empty()) else {
            continue;
        };
        let bytes = module.address_type(pointer).constant(bytes as u64);
        let is_elsewhere =
            |user: &Value| user.block() != pointer.block() && !user.is(Opcode::LLVMPHI);
        for user in pointer.users().into_iter().filter(is_elsewhere) {
            user.replace_operand(
                pointer,
                Builder::before(user).offset(pointer.operand(0), bytes),
            );
        }
    }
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

/// Each value gets two places. One holds its latest copy, and goes back into registers at the end.
fn save(kernel: Value, detours: &[Detour]) {
    let start = Builder::before(kernel.gather_static_allocas());
    let (mut places, mut latest_copies) = (HashMap::new(), Vec::new());
    for &(value, _) in detours.iter().flat_map(|detour| &detour.saved) {
        places.entry(value).or_insert_with(|| {
            let [latest, in_memory] = [(); 2]
                .map(|()| start.alloca(value.ty(), kernel.module().alignment_of(value.ty())));
            latest_copies.push((value, latest));
            (latest, in_memory)
        });
    }
    for detour in detours {
        let (call, end) = (
            detour.instructions[0],
            detour.instructions[0].block().terminator(),
        );
        for &(value, is_handed_on) in &detour.saved {
            let (latest, in_memory) = places[&value];
            Builder::before(call)
                .store(value, in_memory)
                .make_volatile();
            let reload = |at| {
                let copy = Builder::before(at).load(value.ty(), in_memory);
                copy.make_volatile();
                copy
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
