//! Moves whole registers straight to or from a window, once the lanes' offsets in it are known.

use std::hint::black_box;

use super::watched::Windowed;
use crate::decode::{Format, Part, Transfer};
use crate::execute::context::Staging;
use crate::execute::watcher::{Brief, Watch, Watcher};
use crate::lanes::{HALF, Row};
use crate::memory::{Shape, Space, Window, window};
use crate::simd::{Simd, vectorised};
use crate::target::Vgpr;
use crate::wave::{RowIndex, Wave};

/// A transfer of whole registers, as they are.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    transfer: Transfer,
    pub(super) first: Vgpr,
    pub(super) size: usize,
    pub(super) is_store: bool,
}

impl Plain {
    pub(super) fn of(transfer: Transfer) -> Option<Self> {
        let (first, format, is_store) = match transfer {
            Transfer::Load { to, format } => (to, format, false),
            Transfer::Store { from, format } => (from, format, true),
            Transfer::Atomic { .. } => return None,
        };
        let Format {
            size, signed, part, ..
        } = format;
        (!signed && part == Part::Whole).then_some(Self {
            transfer,
            first,
            size,
            is_store,
        })
    }

    /// Whether it could be made at `distance` from `offsets`.
    #[inline(always)]
    pub(super) fn fits(
        &self,
        simd: Simd,
        wave: &mut Wave,
        window: &Window<'_>,
        offsets: &Row,
        distance: u32,
    ) -> bool {
        let Some(last) = window.last_offset(self.size) else {
            return false;
        };
        wave.vgprs_mut(self.first, self.size.div_ceil(4)).is_some()
            && !simd.any_of(
                wave.exec(),
                #[inline(always)]
                |lane| offsets[lane].wrapping_add(distance).saturating_sub(last),
            )
    }

    /// Makes it for the enabled lanes, at the offsets in `staging`. Says whether it was made.
    #[inline(always)]
    pub(super) fn make(
        &self,
        wave: &mut Wave,
        (space, window): (Space, &Window<'_>),
        staging: &mut Staging,
        watch: &mut Watch<'_>,
    ) -> bool {
        let lanes = wave.exec();
        if let Some(watcher) = watch.as_mut().filter(|_| lanes != 0) {
            return make_watched(self, wave, (space, window), staging, *watcher, None);
        }
        let (offsets, size) = (&staging.offsets, self.size);
        match wave.vgprs_mut(self.first, size.div_ceil(4)) {
            Some(rows) if self.is_store => window::store(window, offsets, lanes, size, rows),
            Some(rows) => window::load(window, offsets, lanes, size, rows),
            None => false,
        }
    }

    /// The same for a whole wave's words in `data`, which lie `step` apart from `first` on. That is 4, or
    /// for a load 0.
    #[inline(always)]
    pub(super) fn make_row(
        &self,
        simd: Simd,
        wave: &mut Wave,
        (space, window): (Space, &Window<'_>),
        (data, first, step): (RowIndex, u64, u32),
        staging: &mut Staging,
        watch: &mut Watch<'_>,
    ) -> bool {
        let halves = wave.halves();
        match watch {
            Some(watcher) => make_watched(
                self,
                wave,
                (space, window),
                staging,
                *watcher,
                Some((first, step)),
            ),
            None if self.is_store => window.store_words(simd, first, wave.row(data), halves),
            None => window.load_words(first, step == 0, wave.row_mut(data), halves),
        }
    }
}

vectorised! {
    /// `row` has the first address and the step of [`Plain::make_row`].
    fn make_watched(
        simd,
        plain: &Plain,
        wave: &mut Wave,
        place: (Space, &Window<'_>),
        staging: &mut Staging,
        watcher: &mut dyn Watcher,
        row: Option<(u64, u32)>
    ) -> bool {
        let ((space, window), lanes, halves) = (place, wave.exec(), wave.halves());
        let Staging { offsets, addresses, data: [outgoing, _], .. } = staging;
        let shape = match row {
            Some((first, step)) if window.has(first, 4 + step as usize * (halves * HALF - 1)) => {
                let (start, numbers) = ((first - window.start) as u32, black_box(&Row::NUMBERS));
                for half in 0..halves {
                    let mut own = *numbers.half(half);
                    for offset in &mut own {
                        *offset = start + *offset * step;
                    }
                    *offsets.half_mut(half) = own;
                }
                Some(Shape::of_row(window, offsets, first, step))
            }
            Some(_) => None,
            None => Shape::of(simd, window, offsets, lanes, plain.size),
        };
        let (Some(shape), Some(rows)) = (shape, wave.vgprs_mut(plain.first, plain.size.div_ceil(4))) else {
            return false;
        };
        let (size, is_store) = (plain.size, plain.is_store);
        if watcher.admits(&Brief { space, shape: &shape, lanes, size, is_store }) {
            if is_store {
                shape.store(simd, window, lanes, size, rows);
                watcher.stored();
            } else {
                shape.load(window, lanes, size, rows);
            }
            return true;
        }
        for half in 0..halves {
            let (offsets, mut own) = (shape.offsets.half(half), [0; HALF]);
            for lane in 0..HALF {
                own[lane] = window.start + u64::from(offsets[lane]);
            }
            addresses.as_chunks_mut().0[half] = own;
        }
        let incoming = match plain.is_store {
            true => {
                for (to, from) in outgoing.iter_mut().zip(rows) {
                    for half in 0..halves {
                        *to.half_mut(half) = *from.half(half);
                    }
                }
                &mut []
            }
            false => rows,
        };
        let transfer = &plain.transfer;
        Windowed { transfer, space, window, shape, addresses, lanes }.make(simd, watcher, outgoing, incoming);
        true
    }
}
