//! Emits the comparison of an access with its bounds, and the call that judges a failure.

use std::mem::offset_of;

use hipsan_abi::state::{Alignment, Binding};
use hipsan_abi::symbols;

use super::guard::Guard;
use super::plan::{Check, Mode};
use super::tracker::{Bounds, Object, Tracker};
use crate::analysis::access::Access;
use crate::analysis::coverage::SUSPECTED;
use crate::ir::{Builder, Opcode, Predicate, Type, Value};
use crate::state::load_binding;

/// What the comparison leaves for the call.
struct Compared {
    passed: Value,
    offset: Value,
    object: Object,
}

/// `checks` are those of one instruction.
pub(super) fn emit(tracker: &mut Tracker, checks: &[Check]) -> Guard {
    let instruction = checks[0].access.instruction;
    let compared: Vec<_> = checks.iter().map(|check| compare(tracker, check)).collect();
    let builder = Builder::before(instruction);
    let all = |values: Vec<Value>| values.into_iter().reduce(|a, b| builder.and(a, b));
    let passed = all(compared.iter().map(|compared| compared.passed).collect());
    let before = instruction.previous();
    let verdicts = checks
        .iter()
        .zip(&compared)
        .filter(|(check, _)| !check.access.is_probe())
        .map(|(check, compared)| judge(tracker, check, compared));
    let allowed = all(verdicts.collect());
    let emitted = std::iter::successors(instruction.previous(), |value| value.previous());
    let mut cold: Vec<_> = emitted.take_while(|&value| Some(value) != before).collect();
    cold.reverse();
    let always = builder.module.int(1).constant(1);
    Guard {
        instruction,
        passed: passed.unwrap_or(always),
        cold,
        allowed: allowed.unwrap_or(always),
    }
}

fn compare(tracker: &mut Tracker, check: &Check) -> Compared {
    let module = tracker.context.module;
    let (instruction, pointer) = (check.access.instruction, check.access.pointer());
    let Bounds {
        mut position,
        mut object,
    } = tracker.bounds(check.address.anchor, check.mode);
    let ty = module.address_type(pointer);
    if check.mode == Mode::AtAccess {
        let found = tracker.look_up_here(object.root, instruction);
        let builder = Builder::before(instruction);
        position = builder.add(
            builder.resize_signed(position, ty),
            builder.resize(found.position, ty),
        );
        object = Object {
            size: found.size,
            ready: instruction,
            is_from_cache: false,
            ..object
        };
    }
    let offset = check
        .address
        .emit_offset(&Builder::before(instruction), position, ty);

    if instruction.metadata(SUSPECTED).is_some() {
        return Compared {
            passed: module.int(1).zero(),
            offset,
            object,
        };
    }
    let fixed_length = check.access.fixed_length();
    let limit = limit(tracker, check, object, fixed_length.unwrap_or(1), ty);
    let builder = Builder::before(instruction);
    let mut passed = builder.compare(Predicate::LLVMIntULT, offset, limit);
    if fixed_length.is_none() {
        let room = builder.resize(builder.sub(limit, offset), object.size.ty());
        let length = builder.resize(check.access.length, room.ty());
        passed = builder.and(passed, builder.compare(Predicate::LLVMIntULE, length, room));
    }
    if !check.is_aligned_from_root() {
        let is_enough = check.mode == Mode::Known && check.has_aligned_root();
        let low_bits = if is_enough {
            offset
        } else {
            builder.cast(pointer, ty)
        };
        passed = builder.and(passed, is_aligned(tracker, &builder, check, low_bits));
    }
    Compared {
        passed,
        offset,
        object,
    }
}

