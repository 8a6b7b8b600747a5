//! Catches bad indices into local arrays and constant tables that the optimiser erases.
//!
//! Once unrolling makes an index constant, LLVM deletes an access that is out of bounds, long
//! before the checks go in. So each such access gets a witness: an annotation of its offset, which
//! costs nothing and does not keep the array out of registers. In the end a witness whose offset
//! has become constant and bad turns into a report. Any other is dropped, since its access is
//! either safe, gone without effect, or checked.

use std::collections::HashSet;

use hipsan_abi::info::{Action, Space};
use hipsan_abi::state::Alignment;
use hipsan_abi::symbols;

use crate::analysis::access::Access;
use crate::analysis::coverage::Coverage;
use crate::analysis::pointer::Address;
use crate::analysis::root::{Root, Variable};
use crate::context::Context;
use crate::ir::{Builder, DebugVariable, Value};
use crate::passes::bounds::Plan;
use crate::settings::Passes;
use crate::target::{Target, flat_pointer};

/// On a witness: the length, the size, whether it writes, whether the object is on the stack, its
/// symbol, and its debug variable if it has one.
const FACTS: &str = "hipsan.witness";
/// On an access that has a witness.
const WITNESSED: &str = "hipsan.witnessed";

pub(crate) struct Witness {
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
                .map(|variable| DebugVariable(variable.as_metadata())),
        })
    }

    /// `None` while the offset is not constant.
    fn is_in_bounds(&self) -> Option<bool> {
        let offset = self.call.operand(0).as_integer()? as u64;
        Some(offset <= self.size && self.length <= self.size - offset)
    }

    fn erase(self) {
        let offset = self.call.operand(0);
        self.call.erase();
        offset.erase_if_dead();
    }
}

/// Adds the witnesses that are missing and drops those that have proved idle. Says if it did either.
pub(crate) fn insert(function: Value, target: Target, passes: Passes, coverage: &Coverage) -> bool {
    let module = function.module();
    let mut changed = false;
    for instruction in function.instructions() {
        if let Some(idle) = Witness::read(instruction).filter(|w| w.is_in_bounds() == Some(true)) {
            idle.erase();
            changed = true;
            continue;
        }
        let accesses = Access::all_of(instruction);
        if accesses.is_empty() || instruction.metadata(WITNESSED).is_some() {
            continue;
        }
        for access in accesses
            .iter()
            .filter(|_| coverage.includes_access(instruction))
        {
            let address = Address::of(module, access.pointer());
            let foldable = address.anchor.is_static_alloca()
                || address.anchor.is_variable() && address.anchor.is_read_only();
            let root = foldable.then(|| Root::classify(module, target, passes, address.anchor));
            if let Some(variable) = root.and_then(Root::variable) {
                changed |= insert_one(access, &address, variable);
            }
        }
    }
    changed
}

fn insert_one(access: &Access, address: &Address, variable: Variable) -> bool {
    let module = access.instruction.function().module();
    let (Some(length @ 1..), Some(size)) = (access.fixed_length(), variable.size) else {
        return false;
    };
    if address.is_within(module, length, size) {
        return false;
    }
    let builder = Builder::before(access.instruction);
    let offset = address.emit_offset(&builder, module.i64(0), module.int(64));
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
    facts.extend(variable.storage.debug_variable().map(|variable| variable.0));
    call.set_metadata(FACTS, &facts);
    access.instruction.set_metadata(WITNESSED, &[]);
    true
}

/// Drops the function's witnesses, but for those of bad accesses that `plan` will not report.
pub(crate) fn take_out_of_bounds(function: Value, plan: &Plan) -> Vec<Witness> {
    let place = |instruction: Value| (instruction.block(), instruction.debug_location());
    let checked: HashSet<_> = plan.instructions().map(place).collect();
    let mut bad = Vec::new();
    for witness in function
        .instructions()
        .into_iter()
        .filter_map(Witness::read)
    {
        if witness.is_in_bounds() == Some(false) && !checked.contains(&place(witness.call)) {
            bad.push(witness);
        } else {
            // Its offset stays for the final clean-up: the plan may name a value that only it uses.
            witness.call.erase();
        }
    }
    bad
}

pub(crate) fn report(context: &mut Context, witnesses: Vec<Witness>, frame: Value) {
    let module = context.module;
    for witness in witnesses {
        let object = context
            .info
            .object(witness.space, witness.variable, &witness.symbol);
        let site = context.info.site(witness.call, witness.action);
        let [size, object, site, alignment] = [
            witness.size as u32,
            object.0,
            site.0,
            Alignment::new(1, 1).0,
        ]
        .map(|n| module.i32(n));
        let (offset, length) = (witness.call.operand(0), module.i64(witness.length));
        let arguments = [
            module.i64(0),
            offset,
            length,
            size,
            object,
            site,
            alignment,
            frame,
        ];
        Builder::before(witness.call).call_named(symbols::CHECK_OBJECT, module.int(32), &arguments);
        witness.erase();
    }
}
