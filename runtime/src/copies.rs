//! Checks the ranges of the program's copies and fills.
//!
//! The vendor's runtime refuses a range that overruns an allocation, but it takes our red zone for
//! part of the block, and a block in quarantine for a live one.

use hipsan_host::{Access, AccessKind, Finding, Space};

use crate::allocator::{INVALID_VALUE, Status};
use crate::objects::{Kind, Object};
use crate::process::{capture_stack, with_session};
use crate::session::Session;

/// Makes the program's `call`, which writes `length` bytes at `to` and reads as many at `from`,
/// unless that is an error. Either may be host memory that the runtime knows nothing of.
pub(crate) fn copy(
    to: u64,
    from: Option<u64>,
    length: u64,
    call: impl FnOnce() -> Status,
) -> Status {
    let read = from.map(|address| Access {
        kind: AccessKind::Read,
        size: length,
        address,
    });
    checked(
        read.into_iter().chain([Access {
            kind: AccessKind::Write,
            size: length,
            address: to,
        }]),
        call,
    )
}

/// The same for `rows` rows of `width` bytes. Each side is an address and a pitch.
pub(crate) fn copy_rows(
    to: (u64, u64),
    from: Option<(u64, u64)>,
    [width, rows]: [u64; 2],
    call: impl FnOnce() -> Status,
) -> Status {
    let access = |kind, (address, pitch): (u64, u64)| {
        let before_last = rows.checked_sub(1).filter(|_| width > 0);
        let size = before_last.map_or(0, |rows| rows.saturating_mul(pitch).saturating_add(width));
        Access {
            kind,
            size,
            address,
        }
    };
    let read = from.map(|from| access(AccessKind::Read, from));
    checked(
        read.into_iter().chain([access(AccessKind::Write, to)]),
        call,
    )
}

fn checked(accesses: impl Iterator<Item = Access>, call: impl FnOnce() -> Status) -> Status {
    let errors: Vec<_> = with_session(|session| {
        Ok(accesses
            .filter_map(|access| judge(session, access))
            .collect())
    });
    if errors.is_empty() {
        return call();
    }
    let stack = capture_stack();
    with_session(|session| {
        session.drain(false)?;
        let stack = session.frames(&stack);
        errors.into_iter().for_each(|error| {
            session.report(Finding {
                stack: stack.clone(),
                ..error
            })
        });
        Ok(INVALID_VALUE)
    })
}

fn judge(session: &Session, access: Access) -> Option<Finding> {
    use hipsan_host::Kind::{GlobalBufferOverflow, HeapBufferOverflow, HeapUseAfterFree};
    let id = session
        .objects
        .owner(access.address)
        .filter(|_| access.size > 0)?;
    let Object {
        base, size, kind, ..
    } = session.objects.get(id)?;
    let fits = (access.address - base)
        .checked_add(access.size)
        .is_some_and(|end| end <= *size);
    let is_freed = matches!(kind, Kind::Allocation { freed: Some(_), .. });
    if !matches!(kind, Kind::Allocation { .. } | Kind::Variable { .. }) || fits && !is_freed {
        return None;
    }
    let object = session.report_of(id, access.address)?;
    let kind = match object.space {
        _ if is_freed => HeapUseAfterFree,
        Space::Global => GlobalBufferOverflow,
        _ => HeapBufferOverflow,
    };
    Some(Finding {
        access: Some(access),
        object: Some(object),
        ..Finding::new(kind)
    })
}