/// The first offset at which the access no longer fits. Where the root's alignment decides that of
/// the access, a misaligned root makes this zero, so that the access itself tests nothing more.
fn limit(tracker: &mut Tracker, check: &Check, object: Object, length: u64, ty: Type) -> Value {
    let by_root = check.is_aligned_from_root() && !check.has_aligned_root();
    let alignment = if by_root {
        packed_alignment(tracker, check).0
    } else {
        0
    };
    let key = (object, [length, alignment.into(), ty.bits().into()]);
    if let Some(&limit) = tracker.limits.get(&key) {
        return limit;
    }
    let in_general = |at, size| {
        let builder = Builder::before(at);
        let limit = builder.resize(builder.saturating_sub(size, length - 1), ty);
        match by_root {
            true => builder.select(
                is_aligned(tracker, &builder, check, object.root),
                limit,
                ty.zero(),
            ),
            false => limit,
        }
    };
    let limit = match Some(object.size).filter(|_| object.is_from_cache) {
        // The cache holds only aligned starts, so there the offset is a multiple of the length.
        Some(sizes) if by_root && length == check.access.alignment => {
            let [hit, miss] = [0, 1].map(|index| sizes.incoming_block(index));
            let builder = Builder::before(hit.terminator());
            let whole = builder.resize(
                builder.and(sizes.operand(0), sizes.ty().constant(!(length - 1))),
                ty,
            );
            let otherwise = in_general(miss.terminator(), sizes.operand(1));
            Builder::before(sizes).phi(ty, &[(whole, hit), (otherwise, miss)])
        }
        _ => in_general(object.ready, object.size),
    };
    tracker.limits.insert(key, limit);
    limit
}

fn packed_alignment(tracker: &Tracker, check: &Check) -> Alignment {
    Alignment::new(
        check.required_alignment(tracker.context) as u32,
        check.access.alignment as u32,
    )
}

fn is_aligned(tracker: &Tracker, builder: &Builder, check: &Check, address: Value) -> Value {
    let module = builder.module;
    let alignment = packed_alignment(tracker, check);
    let mut mask = module.i32(alignment.required_mask());
    if alignment.declared_mask() != alignment.required_mask() {
        let once = Builder::before(tracker.first_setup);
        let field = offset_of!(Binding, declared_alignment_mask);
        let wanted = load_binding(&once, tracker.context.target, field, mask.ty());
        mask = once.or(
            once.and(wanted, module.i32(alignment.declared_mask())),
            mask,
        );
    }
    builder.is_zero(builder.and(builder.resize(address, mask.ty()), mask))
}

/// Emits the call to device-lib, and returns whether it lets the access go ahead.
fn judge(tracker: &mut Tracker, check: &Check, compared: &Compared) -> Value {
    let module = tracker.context.module;
    let (word, half) = (module.int(64), module.int(32));
    let builder = Builder::before(check.access.instruction);
    let site = site(tracker, check);
    let alignment = module.i32(packed_alignment(tracker, check).0);
    let length = builder.resize(check.access.length, word);
    let Object {
        size, root, number, ..
    } = compared.object;
    let call = if check.mode == Mode::Known {
        let (offset, size) = (
            builder.resize_signed(compared.offset, word),
            builder.resize(size, half),
        );
        let arguments = [
            root,
            offset,
            length,
            size,
            number,
            site,
            alignment,
            tracker.frame,
        ];
        builder.call_named(symbols::CHECK_OBJECT, half, &arguments)
    } else {
        let address = builder.flat_address(check.access.pointer());
        let arguments = [address, length, root, site, alignment, tracker.frame];
        builder.call_named(symbols::CHECK_POINTER, half, &arguments)
    };
    call.write_only_hidden_memory();
    builder.is_not_zero(call)
}

/// The optimiser turns loads on two paths into one load through a phi, with no line. The site then
/// comes from the address on the path that was taken.
fn site(tracker: &mut Tracker, check: &Check) -> Value {
    let Access {
        instruction,
        action,
        ..
    } = check.access;
    let context = &mut *tracker.context;
    let pointer = check.access.pointer();
    let has_line = |value: &Value| {
        value.is_instruction() && value.debug_location().is_some_and(|at| at.line() != 0)
    };
    let mut number = |source| context.module.i32(context.info.site(source, action).0);
    if has_line(&instruction) || !pointer.is(Opcode::LLVMPHI) {
        return number(instruction);
    }
    let choice = |(index, address): (usize, Value)| {
        let block = pointer.incoming_block(index);
        let last_with_line = || block.instructions().into_iter().rfind(has_line);
        let source = Some(address).filter(has_line).or_else(last_with_line);
        (number(source.unwrap_or(instruction)), block)
    };
    let choices: Vec<_> = pointer
        .operands()
        .into_iter()
        .enumerate()
        .map(choice)
        .collect();
    Builder::before(pointer).phi(choices[0].0.ty(), &choices)
}
