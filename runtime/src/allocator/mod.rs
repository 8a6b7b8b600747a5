//! Follows the program's allocations and frees: adds red zones, and holds freed blocks back.

mod fences;
pub(crate) mod marks;
mod padding;
pub(crate) mod quarantine;
pub(crate) mod stream_ordered;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use hipsan_host::Finding;

use crate::objects::{Block, Kind, Object, ObjectId, PAGE};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{INVALID_VALUE, OUT_OF_MEMORY, SUCCESS, Status, Vendor};

/// `call` makes the program's call with another size, and gives the address. `block` is asked once
/// that has succeeded.
pub(crate) fn allocate<V: Vendor>(
    size: u64,
    call: impl Fn(u64) -> Result<u64, Status>,
    block: impl FnOnce() -> Block,
) -> Status {
    let padded = with_session(|session| {
        static TURN: AtomicU64 = AtomicU64::new(0);
        let (usage, turn) = (session.objects.usage(), TURN.fetch_add(1, Relaxed));
        Ok(padding::padded(size, session.options.redzone, usage, turn))
    });
    let Some(padded) = padded.filter(|_| size > 0) else {
        return call(size).err().unwrap_or(SUCCESS);
    };
    let attempt = |asked| Ok((call(asked)?, size, asked - size));
    follow::<V>([padded, size], attempt, block)
}

/// The same for `count` rows or slices of at least `width` bytes each, whose red zone is one more.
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

/// `call` makes the program's call as it was. It is used for memory that is not followed.
pub(crate) fn free<V: Vendor>(address: u64, call: impl FnOnce() -> Status) -> Status {
    let Some((id, device)) = with_session(|session| Ok(to_hold(session, address))) else {
        return free_other(address, call);
    };
    // Kernels that were launched before the call may still use the block.
    let status = V::synchronize(device);
    if status != SUCCESS {
        return status;
    }
    let stack = capture_stack();
    let outcome = with_session(|session| match is_refused(session, id, address, &stack)? {
        true => Ok(Err(INVALID_VALUE)),
        false => quarantine::admit_or_return(session, id, stack).map(Ok),
    });
    if let Ok(Some(block)) = &outcome {
        V::release(address, block, None);
    }
    quarantine::trim::<V>(None);
    outcome.err().unwrap_or(SUCCESS)
}

/// The block at `address` and its device, if freeing it means putting it in quarantine.
fn to_hold(session: &Session, address: u64) -> Option<(ObjectId, i32)> {
    let id = session.objects.below_marks(address)?;
    let block = session.objects.get(id)?.block()?;
    block.is_quarantinable().then_some((id, block.device))
}

/// Leaves the free to the vendor, unless it is known to be wrong. If the vendor refuses, it was.
fn free_other(address: u64, call: impl FnOnce() -> Status) -> Status {
    if address == 0 {
        return call();
    }
    let stack = capture_stack();
    let is_wrong = with_session(|session| {
        session.leaks.forget(address);
        let owner = session.objects.below_marks(address);
        let is_coarse = |&id: &ObjectId| {
            let object = session.objects.get(id);
            object.is_some_and(|object| matches!(object.kind, Kind::Coarse | Kind::Mapped))
        };
        owner
            .filter(|id| !is_coarse(id))
            .map_or(Ok(false), |id| is_refused(session, id, address, &stack))
    });
    if is_wrong {
        return INVALID_VALUE;
    }
    let status = call();
    if status == INVALID_VALUE {
        with_session(|session| {
            // The destructors of a process that is ending may find the vendor's runtime gone.
            if session.is_following() {
                let owner = session.objects.below_marks(address);
                report_free(session, hipsan_host::Kind::BadFree, owner, address, &stack)?;
            }
            Ok(())
        });
    }
    status
}

/// Reports a free of `address`, which the object owns, unless it is the start of a live block.
fn is_refused(session: &mut Session, id: ObjectId, address: u64, stack: &Stack) -> Result<bool> {
    // Another thread may have freed it meanwhile.
    let object = session.objects.get(id);
    let kind = match object.filter(|object| object.base == address && object.block().is_some()) {
        Some(object) if object.is_freed() => hipsan_host::Kind::DoubleFree,
        Some(_) => return Ok(false),
        None => hipsan_host::Kind::BadFree,
    };
    report_free(session, kind, Some(id), address, stack).map(|()| true)
}

fn report_free(
    session: &mut Session,
    kind: hipsan_host::Kind,
    owner: Option<ObjectId>,
    address: u64,
    stack: &Stack,
) -> Result<()> {
    session.drain(false)?;
    let object = owner.and_then(|id| session.report_of(id, address));
    let message = object.is_none().then(|| {
        format!("{address:#x} is in no allocation: it is host memory, or was freed long ago")
    });
    let stack = session.frames(stack);
    session.report(Finding {
        object,
        message,
        stack,
        ..Finding::new(kind)
    });
    Ok(())
}
