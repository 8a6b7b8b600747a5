//! A load or store that stays in one window, with a word to its watcher before and after.

use crate::decode::Transfer;
use crate::execute::watcher::{Event, Moved, Watcher};
use crate::lanes::{HALF, LANES, Row, lanes_of, low_bits};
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
        let (first, halves) = (addresses[0], 1 + usize::from(allowed >> HALF != 0));
        let step = shape
            .step
            .filter(|_| size == 4 && allowed == low_bits((halves * HALF) as u32));
        match (transfer, step) {
            (Transfer::Store { .. }, Some(4)) => {
                window.store_words(simd, first, &outgoing[0], halves)
            }
            (Transfer::Store { .. }, _) => window::store(window, offsets, allowed, size, outgoing),
            (_, Some(step @ (0 | 4))) => {
                window.load_words(first, step == 0, &mut incoming[0], halves)
            }
            _ => window::load(window, offsets, allowed, size, incoming),
        };
        event.access.lanes = allowed;
        watcher.accessed(&event, Some(incoming));
    }
}
