//! Has the accesses of amdgcn's intrinsics checked: those through buffer descriptors, loads straight
//! into LDS, and the transposing loads of matrices.
//!
//! None has its address and length as operands. So they are worked out, and given to a
//! [proxy](Probe::Proxy) that is checked like any access. The intrinsic then depends on its verdict.
//! What is left out here, the emulator judges.

mod descriptor;

use hipsan_abi::info::Action;

use self::descriptor::Descriptor;
use super::bounds::guard::skip_unless;
use crate::analysis::coverage::ALREADY_CHECKED;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Builder, Module, Value};
use crate::target::{Target, space};

/// What a lane reads in place of a bad transposing load.
const ZEROS: &str = "__hipsan_zeros";
const WIDEST_ACCESS: u64 = 16;

pub(crate) fn add_proxies(context: &Context) {
    for function in context.covered_functions() {
        for call in function.call_instructions() {
            let name = call.callee().map(Value::name).unwrap_or_default();
            if let Some(name) = name.strip_prefix("llvm.amdgcn.")
                && context.coverage.includes_access(call)
                && add_proxy(call, name).is_some()
            {
                call.set_metadata(ALREADY_CHECKED, &[]);
            }
        }
    }
}

/// `None`, with nothing changed, if the intrinsic is of no kind that is known.
fn add_proxy(call: Value, name: &str) -> Option<()> {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if starts_with(&["raw.", "struct."]) {
        through_buffer(call, name)
    } else if starts_with(&["global.load.lds", "load.to.lds"]) {
        into_lds(call)
    } else if starts_with(&["global.load.tr", "ds.read.tr", "ds.load.tr"]) {
        transposing(call)
    } else {
        None
    }
}

/// The names are `raw.` or `struct.`, perhaps `ptr.`, and then what is done.
fn through_buffer(call: Value, name: &str) -> Option<()> {
    let (addressing, operation) = name.split_once('.')?;
    let operation = operation.strip_prefix("ptr.").unwrap_or(operation);
    let (module, arguments) = (call.function().module(), call.arguments());
    let size_of = |value: Value| {
        let is_plain = value.ty().has_fixed_size() && !value.ty().is_aggregate();
        is_plain.then(|| module.stored_size_of(value.ty()))
    };
    let is = |start| operation.starts_with(start);
    let loads_into_lds = is("buffer.load.lds");
    // With the positions of the descriptor, and of the first index or offset.
    let (action, size, descriptor, first) = match () {
        // A format decides how many bytes these take.
        () if operation.contains(".format") => return None,
        () if loads_into_lds => (Action::Read, arguments[2].as_integer()? as u64, 0, 3),
        () if is("buffer.load") || is("atomic.buffer.load") => (Action::Read, size_of(call)?, 0, 1),
        () if is("buffer.store") => (Action::Write, size_of(arguments[0])?, 1, 2),
        () if is("buffer.atomic.cmpswap") => (Action::Atomic, size_of(arguments[0])?, 2, 3),
        () if is("buffer.atomic") => (Action::Atomic, size_of(arguments[0])?, 1, 2),
        () => return None,
    };
    let builder = Builder::before(call);
    let descriptor = Descriptor::read(&builder, arguments[descriptor])?;
    let index = (addressing == "struct").then(|| arguments[first]);
    let rest = &arguments[first + usize::from(index.is_some())..];
    let offset = match loads_into_lds {
        true => builder.add(rest[0], rest[2]),
        false => rest[0],
    };
    let divides = action != Action::Atomic;
    let (pointer, length) = descriptor.reach(&builder, index, offset, rest[1], (size, divides));
    let mut allowed = Probe::proxy(&builder, pointer, length, action);
    if loads_into_lds {
        allowed = builder.and(allowed, lds_side(call, size, rest[2]));
    }
    skip_unless(allowed, call);
    Some(())
}

/// The arguments are the source, the destination, the size, and an offset from both.
fn into_lds(call: Value) -> Option<()> {
    let (source, size, offset) = (call.operand(0), call.operand(2), call.operand(3));
    let size = size
        .as_integer()
        .filter(|_| Target::Amdgcn.can_check(source))? as u64;
    let builder = Builder::before(call);
    let (source, length) = (builder.offset(source, offset), builder.module.i64(size));
    let readable = Probe::proxy(&builder, source, length, Action::Read);
    skip_unless(builder.and(readable, lds_side(call, size, offset)), call);
    Some(())
}

/// Whether a lane may write its part of a load into LDS. The parts follow each other from the first
/// enabled lane's destination, and take a word at least.
fn lds_side(call: Value, size: u64, offset: Value) -> Value {
    let (builder, own) = (Builder::before(call), call.operand(1));
    let (module, address) = (builder.module, builder.cast(own, builder.module.int(32)));
    let first = builder.intrinsic("llvm.amdgcn.readfirstlane", &[address.ty()], &[address]);
    builder.function().add_attribute("convergent");
    let destination = builder.offset(own, builder.sub(first, address));
    // It must stay the same if the first lane is skipped.
    call.set_operand(1, destination);
    let lane = ["lo", "hi"].into_iter().fold(module.i32(0), |below, half| {
        let name = format!("llvm.amdgcn.mbcnt.{half}");
        builder.intrinsic(&name, &[], &[module.i32(u32::MAX), below])
    });
    let (start, size) = (builder.offset(destination, offset), size.max(4));
    let part = builder.scaled_offset(start, lane, size.next_power_of_two() as i64);
    Probe::proxy(&builder, part, module.i64(size), Action::Write)
}

/// All lanes must take part, so a bad one reads elsewhere. In LDS no read does harm.
fn transposing(call: Value) -> Option<()> {
    let (builder, source) = (Builder::before(call), call.operand(0));
    let length = builder.module.stored_size_of(call.ty());
    let allowed = Probe::proxy(&builder, source, builder.module.i64(length), Action::Read);
    if source.address_space()? == space::GLOBAL {
        call.set_operand(0, builder.select(allowed, source, zeros(builder.module)));
    }
    Some(())
}

fn zeros(module: Module) -> Value {
    module.variable(ZEROS).unwrap_or_else(|| {
        let bytes = module.int(8).array(WIDEST_ACCESS).zero();
        let zeros = module.define_internal(ZEROS, bytes, space::GLOBAL);
        zeros.set_alignment(WIDEST_ACCESS);
        zeros
    })
}
