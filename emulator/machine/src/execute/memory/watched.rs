//! A load or store that stays in one window, with a word to its watcher before and after.

use crate::decode::Transfer;
use crate::execute::watcher::{Event, Moved, Watcher};
use crate::lanes::{LANES, Row, lanes_of};
use crate::memory::{Access, Data, Shape, Space, Window, window};
use crate::simd::Simd;

/// One instruction's accesses to one window.
pub(super) struct Windowed<'a> {
    pub(super) transfer: &'a Transfer,
    pub(super) space: Space,
    pub(super) window: &'a Window<'a>,
    pub(super) shape: Shape<'a>,
    pub(super) addresses: &'a [u64; LANES],
    /// There is one at least.
    pub(super) lanes: u64,
}

impl Windowed<'_> {
    /// Stores `outgoing`, or loads into `incoming`.
    #[inline(always)]
    pub(super) fn make(
        &self,
        simd: Simd,
        watcher: &mut dyn Watcher,
        outgoing: &Data,
        incoming: &mut [Row],
    ) {
        let &Self {
            transfer,
            space,
            window,
            ref shape,
            addresses,
            lanes,
        } = self;
        let (size, offsets) = (transfer.size(), shape.offsets);
        let mut event = Event {
            space,
            access: Access {
                lanes,
                addresses,
                size,
            },
            shape: Some(shape),
            moved: Moved::Vector(transfer),
            outgoing,
        };
        let allowed = watcher.access(&event, &mut |access, data| {
            window::load(window, offsets, access.lanes, size, data);
        });
        for lane in lanes_of(lanes & !allowed) {
            incoming.iter_mut().for_each(|row| row[lane] = 0);
        }
        if allowed == 0 {
            return;
        }
        match transfer {
            Transfer::Store { .. } => shape.store(simd, window, allowed, size, outgoing),
            _ => shape.load(window, allowed, size, incoming),
        }
        event.access.lanes = allowed;
        watcher.accessed(&event, Some(incoming));
    }
}
