//! Makes the program's allocations, each with a red zone.

use super::{padding, quarantine, stream_ordered};
use crate::objects::{Block, Kind, Object, PAGE};
use crate::process::with_session;
use crate::stack::capture_stack;
use crate::vendor::{OUT_OF_MEMORY, SUCCESS, Status, Vendor};

/// `call` makes the program's call with another size, and gives the address. `block` is asked once
/// that has succeeded.
pub(crate) fn allocate<V: Vendor>(
    size: u64,
    call: impl Fn(u64) -> Result<u64, Status>,
    block: impl FnOnce() -> Block,
) -> Status {
    let Some(padded) = padded_size(size) else {
        return call(size).err().unwrap_or(SUCCESS);
    };
    let attempt = |asked| Ok((call(asked)?, size, asked - size));
    follow::<V>([padded, size], attempt, block)
}

fn padded_size(size: u64) -> Option<u64> {
    let padded = with_session(|session| {
        let (usage, turn) = (session.objects.usage(), session.allocations);
        session.allocations += 1;
        Ok(padding::padded(size, session.options.redzone, usage, turn))
    });
    padded.filter(|_| size > 0)
}

/// The same for a block that is allocated at the level below the vendor's, and with its statuses.
/// `describe` completes the object.
pub(crate) fn allocate_below<S: Default>(
    size: u64,
    call: impl Fn(u64) -> Result<u64, S>,
    block: Block,
    describe: impl FnOnce(Object) -> Object,
) -> S {
    let attempt = |asked| Ok((call(asked)?, asked));
    let padded = padded_size(size).and_then(|it| attempt(it).ok());
    let (base, whole) = match padded.map_or_else(|| attempt(size), Ok) {
        Ok(extent) => extent,
        Err(status) => return status,
    };
    let object = describe(Object {
        red_zone: whole - size,
        ..Object::new(base, size, Kind::Block(block))
    });
    with_session(|session| {
        session.add_unpublished(Object::new(base, whole, Kind::Coarse))?;
        session.add(object)
    });
    S::default()
}

/// As [`allocate`], for `count` rows or slices of at least `width` bytes each, whose red zone is one more.
/// `call` takes their number, and gives the address and the bytes from one to the next.
pub(crate) fn allocate_rows<V: Vendor>(
    [width, count]: [u64; 2],
    call: impl Fn(u64) -> Result<(u64, u64), Status>,
    block: impl FnOnce() -> Block,
) -> Status {
    let Some(size) = width.checked_mul(count).filter(|&size| size > 0) else {
        return call(count).err().unwrap_or(SUCCESS);
    };
    let usage = with_session(|session| Ok(session.objects.usage()));
    let has_spare = padding::can_afford(size, width.max(PAGE), usage);
    let attempt = |asked| {
        let (base, pitch) = call(asked)?;
        Ok((base, pitch * count, pitch * (asked - count)))
    };
    let padded = count.saturating_add(has_spare.into());
    follow::<V>([padded, count], attempt, block)
}

/// `attempt` takes one of the two amounts, and gives the block's base, size and red zone.
fn follow<V: Vendor>(
    [padded, bare]: [u64; 2],
    attempt: impl Fn(u64) -> Result<(u64, u64, u64), Status>,
    block: impl FnOnce() -> Block,
) -> Status {
    let mut outcome = with_all_memory::<V, _>(|| attempt(padded));
    // What fits without hipsan should fit with it.
    if outcome == Err(OUT_OF_MEMORY) && padded != bare {
        V::clear_error();
        outcome = attempt(bare);
    }
    let (base, size, red_zone) = match outcome {
        Ok(extent) => extent,
        Err(status) => return status,
    };
    let object = Object {
        red_zone,
        allocated: capture_stack(),
        ..Object::new(base, size, Kind::Block(block()))
    };
    with_session(|session| session.add(object));
    SUCCESS
}

/// Makes a call that allocates. If memory is short, gives up the quarantine and makes it again.
pub(crate) fn with_all_memory<V: Vendor, T>(
    call: impl Fn() -> Result<T, Status>,
) -> Result<T, Status> {
    let outcome = call();
    if !matches!(outcome, Err(OUT_OF_MEMORY)) {
        return outcome;
    }
    stream_ordered::wait_for_frees(0, stream_ordered::WAIT_FOR_MEMORY);
    if !quarantine::empty::<V>(false) {
        return outcome;
    }
    // A pool keeps what it is given back until the next wait.
    V::wait_before_free();
    V::clear_error();
    call()
}
