//! Asks the host for the blocks that the arena does not serve. `hipsan_abi::heap` has the protocol.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

use hipsan_abi::finding::Location;
use hipsan_abi::heap::{Layout, Message, REQUESTS};

use crate::heap::Heap;
use crate::target;

/// The host may need room on the GPU to answer, so the wait must end. This is about a minute.
const MAX_POLLS: u32 = 1 << 25;

#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    slots: &'a [[AtomicU64; 2]; REQUESTS as usize],
    tickets: &'a AtomicU64,
}

impl<'a> Host<'a> {
    /// `None` if nobody would answer.
    #[allow(unsafe_code, reason = "follows an address that the runtime wrote")]
    #[inline(always)]
    pub(crate) fn of(heap: Heap<'a>) -> Option<Self> {
        let address = target::uniform(heap.word(Layout::HOST).load(Relaxed));
        // SAFETY: the runtime leaves zero there, or the address of slots that it never releases.
        let slots = unsafe { (address as *const [_; REQUESTS as usize]).as_ref() }?;
        let tickets = heap.word(Layout::TICKETS);
        Some(Self { slots, tickets })
    }

    /// `request` is [`Message::ALLOCATE`] or [`Message::FREE`]. `None` if no answer came.
    #[inline(always)]
    pub(crate) fn ask(self, request: u64, value: u64, at: Location) -> Option<u64> {
        if value > Message::VALUE {
            return Some(0);
        }
        let ticket = self.tickets.fetch_add(1, Relaxed);
        let [message, location] = &self.slots[(ticket % REQUESTS) as usize];
        location.store(at.0, Relaxed);
        fence(Release);
        message.store(request | value, Relaxed);
        for _ in 0..MAX_POLLS {
            let seen = message.load(Relaxed);
            if seen & !Message::VALUE == Message::ANSWER {
                fence(Acquire);
                return Some(seen & Message::VALUE);
            }
            target::pause();
        }
        None
    }
}
