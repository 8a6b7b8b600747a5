//! Tests masks of lanes for the emulator's `--check sync`.
//!
//! It runs before the optimiser, which drops a mask that HIP ignores, and folds a ballot's truncation
//! into what follows. Lanes that fail a test run an `s_nop`, which gets a tag in the side table. A full
//! mask and a ballot that keeps its width get no test, so a GPU pays nothing for those.

use std::collections::HashSet;

use hipsan_abi::side_table::Tag;

use crate::analysis::coverage::Coverage;
use crate::analysis::locals::{loads_of, local_at, stores_to, users_of};
use crate::ir::{Builder, Module, Opcode, Predicate, Value};

/// The attribute of each kind of `s_nop`.
const MARKERS: [(&str, Tag); 2] = [
    ("hipsan-narrow-ballot", Tag::NarrowBallot),
    ("hipsan-mask-without-caller", Tag::MaskWithoutCaller),
];
const BALLOT_INTRINSICS: [&str; 2] = ["llvm.amdgcn.ballot.i64", "llvm.amdgcn.icmp.i64"];
const BALLOTS: [&str; 6] = [
    "__ballot",
    "__ballot64",
    "__ballot_sync",
    "__activemask",
    "__match_any",
    "__match_any_sync",
];
/// With `_sync`, these start the names of HIP's functions that take a mask first.
const TAKE_MASKS: [&str; 6] = [
    "__shfl",
    "__ballot",
    "__any",
    "__all",
    "__match_",
    "__reduce_",
];

pub(crate) fn marker_tag(instruction: Value) -> Option<Tag> {
    let is_assembly = instruction.is_call() && instruction.is_inline_assembly();
    let mut markers = MARKERS.into_iter().filter(|_| is_assembly);
    markers.find_map(|(name, tag)| instruction.is_marker(name).then_some(tag))
}

pub(crate) fn test(module: Module, coverage: &Coverage) {
    let functions = module.functions();
    let calls_of = |wanted: fn(Value) -> bool| {
        let called = functions.iter().filter(move |&&it| wanted(it));
        called.flat_map(|it| it.call_sites())
    };
    let is_users =
        |call: &Value| coverage.includes(call.function()) && !takes_mask(call.function());
    for call in Vec::from_iter(calls_of(takes_mask).filter(is_users)) {
        test_mask(call);
    }
    let mut ballots = Vec::from_iter(calls_of(is_ballot));
    // A function that returns a ballot is one too.
    let (mut wrappers, mut next) = (HashSet::new(), 0);
    while let Some(&ballot) = ballots.get(next) {
        next += 1;
        let function = ballot.function();
        let is_returned = uses_of(ballot).iter().any(|it| it.is(Opcode::LLVMRet));
        if is_returned && !is_ballot(function) && wrappers.insert(function) {
            ballots.extend(function.call_sites());
        }
    }
    let takes_upper_half =
        |ballot: &&Value| uses_of(**ballot).iter().any(|it| it.is(Opcode::LLVMLShr));
    let by_halves = HashSet::<_>::from_iter(
        ballots
            .iter()
            .filter(takes_upper_half)
            .map(|it| it.function()),
    );
    ballots.retain(|it| coverage.includes(it.function()) && !by_halves.contains(&it.function()));
    let narrowed = ballots.into_iter().map(uses_of).filter(|uses| {
        let is_to_word = |it: &Value| it.is(Opcode::LLVMTrunc) && it.ty() == module.int(32);
        uses.iter().all(is_to_word)
    });
    let mut seen = HashSet::new();
    for narrowing in Vec::from_iter(narrowed.flatten().filter(|&it| seen.insert(it))) {
        test_ballot(narrowing);
    }
}

/// Of a function in the global namespace: `__ballot` for `_Z8__balloti`.
fn plain_name(function: Value) -> Option<String> {
    let symbol = function.name();
    let rest = symbol.strip_prefix("_Z")?.trim_start_matches('L');
    let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    Some(rest.get(..length.parse().ok()?)?.to_owned())
}

fn is_ballot(function: Value) -> bool {
    BALLOT_INTRINSICS
        .iter()
        .any(|it| function.name().starts_with(it))
        || plain_name(function).is_some_and(|name| BALLOTS.contains(&name.as_str()))
}

