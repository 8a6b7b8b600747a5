//! Vector clocks with an entry for every wave of a launch.
//!
//! Most entries are zero, and a clock differs little from those that it was made of. So a clock is
//! an immutable tree with a node for each workgroup, and clocks share their nodes. A copy costs
//! nothing, and a join costs as much as the two differ. A counter that a million workgroups have
//! released to is acquired in constant time.

use std::sync::Arc;

pub(super) const MAX_WAVES: usize = 32;
const FAN_OUT: usize = 16;

/// For each wave of one workgroup, the first of its epochs that is not known.
pub(super) type Epochs = [u32; MAX_WAVES];

pub(super) fn join_epochs(ours: &mut Epochs, theirs: &Epochs) {
    for (ours, &theirs) in ours.iter_mut().zip(theirs) {
        *ours = theirs.max(*ours);
    }
}

#[derive(Clone, Default)]
pub(super) struct Clock(Option<Arc<Node>>);

/// The root is workgroup 0. Any other `n` is workgroup `(n - 1) / FAN_OUT` of child `(n - 1) % FAN_OUT`.
#[derive(Clone, Default)]
struct Node {
    epochs: Epochs,
    children: [Clock; FAN_OUT],
}

impl Clock {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn get(&self, group: u64, wave: usize) -> u32 {
        match (&self.0, group.checked_sub(1)) {
            (None, _) => 0,
            (Some(node), None) => node.epochs[wave],
            (Some(node), Some(n)) => {
                node.children[n as usize % FAN_OUT].get(n / FAN_OUT as u64, wave)
            }
        }
    }

    pub(super) fn raise(&mut self, group: u64, epochs: &Epochs) {
        let node = Arc::make_mut(self.0.get_or_insert_default());
        match group.checked_sub(1) {
            None => join_epochs(&mut node.epochs, epochs),
            Some(n) => node.children[n as usize % FAN_OUT].raise(n / FAN_OUT as u64, epochs),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub(super) fn join(&mut self, other: &Self) {
        if other.is_empty() || self.is_same(other) {
            return;
        }
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return self.clone_from(other);
        };
        let mut joined = Node::clone(ours);
        join_epochs(&mut joined.epochs, &theirs.epochs);
        for (child, theirs) in joined.children.iter_mut().zip(&theirs.children) {
            child.join(theirs);
        }
        let equals = |node: &Node| {
            let mut pairs = joined.children.iter().zip(&node.children);
            joined.epochs == node.epochs && pairs.all(|(a, b)| a.is_same(b))
        };
        // Taking an existing node keeps later joins short.
        if equals(theirs) {
            self.clone_from(other);
        } else if !equals(ours) {
            self.0 = Some(Arc::new(joined));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(entries: &[(u64, u32)]) -> Clock {
        let mut clock = Clock::default();
        for &(group, epoch) in entries {
            clock.raise(
                group,
                &std::array::from_fn(|wave| epoch * u32::from(wave == 3)),
            );
        }
        clock
    }

    #[test]
    fn a_join_takes_the_later_of_each_entry_and_leaves_copies_alone() {
        let first = clock(&[(0, 5), (17, 2), (1 << 27, 9)]);
        let mut joined = first.clone();
        joined.join(&clock(&[(17, 4), (1, 1), (1 << 27, 3)]));
        let entries = |clock: &Clock| [0, 1, 17, 33, 1 << 27].map(|group| clock.get(group, 3));
        assert_eq!(entries(&joined), [5, 1, 4, 0, 9]);
        assert_eq!(entries(&first), [5, 0, 2, 0, 9]);
        assert_eq!(joined.get(17, 2), 0);
    }
}
