//! Follows the program's allocations: adds red zones, and holds freed blocks in quarantine.

use std::collections::VecDeque;

use hipsan_host::{Finding, Space};

use crate::objects::{Kind, Object, ObjectId};
use crate::process::{Stack, capture_stack, with_session};
use crate::session::Session;

/// An error code of the vendor's runtime. HIP and CUDA agree on these three.
pub(crate) type Status = i32;
pub(crate) const SUCCESS: Status = 0;
pub(crate) const INVALID_VALUE: Status = 1;
pub(crate) const OUT_OF_MEMORY: Status = 2;

/// Blocks are padded to a multiple of this, which keeps the device's table shallow.
const GRANULE: u64 = 256;
/// The least that a block takes from the device, and so from the quarantine.
const PAGE: u64 = 4096;

/// The vendor's calls that the quarantine needs. None is made with the session locked.
pub(crate) trait Vendor {
    fn current_device() -> i32;

    /// Waits for all work on the device, as freeing its memory does.
    fn synchronize(device: i32) -> Status;

    fn release(base: u64, space: Space);

    /// Takes back the error that the thread's last call left for the program to see.
    fn clear_error();
}

/// Freed blocks, oldest first, each with the bytes that it holds.
#[derive(Default)]
pub(crate) struct Quarantine {
    blocks: VecDeque<(ObjectId, u64)>,
    bytes: u64,
}

/// `allocate` makes the program's call with another size, and gives the address.
pub(crate) fn allocate<V: Vendor>(
    size: u64,
    space: Space,
    allocate: impl Fn(u64) -> Result<u64, Status>,
) -> Status {
    // Without one byte of red zone, an end pointer would belong to the next block.
    let red_zone = with_session(|session| Ok(session.options.redzone)).max(1);
    let padded = size
        .checked_add(red_zone)
        .and_then(|size| size.checked_next_multiple_of(GRANULE));
    let Some(padded) = padded.filter(|_| size > 0) else {
        return allocate(size).err().unwrap_or(SUCCESS);
    };
    let mut outcome = allocate(padded);
    if outcome == Err(OUT_OF_MEMORY) && shrink_quarantine::<V>(0) {
        V::clear_error();
        outcome = allocate(padded);
    }
    let base = match outcome {
        Ok(base) => base,
        Err(status) => return status,
    };
    let kind = Kind::Allocation {
        space,
        device: V::current_device(),
        allocated: capture_stack(),
        freed: None,
    };
    with_session(|session| {
        session.add(Object {
            base,
            size,
            red_zone: padded - size,
            kind,
        })
    });
    SUCCESS
}

/// `free` makes the program's call as it was. It is used for blocks that are not followed.
pub(crate) fn free<V: Vendor>(address: u64, free: impl FnOnce() -> Status) -> Status {
    let followed = with_session(|session| {
        let id = session.objects.owner(address);
        Ok(match id.and_then(|id| session.objects.get(id)) {
            Some(Object {
                kind: Kind::Allocation { device, .. },
                ..
            }) => id.map(|id| (id, *device)),
            _ => None,
        })
    });
    let Some((id, device)) = followed else {
        return free();
    };
    // Kernels that were launched before the call may still use the block.
    let status = V::synchronize(device);
    if status != SUCCESS {
        return status;
    }
    let stack = capture_stack();
    let (status, limit) = with_session(|session| {
        Ok((
            retire(session, id, address, stack)?,
            session.options.quarantine,
        ))
    });
    shrink_quarantine::<V>(limit);
    status
}

fn retire(
    session: &mut Session,
    id: ObjectId,
    address: u64,
    stack: Stack,
) -> anyhow::Result<Status> {
    // What happened while the block was live must not be told with the stack that freed it.
    session.drain(false)?;
    let Some(Object {
        base,
        size,
        red_zone,
        kind: Kind::Allocation { freed, .. },
    }) = session.objects.get_mut(id)
    else {
        return Ok(INVALID_VALUE);
    };
    if address != *base || freed.is_some() {
        let kind = if address == *base {
            hipsan_host::Kind::DoubleFree
        } else {
            hipsan_host::Kind::BadFree
        };
        let (object, stack) = (session.report_of(id, address), session.frames(&stack));
        session.report(Finding {
            object,
            stack,
            ..Finding::new(kind)
        });
        return Ok(INVALID_VALUE);
    }
    *freed = Some(stack);
    let bytes = (*size + *red_zone).next_multiple_of(PAGE);
    session.quarantine.blocks.push_back((id, bytes));
    session.quarantine.bytes += bytes;
    session.describe(id)?;
    Ok(SUCCESS)
}

/// Really frees the oldest blocks until at most `limit` bytes are held. Says if there were any.
fn shrink_quarantine<V: Vendor>(limit: u64) -> bool {
    let evicted = with_session(|session| {
        let mut evicted = Vec::new();
        while session.quarantine.bytes > limit
            && let Some((id, bytes)) = session.quarantine.blocks.pop_front()
        {
            session.quarantine.bytes -= bytes;
            // The block is gone already if the device was reset.
            if let Some(Object {
                base,
                kind: Kind::Allocation { space, .. },
                ..
            }) = session.objects.get(id)
            {
                evicted.push((*base, *space));
                session.remove(id)?;
            }
        }
        Ok(evicted)
    });
    evicted
        .iter()
        .for_each(|&(base, space)| V::release(base, space));
    !evicted.is_empty()
}
