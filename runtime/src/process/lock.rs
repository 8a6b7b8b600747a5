//! A mutex with a place in the lock order, which it enforces.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use crate::os::exit::fail_now;

/// The lock order. A thread may take a lock only if all that it holds come before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Queues,
    Session,
    Registry,
}

thread_local! {
    /// The last lock that the thread holds or waits for.
    static INNERMOST: Cell<Option<Rank>> = const { Cell::new(None) };
}

pub(super) struct Lock<T> {
    rank: Rank,
    mutex: Mutex<T>,
}

pub(super) struct Guard<'a, T> {
    value: MutexGuard<'a, T>,
    /// Dropped second, so that a signal handler never finds a lock held that is not noted.
    _claim: Claim,
}

/// The thread's note that it has a lock. It holds the note that was there before.
struct Claim(Option<Rank>);

impl Claim {
    fn new(rank: Rank) -> Option<Self> {
        let is_in_order = INNERMOST.get() < Some(rank);
        let claim = is_in_order.then(|| Self(INNERMOST.replace(Some(rank))));
        compiler_fence(SeqCst);
        claim
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        INNERMOST.set(self.0);
    }
}

impl<T> Lock<T> {
    pub(super) const fn new(rank: Rank, value: T) -> Self {
        let mutex = Mutex::new(value);
        Self { rank, mutex }
    }

    /// Out of order, it ends the process with a message, where it might otherwise hang.
    pub(super) fn lock(&self) -> Guard<'_, T> {
        self.lock_if_in_order().unwrap_or_else(|| {
            fail_now(
                "hipsan was entered again in the middle of its work, as by a signal handler that \
                 calls `exit` or uses the GPU",
            )
        })
    }

    /// For code that may run in a signal handler, on top of a holder of any lock.
    pub(super) fn lock_if_in_order(&self) -> Option<Guard<'_, T>> {
        let _claim = Claim::new(self.rank)?;
        let value = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        Some(Guard { value, _claim })
    }

    /// The same, but it never waits.
    pub(super) fn try_lock(&self) -> Option<Guard<'_, T>> {
        let _claim = Claim::new(self.rank)?;
        let value = match self.mutex.try_lock() {
            Ok(value) => value,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        Some(Guard { value, _claim })
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_lock_can_be_taken_while_one_is_held() {
        let ranks = [Rank::Queues, Rank::Session, Rank::Registry];
        let locks = ranks.map(|rank| Lock::new(rank, ()));
        for (held, outer) in locks.iter().enumerate() {
            let _outer = outer.lock();
            for (wanted, inner) in locks.iter().enumerate() {
                assert_eq!(inner.lock_if_in_order().is_some(), wanted > held);
                assert_eq!(inner.try_lock().is_some(), wanted > held);
            }
        }
    }

    #[test]
    fn a_try_that_fails_leaves_no_claim_behind() {
        let [first, last] = [Rank::Queues, Rank::Registry].map(|rank| Lock::new(rank, ()));
        let _held = last.lock();
        let is_free_to_go_on = || last.try_lock().is_none() && first.lock_if_in_order().is_some();
        std::thread::scope(|scope| assert!(scope.spawn(is_free_to_go_on).join().unwrap()));
    }
}
