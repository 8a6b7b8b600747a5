//! Catches writes to `__constant__` variables and other constants.
//!
//! The optimiser deletes such a write, and a GPU's constant cache would not see it. A constant's
//! address is followed forwards, into callees too, so code that it never reaches pays nothing.

use std::collections::{HashMap, HashSet};

use hipsan_abi::access::{AccessEntry, Alignment};
use hipsan_abi::info::{Action, Space};
use hipsan_abi::symbols::WRITES_CONSTANT;

use crate::analysis::access::Access;
use crate::analysis::coverage::{ALREADY_CHECKED, Coverage, is_reserved};
use crate::analysis::pointer::final_uses;
use crate::analysis::provenance::Tracer;
use crate::analysis::root::Variable;
use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Predicate, Value};
use crate::passes::bounds::guard::skip_unless;
use crate::passes::bounds::verdict::{Origin, Question};
use crate::settings::Passes;
use crate::target::space;

/// The writes that may be to a constant, by function.
pub(crate) struct ConstantWrites(HashMap<Value, Vec<(Access, Variable)>>);

impl ConstantWrites {
    pub(crate) fn find(module: Module, coverage: &Coverage) -> Self {
        let mut constants = module.variables();
        constants.retain(|&variable| is_constant(variable));
        let mut found = HashMap::<_, Vec<_>>::new();
        for constant in constants
            .into_iter()
            .filter_map(|constant| Variable::at(module, constant))
        {
            for write in writes_through(constant.storage) {
                let instruction = write.instruction;
                // A test that has cleared its bounds says nothing of this.
                let is_covered = coverage.includes_access(instruction)
                    || instruction.metadata(ALREADY_CHECKED).is_some();
                if is_covered && coverage.includes(instruction.function()) {
                    let writes = found.entry(instruction.function()).or_default();
                    writes.push((write, constant));
                }
            }
        }
        Self(found)
    }

    /// Keeps the optimiser from deleting them.
    pub(crate) fn preserve(&self) {
        for (write, _) in self.0.values().flatten() {
            write.instruction.make_volatile();
        }
    }

    /// Has each of the function's writes reported and skipped if it does start in its constant.
    pub(super) fn report(&self, context: &mut Context, function: Value, frame: Value) {
        let writes = self.0.get(&function);
        let writes = writes.filter(|_| context.passes.contains(Passes::BOUNDS));
        for &(write, constant) in writes.into_iter().flatten() {
            let module = context.module;
            // Splitting the entry block must not make an alloca dynamic.
            function.gather_static_allocas();
            let builder = Builder::before(write.instruction);
            let base = builder.flat_address(constant.storage);
            let offset = builder.sub(builder.flat_address(write.pointer()), base);
            let size = constant.size.unwrap_or(0);
            let is_outside = builder.compare(Predicate::LLVMIntUGE, offset, module.i64(size));
            let length = builder.resize(write.length, offset.ty());
            let is_harmless = builder.or(is_outside, builder.is_zero(length));
            let described = AccessEntry {
                site: context.info.site(write.instruction, write.action).0,
                alignment: Alignment::new(1, 1),
                offset: 0,
                length: 0,
            };
            let object = context.info.object_in(Space::Global, constant.storage);
            let question = Question {
                origin: Origin::Variable {
                    is_uniform: false,
                    base,
                    offset,
                    size: module.i32(size as u32),
                    number: module.i32(object.0 | WRITES_CONSTANT),
                },
                access: module.i32(context.info.accesses(vec![described])),
                length: Some(length),
                frame,
            };
            let report = write.instruction.add_cold_block_unless(is_harmless);
            question.ask(&Builder::before(report), &mut context.info);
            // PTX has no instruction that writes to constant memory, so none may be left.
            let roots = Tracer::new(module).roots(write.pointer());
            let may_be_made = match roots.into_iter().all(is_constant) {
                true => is_harmless.ty().zero(),
                false => is_harmless,
            };
            skip_unless(may_be_made, write.instruction);
        }
    }
}

fn is_constant(value: Value) -> bool {
    value.is_variable()
        && value.address_space() == Some(space::CONSTANT)
        && !is_reserved(value)
        && !value.has_no_address_flag()
}

/// The writes through pointers that may be derived from `root`, here or in a callee.
fn writes_through(root: Value) -> Vec<Access> {
    let (mut pending, mut seen, mut writes) = (vec![root], HashSet::new(), Vec::new());
    while let Some(root) = pending.pop() {
        for (user, pointer) in final_uses(root) {
            if !user.is_instruction() {
                continue;
            }
            let mut accesses = Access::all_of(user);
            accesses.retain(|access| access.pointer() == pointer && is_write(access));
            writes.extend(accesses.into_iter().filter(|_| seen.insert(user)));
            if let Some(callee) = user.callee().filter(|callee| !callee.is_declaration()) {
                let passed = user.arguments().into_iter().zip(callee.parameters());
                pending.extend(passed.filter_map(|(argument, parameter)| {
                    let is_copied = parameter.argument_type_attribute("byval").is_some();
                    (argument == pointer && !is_copied && seen.insert(parameter))
                        .then_some(parameter)
                }));
            }
        }
    }
    writes
}

fn is_write(access: &Access) -> bool {
    access.action != Action::Read && !access.instruction.is(Opcode::LLVMLoad)
}
