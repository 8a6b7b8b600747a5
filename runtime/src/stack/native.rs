//! Finds the return addresses on the calling thread's stack.
//!
//! Unwinding costs about a microsecond a frame, so each thread remembers where on its stack the
//! return addresses of its recent captures lay. A return address determines the caller's frame, and
//! so where the next one lies: if each of these places holds what it held, the stack is the same.
//! Only the calling thread's own live frames are ever read.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Enough to get from inside the vendor's runtime well into the program.
const MAX_DEPTH: usize = 64;
/// How many stacks each thread remembers.
const REMEMBERED: usize = 256;

/// Return addresses, innermost first.
type Addresses = Arc<[u64]>;

struct Unwound {
    /// An address in the frame of [`capture`].
    anchor: usize,
    /// Where each return address lay.
    slots: Vec<usize>,
    stack: Addresses,
}

thread_local! {
    /// The one used last comes last.
    static RECENT: RefCell<Vec<Unwound>> = const { RefCell::new(Vec::new()) };
}

#[inline(never)]
pub(super) fn capture() -> Addresses {
    let local = 0u8;
    let anchor = std::hint::black_box(&raw const local) as usize;
    // A thread that is ending has no cache any more.
    let known = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        let index = recent
            .iter()
            .rposition(|old| old.anchor == anchor && old.is_current())?;
        recent[index..].rotate_left(1);
        recent.last().map(|found| found.stack.clone())
    });
    if let Ok(Some(stack)) = known {
        return stack;
    }
    let unwound = unwind(anchor);
    let stack = unwound.stack.clone();
    // It is not if a signal's frame is on the stack, or where return addresses lie elsewhere.
    if unwound.is_current() {
        let _ = RECENT.try_with(|recent| {
            let mut recent = recent.borrow_mut();
            if recent.len() == REMEMBERED {
                recent.remove(0);
            }
            recent.push(unwound);
        });
    }
    stack
}

impl Unwound {
    #[allow(unsafe_code, reason = "reads the stack")]
    fn is_current(&self) -> bool {
        // SAFETY: reading stops at the first difference, so each slot read is in a live frame.
        let holds = |(&slot, &address)| unsafe { (slot as *const u64).read_volatile() } == address;
        self.slots.iter().zip(self.stack.iter()).all(holds)
    }
}

#[allow(unsafe_code, reason = "declares the system's unwinder")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// The frames above `anchor`.
#[allow(unsafe_code, reason = "calls the system's unwinder")]
fn unwind(anchor: usize) -> Unwound {
    type Frames = Vec<(usize, u64)>;
    unsafe extern "C" fn visit(frame: *mut c_void, frames: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const END_OF_STACK: c_int = 5;
        // SAFETY: the unwinder passes its frame, and the data given below.
        let (address, stack_pointer, frames) = unsafe {
            (
                _Unwind_GetIP(frame),
                _Unwind_GetCFA(frame),
                &mut *frames.cast::<Frames>(),
            )
        };
        if address == 0 || frames.len() == MAX_DEPTH {
            return END_OF_STACK;
        }
        frames.push((stack_pointer - size_of::<usize>(), address as u64));
        GO_ON
    }
    let mut frames = Frames::with_capacity(MAX_DEPTH);
    // SAFETY: the visitor and its data belong together.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    let callers = frames.into_iter().skip_while(|&(slot, _)| slot < anchor);
    let (slots, stack): (_, Vec<_>) = callers.unzip();
    Unwound {
        anchor,
        slots,
        stack: stack.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[inline(never)]
    fn helper() -> Addresses {
        black_box(capture())
    }

    #[test]
    fn a_remembered_stack_is_given_only_to_the_same_callers() {
        let rounds: Vec<_> = (0..black_box(2)).map(|_| [helper(), helper()]).collect();
        let ([first, second], [first_again, second_again]) = (&rounds[0], &rounds[1]);
        assert_eq!(first[0], second[0]);
        assert_ne!(first[1], second[1]);
        assert_eq!(first[2..], second[2..]);
        assert!(Arc::ptr_eq(first, first_again) && Arc::ptr_eq(second, second_again));
    }
}