fn takes_mask(function: Value) -> bool {
    plain_name(function).is_some_and(|name| {
        name == "__syncwarp"
            || name.ends_with("_sync") && TAKE_MASKS.iter().any(|it| name.starts_with(it))
    })
}

/// The variable that `store` fills, unless anything else can reach it.
fn private_target(store: Value) -> Option<Value> {
    let variable = local_at(store.operand(1))?;
    let is_plain = |user: &Value| match user.opcode() {
        Some(Opcode::LLVMLoad) => user.ty() == variable.allocated_type(),
        Some(Opcode::LLVMStore) => local_at(user.operand(0)) != Some(variable),
        _ => user.calls("llvm.lifetime."),
    };
    users_of(variable).iter().all(is_plain).then_some(variable)
}

/// Its users, and those of its copies in variables.
fn uses_of(value: Value) -> Vec<Value> {
    let (mut pending, mut variables, mut uses) = (value.users(), HashSet::new(), Vec::new());
    while let Some(user) = pending.pop() {
        match user
            .is(Opcode::LLVMStore)
            .then(|| private_target(user))
            .flatten()
        {
            Some(variable) if variables.insert(variable) => {
                pending.extend(loads_of(variable).into_iter().flat_map(Value::users));
            }
            Some(_) => {}
            None => uses.push(user),
        }
    }
    uses
}

fn lane(builder: &Builder, module: Module) -> Value {
    let count = |name, before| builder.intrinsic(name, &[], &[module.i32(u32::MAX), before]);
    count(
        "llvm.amdgcn.mbcnt.hi",
        count("llvm.amdgcn.mbcnt.lo", module.i32(0)),
    )
}

/// Sends the lanes that do not meet `is_right` through a marker, which has the location of `blamed`.
fn mark_unless(is_right: Value, before: Value, blamed: Value, tag: Tag) {
    let end = before.add_cold_block_unless(is_right);
    let name = MARKERS.iter().find(|it| it.1 == tag).map_or("", |it| it.0);
    let marker = Builder::before(end).marker(name);
    if let Some(location) = blamed.debug_location() {
        marker.set_location(location, 0);
    }
}

fn test_mask(call: Value) {
    let module = call.function().module();
    let mask = call.arguments().first().copied();
    let Some(mask) = mask.filter(|it| it.ty() == module.int(64) && it.as_integer() != Some(-1))
    else {
        return;
    };
    let builder = Builder::before(call);
    let own = builder.shift_right(mask, builder.resize(lane(&builder, module), mask.ty()));
    let is_named = builder.is_not_zero(builder.and(own, module.i64(1)));
    mark_unless(is_named, call, call, Tag::MaskWithoutCaller);
}

/// Lower lanes may have a use for the lower half alone, so the test is made where it is used.
fn test_ballot(narrowing: Value) {
    let function = narrowing.function();
    let (module, builder) = (function.module(), Builder::before(narrowing));
    let upper = builder.shift_right(narrowing.operand(0), module.i64(32));
    let is_whole = builder.is_zero(upper);
    let test_before = |user: Value, is_whole: &dyn Fn(&Builder) -> Value| {
        let builder = Builder::before(user);
        let is_lower = builder.compare(
            Predicate::LLVMIntULT,
            lane(&builder, module),
            module.i32(32),
        );
        let is_right = builder.or(is_whole(&builder), is_lower);
        mark_unless(is_right, user, narrowing, Tag::NarrowBallot);
    };
    let kept = match narrowing.users()[..] {
        [store] if store.is(Opcode::LLVMStore) => private_target(store).map(|it| (store, it)),
        _ => None,
    };
    let Some((store, variable)) = kept else {
        return test_before(narrowing, &|_| is_whole);
    };
    let (yes, flag) = (
        module.int(1).constant(1),
        Builder::before(function.entry().first()).alloca(module.int(1), 1),
    );
    Builder::before(flag.next()).store(yes, flag);
    for other in stores_to(variable) {
        Builder::before(other).store(if other == store { is_whole } else { yes }, flag);
    }
    for load in loads_of(variable) {
        test_before(load, &|builder| builder.load(module.int(1), flag));
    }
    function.promote_allocas(&[flag]);
}
