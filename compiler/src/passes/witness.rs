//! Catches bad indices into local arrays and constant tables that the optimiser erases.
//!
//! Once unrolling makes an index constant, LLVM deletes an access that is out of bounds, long
//! before the checks go in. So each such access gets a witness: an annotation of its offset, which
//! costs nothing and does not keep the array out of registers. In the end a witness whose offset
//! has become constant and bad turns into a report. Any other is dropped, since its access is
//! either safe, gone without effect, or checked.

use std::collections::{HashMap, HashSet};

use hipsan_abi::access::{AccessEntry, Alignment};
use hipsan_abi::info::{Action, Space};

use crate::analysis::access::Access;
use crate::analysis::companions::Companions;
use crate::analysis::coverage::Coverage;
use crate::analysis::pointer::{Address, is_merge};
use crate::analysis::provenance::Tracer;
use crate::analysis::root::{Root, Variable};
use crate::context::Context;
use crate::ir::{Builder, DebugVariable, Predicate, Value};
use crate::passes::bounds::Plan;
use crate::passes::bounds::verdict::{Origin, Question};
use crate::settings::Passes;
use crate::target::{Target, flat_pointer};

/// On a witness: the length, the size, whether it writes, whether the object is on the stack, its
/// symbol, and its debug variable if it has one.
const FACTS: &str = "hipsan.witness";
/// On an access that has a witness.
const WITNESSED: &str = "hipsan.witnessed";
/// An access through a choice of variables has a witness for each, up to this many.
const MAX_PER_ACCESS: usize = 8;
/// The offset of such a witness while another is chosen.
const ELSEWHERE: u64 = 1 << 63;

struct Witness {
    call: Value,
    length: u64,
    size: u64,
    action: Action,
    space: Space,
    symbol: String,
    variable: Option<DebugVariable>,
}

impl Witness {
    fn read(call: Value) -> Option<Self> {
        let facts = call.is_call().then(|| call.metadata(FACTS))??;
        let number = |index: usize| facts.get(index)?.as_integer().map(|number| number as u64);
        Some(Self {
            call,
            length: number(0)?,
            size: number(1)?,
            action: if number(2)? == 0 {
                Action::Read
            } else {
                Action::Write
            },
            space: if number(3)? == 0 {
                Space::Global
            } else {
                Space::Stack
            },
            symbol: facts.get(4)?.as_metadata_string()?,
            variable: facts
                .get(5)
                .and_then(|variable| variable.as_debug_variable()),
        })
    }

    fn all_in(function: Value) -> Vec<Self> {
        let calls = function.call_instructions().into_iter();
        calls.filter_map(Self::read).collect()
    }

    /// `None` while the offset is not known.
    fn is_in_bounds(&self) -> Option<bool> {
        let (module, offset) = (self.call.function().module(), self.call.operand(0));
        // As in `(left ? a : b) = x`.
        let is_start_or_elsewhere = module.trailing_zeros(offset) >= ELSEWHERE.ilog2();
        if offset.as_integer().is_none() && is_start_or_elsewhere && self.length <= self.size {
            return Some(true);
        }
        let offset = offset.as_integer()? as u64;
        Some(offset == ELSEWHERE || offset <= self.size && self.length <= self.size - offset)
    }

    fn erase(self) {
        let offset = self.call.operand(0);
        self.call.erase();
        offset.erase_if_dead();
    }
}

/// Whether this is a witness of an access that has proved to be in bounds.
pub(crate) fn is_idle(call: Value) -> bool {
    Witness::read(call).is_some_and(|witness| witness.is_in_bounds() == Some(true))
}

/// Adds the witnesses that are missing, and says if there were any.
pub(crate) fn insert(function: Value, target: Target, passes: Passes, coverage: &Coverage) -> bool {
    let module = function.module();
    let (mut changed, mut offsets) = (false, HashMap::new());
    let mut tracer = Tracer::new(module);
    for instruction in function.memory_instructions() {
        let accesses = Access::all_of(instruction);
        if accesses.is_empty() || instruction.metadata(WITNESSED).is_some() {
            continue;
        }
        for access in accesses
            .iter()
            .filter(|_| coverage.includes_access(instruction))
        {
            let address = Address::of(module, access.pointer());
            let roots = tracer.provenance(&address).roots;
            let foldable = roots.into_iter().filter(|root| {
                root.is_static_alloca() || root.is_variable() && root.is_read_only()
            });
            let variables =
                foldable.filter_map(|root| Root::classify(module, target, passes, root).variable());
            for variable in variables.take(MAX_PER_ACCESS) {
                changed |= insert_one(access, &address, variable, &mut offsets);
            }
            hide_choice_of_locals(access, &address);
        }
    }
    changed
}

/// SROA makes poison of an address beyond a chosen local, and all the code around its access is then
/// dropped. So it must not see the choice before that is folded. On amdgcn, casts hide it already.
fn hide_choice_of_locals(access: &Access, address: &Address) {
    let (module, choice) = (access.instruction.function().module(), address.anchor);
    let is_overrun = |local: &Value| {
        local.is_static_alloca()
            && address.constant as u64 >= module.size_of(local.allocated_type())
    };
    if is_merge(choice) && address.terms.is_empty() && choice.operands().iter().any(is_overrun) {
        let builder = Builder::before(access.instruction);
        let anchor = builder.freeze(choice);
        let hidden = Address {
            anchor,
            ..address.clone()
        }
        .emit(&builder, access.pointer().ty());
        access.instruction.replace_operand(access.pointer(), hidden);
    }
}

