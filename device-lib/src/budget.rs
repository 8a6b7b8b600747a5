//! Counts each launch's failed accesses, so that one that keeps failing can be ended.
//!
//! A skipped load yields zero where the GPU would have faulted, so a search that runs off its array
//! would never end. Failures are counted by the wave, because that is how they take time.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::finding::{BUDGETS, mix, skips_allowed};

/// A word has its launch's hash above the count.
const COUNT_BITS: u32 = 40;

pub(crate) struct Budgets<'a>(pub(crate) &'a [AtomicU64; BUDGETS as usize]);

impl Budgets<'_> {
    /// Counts one failure of the launch with this number, and says whether it is one too many.
    #[inline(always)]
    pub(crate) fn spend(&self, launch: u64, threads: u64) -> bool {
        let hash = mix(0, launch);
        let word = crate::target::unshared(&self.0[(hash % BUDGETS) as usize]);
        let unspent = hash >> COUNT_BITS << COUNT_BITS;
        let spent = word.fetch_add(1, Relaxed) ^ unspent;
        if spent >> COUNT_BITS != 0 {
            word.store(unspent + 1, Relaxed);
            return false;
        }
        spent >= skips_allowed(threads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_launch_has_a_budget_of_its_own_that_grows_with_its_threads() {
        let words = [const { AtomicU64::new(0) }; BUDGETS as usize];
        let allowed = |launch, threads| {
            let failures = (0..1 << 20).map(|_| Budgets(&words).spend(launch, threads));
            failures.take_while(|&is_too_many| !is_too_many).count()
        };
        let word_of = |launch| mix(0, launch) % BUDGETS;
        let same_word = (65..).find(|&other| word_of(other) == word_of(64)).unwrap();
        assert_eq!(allowed(64, 1), 32_768);
        assert_eq!(allowed(same_word, 1), 32_768);
        assert_eq!(allowed(128, 4000), 33_768);
    }
}
