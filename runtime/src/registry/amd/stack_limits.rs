//! `hipLimitStackSize` as the program knows it. HIP's own is larger.

use std::collections::BTreeMap;

use crate::launches::STACK_GROWTH;

/// Within what every GPU since gfx9 allows a work-item.
const MAX_GROWN: u64 = 64 << 10;

#[derive(Default)]
pub(crate) struct StackLimits {
    by_device: BTreeMap<i32, Limit>,
    /// The most that any has been, or zero. A graph keeps the sizes that it was made with.
    largest: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) bytes: u64,
    /// Whether HIP's is known to be [`grown`] from this one.
    pub(crate) is_raised: bool,
}

pub(crate) fn grown(bytes: u64) -> u64 {
    let wanted = bytes.saturating_mul(STACK_GROWTH.into());
    wanted.min(MAX_GROWN).max(bytes)
}

impl StackLimits {
    pub(crate) fn get(&self, device: i32) -> Option<Limit> {
        self.by_device.get(&device).copied()
    }

    /// The program has chosen this one.
    pub(crate) fn set(&mut self, device: i32, bytes: u64) {
        self.largest = self.largest.max(bytes);
        let is_raised = false;
        self.by_device.insert(device, Limit { bytes, is_raised });
    }

    /// HIP has told this one. That is the program's only if no thread can have raised it before.
    pub(crate) fn learn(&mut self, device: i32, bytes: u64) {
        if self.get(device).is_none() {
            self.set(device, bytes);
        }
    }

    /// HIP has just been given the limit that is grown from `bytes`. Says if that is still the one.
    pub(crate) fn confirm(&mut self, device: i32, bytes: u64) -> bool {
        self.by_device.get_mut(&device).is_none_or(|limit| {
            limit.is_raised = limit.bytes == bytes;
            limit.is_raised
        })
    }

    /// The stack that a kernel should have, whose size is only known at run time. HIP has `given` it
    /// one, and the compiler has counted `fixed` bytes.
    ///
    /// It differs from HIP's for a kernel that is not checked, and beyond the 16 KiB at which HIP 6 stops.
    pub(crate) fn stack_for(&self, given: u32, fixed: u32, is_checked: bool) -> u32 {
        let plain = match self.largest {
            0 => given.into(),
            limit => limit.max(fixed.into()).min(given.into()),
        };
        (if is_checked { grown(plain) } else { plain }) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_raise_a_limit_together_neither_grow_it_twice_nor_undo_a_new_one() {
        let mut limits = StackLimits::default();
        limits.learn(0, 1024);
        limits.learn(0, grown(1024));
        assert_eq!(limits.stack_for(4096, 16, false), 1024);
        assert_eq!(limits.stack_for(4096, 16, true), 4096);

        limits.set(0, 2000);
        assert!(limits.confirm(0, 2000));
        assert!(!limits.confirm(0, 1024));
        assert!(
            limits
                .get(0)
                .is_some_and(|it| it.bytes == 2000 && !it.is_raised)
        );
    }
}