/// For each phi or select and each variable, what [`emit_offset`] gives.
type Offsets = HashMap<(Value, Value), [Value; 2]>;

/// Emits, before `at`, the distance of `address` from its root, and whether that is `variable`.
/// Subtracting the two pointers would keep the variable out of registers.
fn emit_offset(address: &Address, variable: Value, at: Value, known: &mut Offsets) -> [Value; 2] {
    let module = at.function().module();
    let (anchor, word, flag) = (address.anchor, module.int(64), module.int(1));
    let key = (anchor, variable);
    if is_merge(anchor) && !known.contains_key(&key) {
        let companions = Companions::of(anchor, &[word, flag]);
        known.extend(companions.phis().map(|phis| (key, [phis[0], phis[1]])));
        let values = companions.fill(|choice| {
            let address = Address::of(module, choice.pointer());
            emit_offset(&address, variable, choice.end(), known).into()
        });
        known.insert(key, [values[0], values[1]]);
    }
    let at_root = [word.zero(), flag.constant((anchor == variable).into())];
    let [start, is_variable] = known.get(&key).copied().unwrap_or(at_root);
    [
        address.emit_offset(&Builder::before(at), start, word),
        is_variable,
    ]
}

fn insert_one(
    access: &Access,
    address: &Address,
    variable: Variable,
    offsets: &mut Offsets,
) -> bool {
    let module = access.instruction.function().module();
    let (Some(length @ 1..), Some(size)) = (access.fixed_length(), variable.size) else {
        return false;
    };
    if address.anchor == variable.storage && address.is_within(module, length, size) {
        return false;
    }
    let builder = Builder::before(access.instruction);
    let [offset, is_variable] = emit_offset(address, variable.storage, access.instruction, offsets);
    let offset = builder.select(is_variable, offset, module.i64(ELSEWHERE));
    let null = flat_pointer(module).zero();
    let arguments = [offset, null, null, module.i32(0)];
    let call = builder.intrinsic("llvm.annotation", &[offset.ty(), null.ty()], &arguments);
    call.add_attribute("nomerge");
    let flags = [
        access.action != Action::Read,
        variable.space == Space::Stack,
    ]
    .map(u64::from);
    let numbers = [length, size].into_iter().chain(flags);
    let mut facts: Vec<_> = numbers
        .map(|number| module.i64(number).as_metadata())
        .collect();
    facts.push(module.metadata_string(&variable.storage.name()));
    facts.extend(
        variable
            .storage
            .debug_variable()
            .map(DebugVariable::as_metadata),
    );
    call.set_metadata(FACTS, &facts);
    access.instruction.set_metadata(WITNESSED, &[]);
    true
}

/// Drops the function's witnesses, but for those of bad accesses that `plan` will not report.
pub(crate) fn drop_redundant(function: Value, plan: &Plan) {
    let place = |instruction: Value| (instruction.block(), instruction.debug_location());
    let checked: HashSet<_> = plan.instructions().map(place).collect();
    for witness in Witness::all_in(function) {
        // LLVM takes any index into a variable of one element for zero.
        let is_suspect = witness
            .is_in_bounds()
            .map_or(witness.size == witness.length, |is| !is);
        if !is_suspect || checked.contains(&place(witness.call)) {
            // Its offset stays for the final clean-up: the plan may name a value that only it uses.
            witness.call.erase();
        }
    }
}

/// Turns the witnesses that are left into checks.
pub(crate) fn report(context: &mut Context, function: Value, frame: Value) {
    let module = context.module;
    for witness in Witness::all_in(function) {
        let object = context
            .info
            .object(witness.space, witness.variable, &witness.symbol);
        let described = AccessEntry {
            site: context.info.site(witness.call, witness.action).0,
            alignment: Alignment::new(1, 1),
            offset: 0,
            length: witness.length as u32,
        };
        let offset = witness.call.operand(0);
        let question = Question {
            origin: Origin::Variable {
                is_uniform: true,
                base: module.i64(0),
                offset,
                size: module.i32(witness.size as u32),
                number: module.i32(object.0),
            },
            access: module.i32(context.info.accesses(vec![described])),
            length: None,
            frame,
        };
        // Splitting the entry block must not make an alloca dynamic.
        function.gather_static_allocas();
        let limit = module.i64((witness.size + 1).saturating_sub(witness.length));
        let builder = Builder::before(witness.call);
        let fits = builder.or(
            builder.compare(Predicate::LLVMIntULT, offset, limit),
            builder.compare(Predicate::LLVMIntEQ, offset, module.i64(ELSEWHERE)),
        );
        let report = witness.call.add_cold_block_unless(fits);
        question.ask(&Builder::before(report), &mut context.info);
        witness.erase();
    }
}
