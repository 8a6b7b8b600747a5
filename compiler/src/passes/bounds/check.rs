//! Emits the check of one instruction: its comparisons, and the calls that judge a failure.

use std::iter::zip;

use hipsan_abi::frame::CERTAIN_ROOT;
use hipsan_abi::info::SiteId;

use super::compare;
use super::guard::Guard;
use super::plan::{Check, Mode};
use super::tracker::{Bounds, Object, Tracker};
use super::verdict::{Origin, Question};
use crate::analysis::access::Access;
use crate::analysis::coverage::SUSPECTED;
use crate::analysis::location::has_line;
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Value};

/// `checks` are those of one instruction.
pub(super) fn emit(tracker: &mut Tracker, checks: &[Check]) -> Guard {
    let instruction = checks[0].access.instruction;
    let module = tracker.context.module;
    let bounds: Vec<_> = checks.iter().map(|check| bounds(tracker, check)).collect();
    let all = |values: Vec<Value>| {
        let builder = Builder::before(instruction);
        let all = values.into_iter().reduce(|a, b| builder.and(a, b));
        all.unwrap_or(module.int(1).constant(1))
    };
    let passed = match instruction.metadata(SUSPECTED) {
        Some(_) => module.int(1).zero(),
        None => all(zip(checks, &bounds)
            .map(|(check, &bounds)| compare::emit(tracker, check, bounds))
            .collect()),
    };

    let before = instruction.previous();
    let verdict = match Probe::of(instruction) {
        Some(Probe::Range | Probe::Sweep) => passed,
        Some(Probe::Group) => {
            let in_rows = instruction.operand(4).as_integer().unwrap_or(0);
            judge(
                tracker,
                &checks[0],
                bounds[0],
                instruction.operand(3),
                in_rows,
            )
        }
        Some(Probe::Proxy) | None => all(zip(checks, bounds)
            .map(|(check, bounds)| {
                let number = number(tracker.context, check);
                let verdict = judge(tracker, check, bounds, number, 0);
                Builder::before(instruction).is_not_zero(verdict)
            })
            .collect()),
    };
    let emitted = std::iter::successors(instruction.previous(), |value| value.previous());
    let mut cold: Vec<_> = emitted.take_while(|&value| Some(value) != before).collect();
    cold.reverse();
    Guard {
        instruction,
        passed,
        cold,
        verdict,
    }
}

fn bounds(tracker: &mut Tracker, check: &Check) -> Bounds {
    let mut bounds = tracker.bounds(check.address.anchor, check.mode);
    if check.mode == Mode::AtAccess {
        bounds.object = tracker.look_up_here(bounds.object, check.access.instruction);
    }
    bounds
}

/// The form in which device-lib is given an address. Its constant is best left to the table of
/// accesses: the access itself has it as an offset, so the sum would take registers for the call alone.
pub(super) fn as_passed(module: Module, address: &Address, mode: Mode) -> Address {
    match mode {
        Mode::Known => address.with_bare_indices(module),
        _ => address.clone(),
    }
}

/// device-lib adds `in_rows` bytes to the address that it is given.
fn judge(
    tracker: &mut Tracker,
    check: &Check,
    bounds: Bounds,
    number: Value,
    in_rows: i64,
) -> Value {
    let module = tracker.context.module;
    let Check { access, .. } = check;
    let builder = Builder::before(access.instruction);
    let word = module.int(64);
    let Object { root, room, .. } = bounds.object;
    let mut address = as_passed(module, &check.address, check.mode);
    address.constant = address.constant.wrapping_sub(in_rows);
    let origin = if check.mode == Mode::Known {
        let ty = module.address_type(access.pointer());
        let offset = address.emit_offset(&builder, bounds.position, ty);
        Origin::Variable {
            base: root,
            offset: builder.resize_signed(offset, word),
            size: builder.resize(room, module.int(32)),
            number: bounds.object.number,
            is_uniform: bounds.object.is_uniform,
        }
    } else {
        let address = builder.flat_address(match in_rows {
            0 => access.pointer(),
            _ => address.emit(&builder, access.pointer().ty()),
        });
        let place =
            (bounds.object.argument).and_then(|it| it.readable_place(tracker.context.target));
        Origin::Pointer {
            address,
            root,
            place,
        }
    };
    let is_stated = access.fixed_length().is_some();
    const _: () = assert!(CERTAIN_ROOT == 1);
    let frame = match check.needs_frame(module) {
        true => tracker.frame.for_objects,
        false => tracker.frame.for_callers,
    };
    let frame = match check.mode == Mode::Known || frame.is_zero() {
        true => frame,
        false => builder.offset(frame, builder.resize(bounds.object.number, word)),
    };
    let question = Question {
        origin,
        access: number,
        length: (!is_stated).then(|| builder.resize(access.length, word)),
        frame,
    };
    question.ask(&builder, &mut tracker.context.info)
}

/// Enters the access in the module's table.
fn number(context: &mut Context, check: &Check) -> Value {
    for_each_site(context, check.access, |context, site| {
        let described = check.describe(context, site, 0);
        context.info.accesses(vec![described])
    })
}

/// The optimiser turns loads on two paths into one load through a phi, with no line. The site then
/// comes from the address on the path that was taken.
pub(super) fn has_many_sites(access: Access) -> bool {
    !has_line(access.instruction) && access.pointer().is(Opcode::LLVMPHI)
}

/// The `i32` that `number` gives for the access's site.
fn for_each_site(
    context: &mut Context,
    access: Access,
    number: impl Fn(&mut Context, SiteId) -> u32,
) -> Value {
    let mut number_at = |source| {
        let site = context.info.site(source, access.action);
        context.module.i32(number(context, site))
    };
    if !has_many_sites(access) {
        return number_at(access.instruction);
    }
    let pointer = access.pointer();
    let choice = |(index, address): (usize, Value)| {
        let block = pointer.incoming_block(index);
        let last_with_line = || {
            block
                .instructions()
                .into_iter()
                .rfind(|&value| has_line(value))
        };
        let source = Some(address)
            .filter(|&value| has_line(value))
            .or_else(last_with_line);
        (number_at(source.unwrap_or(access.instruction)), block)
    };
    let choices: Vec<_> = pointer
        .operands()
        .into_iter()
        .enumerate()
        .map(choice)
        .collect();
    Builder::before(pointer).phi(choices[0].0.ty(), &choices)
}
