//! Takes the program's frees: reports those that are wrong, and holds the others' blocks back.

use anyhow::Result;
use hipsan_host::Finding;

use super::quarantine;
use crate::objects::{Kind, ObjectId};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{INVALID_VALUE, SUCCESS, Status, Vendor};

/// `call` makes the program's call as it was. It is used for memory that is not followed.
pub(crate) fn free<V: Vendor>(address: u64, call: impl FnOnce() -> Status) -> Status {
    let held = with_session(|session| {
        let Some((id, device)) = to_hold(session, address) else {
            return Ok(None);
        };
        Ok(Some((
            id,
            device,
            quarantine::begin_return(session, id, address),
        )))
    });
    let Some((id, device, returned)) = held else {
        return free_other(address, call);
    };
    // Kernels that were launched before the call may still use the block. Both calls wait for them.
    let status = match &returned {
        Some(block) => V::release(address, block, None),
        None => V::synchronize(device),
    };
    let stack = capture_stack();
    let status = with_session(|session| {
        if returned.is_some() {
            quarantine::end_return(session, id, (status == SUCCESS).then_some(stack))?;
        } else if status == SUCCESS {
            if is_refused(session, id, address, &stack)? {
                return Ok(INVALID_VALUE);
            }
            quarantine::hold_back(session, id, stack)?;
        }
        Ok(status)
    });
    if status == SUCCESS {
        quarantine::trim::<V>(None);
    }
    status
}

/// The block at `address` and its device, if freeing it means putting it in quarantine.
pub(super) fn to_hold(session: &Session, address: u64) -> Option<(ObjectId, i32)> {
    let id = session.objects.below_marks(address)?;
    let block = session.objects.get(id)?.block()?;
    block.is_quarantinable().then_some((id, block.device))
}

/// Leaves the free to the vendor, unless it is known to be wrong. If the vendor refuses, it was.
pub(super) fn free_other(address: u64, call: impl FnOnce() -> Status) -> Status {
    if address == 0 {
        return call();
    }
    let stack = capture_stack();
    let is_wrong = with_session(|session| {
        session.leaks.forget(address);
        let owner = session.objects.below_marks(address);
        let is_coarse = |&id: &ObjectId| {
            let object = session.objects.get(id);
            object.is_some_and(|object| {
                matches!(object.kind, Kind::Zone | Kind::Coarse | Kind::Mapped)
            })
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

/// The same for `omp_target_free`, which ends the process over a pointer that HSA does not know.
pub(crate) fn free_offloaded(address: u64, call: impl FnOnce()) {
    free_other(address, || {
        if address != 0
            && with_session(|it| Ok(it.is_following() && it.objects.below_marks(address).is_none()))
        {
            return INVALID_VALUE;
        }
        call();
        SUCCESS
    });
}

/// Reports a free of `address`, which the object owns, unless it is the start of a live block.
pub(super) fn is_refused(
    session: &mut Session,
    id: ObjectId,
    address: u64,
    stack: &Stack,
) -> Result<bool> {
    // Another thread may have freed it meanwhile.
    let object = session.objects.get(id);
    let kind = match object.filter(|object| object.base == address && object.block().is_some()) {
        Some(object) if object.is_freed() || object.is_returned() => hipsan_host::Kind::DoubleFree,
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
