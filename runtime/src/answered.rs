//! The launches that have been given bounds and may not have started, so that the bounds can be
//! taken back if an object changes meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use crate::hsa::{Progress, QueuePointer, Seal};
use crate::objects::Bounds;

/// One pointer's bounds, in one launch.
pub(crate) struct Given {
    /// The packet's index in its queue.
    pub(crate) index: u64,
    pub(crate) seal: Seal,
    pub(crate) module: u32,
    pub(crate) pointer: u64,
    pub(crate) bounds: Bounds,
}

#[derive(Default)]
pub(crate) struct Answered(Vec<Queue>);

struct Queue {
    progress: Progress,
    /// Oldest first.
    given: VecDeque<Given>,
}

impl Answered {
    pub(crate) fn note(&mut self, progress: Progress, given: impl Iterator<Item = Given>) {
        let known = self.0.iter().position(|it| it.progress == progress);
        let at = known.unwrap_or_else(|| {
            let given = VecDeque::new();
            self.0.push(Queue { progress, given });
            self.0.len() - 1
        });
        self.0[at].forget_consumed();
        self.0[at].given.extend(given);
    }

    /// Call it before the queue is destroyed.
    pub(crate) fn forget_queue(&mut self, queue: QueuePointer) {
        self.0.retain(|it| !it.progress.is_of(queue));
    }

    /// Call it when the objects at these addresses have changed, and before their memory goes. It
    /// breaks the seal of each launch that is left with bounds for which `holds` is false.
    pub(crate) fn take_back(&mut self, changed: &[Range<u64>], holds: impl Fn(&Given) -> bool) {
        let has_changed = |range: &Range<u64>| {
            (changed.iter()).any(|it| it.start < range.end && range.start < it.end)
        };
        for queue in &mut self.0 {
            queue.forget_consumed();
            queue.given.retain(|given| {
                if has_changed(&given.seal.extent()) {
                    return false;
                }
                let stays = !has_changed(&given.bounds.grounds) || holds(given);
                if !stays {
                    #[allow(unsafe_code, reason = "writes to the launch's arguments")]
                    // SAFETY: the seal is forgotten, just above, before its memory is unmapped.
                    unsafe {
                        given.seal.break_if_whole()
                    };
                }
                stays
            });
        }
    }
}

impl Queue {
    /// HIP may give their argument memory to other launches.
    fn forget_consumed(&mut self) {
        if !self.given.is_empty() {
            let next = self.progress.read_index();
            while self.given.pop_front_if(|it| it.index < next).is_some() {}
        }
    }
}
