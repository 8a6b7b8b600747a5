//! The undefined bits in the three kinds of memory, a word at a time.

use std::ops::Range;
use std::sync::Arc;

use super::sources::{Origin, Taint};
use super::unwritten::{Allocation, Unwritten};
use crate::checks::checker::Position;
use crate::checks::sieves::{lanes_in, lanes_of_fill, lanes_with_fill};
use crate::execute::Event;
use crate::lanes::{LANES, Row, lanes_of, lanes_where, low_bits};
use crate::memory::{Access, AddressSpace, GlobalView, Space};

const REMEMBERED_ALLOCATIONS: usize = 8;

/// LDS, or the stacks of a wave. Words beyond either vector have never been written.
#[derive(Default)]
struct Words {
    undefined: Vec<u32>,
    /// Only grows when an undefined value is stored.
    origins: Vec<Origin>,
    /// Some word has been defined only in part.
    has_partial_words: bool,
}

impl Words {
    fn truncate(&mut self, length: usize) {
        self.undefined.truncate(length);
        self.origins.truncate(length);
        self.has_partial_words &= length > 0;
    }

    fn get(&self, index: usize) -> Taint {
        Taint {
            bits: self.undefined.get(index).copied().unwrap_or(u32::MAX),
            origin: self.origins.get(index).copied().unwrap_or_default(),
        }
    }

    fn reach(&mut self, index: usize) -> &mut u32 {
        if index >= self.undefined.len() {
            self.undefined
                .resize((index + 1).next_multiple_of(LANES), u32::MAX);
        }
        &mut self.undefined[index]
    }

    fn set(&mut self, index: usize, taint: Taint) {
        *self.reach(index) = taint.bits;
        self.has_partial_words |= taint.bits != 0 && taint.bits != u32::MAX;
        if taint.bits != 0 && taint.origin != Origin::default() && index >= self.origins.len() {
            self.origins.resize(index + 1, Origin::default());
        }
        if let Some(origin) = self.origins.get_mut(index) {
            *origin = taint.origin;
        }
    }
}

pub(super) struct Shadow<'a> {
    unwritten: &'a Unwritten,
    view: GlobalView<'a>,
    /// Those that were used lately.
    allocations: Vec<Arc<Allocation>>,
    lds: Words,
    lds_size: u32,
    /// For each wave, interleaved as its stacks are.
    stacks: Vec<Words>,
}

impl<'a> Shadow<'a> {
    pub(super) fn new(unwritten: &'a Unwritten, memory: &'a AddressSpace, lds_size: u32) -> Self {
        Self {
            unwritten,
            view: GlobalView::new(memory),
            allocations: Vec::new(),
            lds: Words::default(),
            lds_size,
            stacks: Vec::new(),
        }
    }

    pub(super) fn start(&mut self, waves: usize) {
        self.allocations
            .retain(|allocation| !allocation.is_forgotten());
        self.view.forget_unmapped();
        self.lds.truncate(0);
        self.stacks.resize_with(waves, Words::default);
        self.stacks.iter_mut().for_each(|stack| stack.truncate(0));
    }

    /// The enabled lanes' stacks hold nothing from `top` on.
    pub(super) fn pop_frame(&mut self, at: &Position, top: u32) {
        let (stack, first) = (&mut self.stacks[at.wave], top.div_ceil(4) as usize * LANES);
        if at.exec.count_ones() as usize == at.group.lanes {
            return stack.truncate(first);
        }
        for row in (first..stack.undefined.len()).step_by(LANES) {
            for lane in lanes_of(at.exec) {
                stack.set(
                    row + lane,
                    Taint {
                        bits: u32::MAX,
                        origin: Origin::default(),
                    },
                );
            }
        }
    }

    pub(super) fn allocation_at(&mut self, address: u64) -> Option<&Allocation> {
        let mut index = self
            .allocations
            .iter()
            .position(|known| known.range.contains(&address));
        if index.is_none() {
            let allocation = self.unwritten.allocation_at(address)?;
            self.allocations.truncate(REMEMBERED_ALLOCATIONS - 1);
            self.allocations.insert(*index.insert(0), allocation);
        }
        Some(&self.allocations[index?])
    }

    /// For global memory: the lanes whose `values` could be taken for undefined ones.
    pub(super) fn lanes_like_fill(
        &mut self,
        event: &Event<'_>,
        access: Access<'_>,
        values: &[Row],
    ) -> u64 {
        let values = &values[..access.size.div_ceil(4)];
        if let Some(shape) = event.shape.filter(|_| is_of_words(event))
            && let Some(known) = self
                .allocations
                .iter()
                .find(|it| it.range.contains(&shape.within.start))
            && shape.within.end <= known.range.end
            && !known.has_partial_words()
        {
            return lanes_of_fill(values, access.lanes);
        }
        let [partly, mut found] = lanes_with_fill(values, access.lanes);
        let mut left = partly & !found;
        while let Some(lane) = lanes_of(left).next() {
            let address = access.addresses[lane];
            let allocation = self.allocation_at(address);
            let has_partial_words = allocation.is_some_and(Allocation::has_partial_words);
            // Floats often have such a byte, so all lanes of an allocation are settled at once.
            let range =
                allocation.map_or(address..address.saturating_add(1), |it| it.range.clone());
            let [inside, misaligned] =
                lanes_in(access.addresses, left, range.start, range.end - range.start);
            let is_partial = has_partial_words || !access.size.is_multiple_of(4);
            found |= if is_partial { inside } else { misaligned };
            left &= !inside & !(1 << lane);
        }
        found
    }

    pub(super) fn before_partial_store(&mut self, run: Range<u64>) {
        if self.allocation_at(run.start).is_some()
            && let Some(allocation) = self
                .allocations
                .iter()
                .find(|known| known.range.contains(&run.start))
        {
            allocation.before_partial_store(&mut self.view, run);
        }
    }

    /// The words of LDS or of the stack, and how far apart those of one lane are.
    fn local(&mut self, space: Space, wave: usize) -> (&mut Words, usize) {
        match space {
            Space::Lds => (&mut self.lds, 1),
            _ => (&mut self.stacks[wave], LANES),
        }
    }

    /// For LDS or the stack: the lanes that load anything but defined, whole words.
    pub(super) fn suspect_lanes(&mut self, wave: usize, event: &Event<'_>, loaded: &[Row]) -> u64 {
        let (space, mut access) = (event.space, event.access);
        // Until something undefined is stored there, what is undefined in LDS holds the fill.
        if space == Space::Lds && self.lds.origins.is_empty() {
            let loaded = &loaded[..access.size.div_ceil(4)];
            access.lanes = match is_of_words(event) && !self.lds.has_partial_words {
                true => lanes_of_fill(loaded, access.lanes),
                false => lanes_with_fill(loaded, access.lanes)[0],
            };
        }
        let (words, stride) = self.local(space, wave);
        let mut suspects = 0;
        for lane in lanes_of(access.lanes) {
            let offset = access.addresses[lane] as u32 as usize;
            let mut undefined = 0;
            for word in offset / 4..(offset + access.size).div_ceil(4) {
                undefined |= words
                    .undefined
                    .get(word * stride + lane % stride)
                    .unwrap_or(&u32::MAX);
            }
            suspects |= u64::from(undefined != 0) << lane;
        }
        suspects
    }

    /// For LDS or the stack: stores defined values. Returns the lanes that it has left to do.
    pub(super) fn define_whole_words(
        &mut self,
        wave: usize,
        event: &Event<'_>,
        access: Access<'_>,
    ) -> u64 {
        let space = event.space;
        let limit = if space == Space::Lds {
            self.lds_size as usize
        } else {
            usize::MAX
        };
        let (words, stride) = self.local(space, wave);
        if let Some(bytes) = dense_bytes(event, access).filter(|it| it.end <= limit) {
            words.reach(bytes.end / 4 - 1);
            words.undefined[bytes.start / 4..bytes.end / 4].fill(0);
            return 0;
        }
        let mut rest = 0;
        for lane in lanes_of(access.lanes) {
            let offset = access.addresses[lane] as u32 as usize;
            if !(offset | access.size).is_multiple_of(4) || offset + access.size > limit {
                rest |= 1 << lane;
                continue;
            }
            for word in offset / 4..(offset + access.size) / 4 {
                *words.reach(word * stride + lane % stride) = 0;
            }
        }
        rest
    }

    /// `address` is flat and aligned. `value` is the word's, where memory may no longer hold it.
    fn word(
        &mut self,
        space: Space,
        wave: usize,
        lane: usize,
        address: u64,
        value: Option<u32>,
    ) -> Taint {
        if space == Space::Global {
            let mut word = [value.unwrap_or(0)];
            let is_read = value.is_some() || self.view.read_words(address, &mut word).is_ok();
            let allocation = self.allocation_at(address).filter(|_| is_read);
            return allocation.map_or(Taint::default(), |allocation| {
                allocation.load(address, word[0])
            });
        }
        if space == Space::Lds && address as u32 >= self.lds_size {
            return Taint::default();
        }
        let (words, stride) = self.local(space, wave);
        words.get(address as u32 as usize / 4 * stride + lane % stride)
    }

    /// What a lane has loaded as `value` from `size` bytes, at most 4, at a flat address.
    pub(super) fn load(
        &mut self,
        space: Space,
        wave: usize,
        lane: usize,
        address: u64,
        size: usize,
        value: u32,
    ) -> Taint {
        let mut loaded = Taint::default();
        for (word, mask, shift) in words_of(address, size) {
            let taint = self.word(space, wave, lane, word, (mask == u32::MAX).then_some(value));
            let bits = (u64::from(taint.bits & mask) << 32 >> (32 + shift)) as u32;
            let origin = Origin {
                address: taint.origin.address.wrapping_add_signed(shift as i64 / 8),
                ..taint.origin
            };
            loaded = loaded.with_part(bits, Taint { bits, origin });
        }
        loaded
    }

    pub(super) fn store(
        &mut self,
        space: Space,
        wave: usize,
        lane: usize,
        address: u64,
        size: usize,
        taint: Taint,
    ) {
        for (word, mask, shift) in words_of(address, size) {
            let new = Taint {
                bits: (u64::from(taint.bits) << (32 + shift) >> 32) as u32 & mask,
                origin: Origin {
                    address: taint.origin.address.wrapping_add_signed(-shift as i64 / 8),
                    ..taint.origin
                },
            };
            if space == Space::Global {
                if let Some(allocation) = self.allocation_at(word) {
                    allocation.store(word, mask, new);
                }
            } else if space == Space::Scratch || (word as u32) < self.lds_size {
                let (words, stride) = self.local(space, wave);
                let index = word as u32 as usize / 4 * stride + lane % stride;
                words.set(index, words.get(index).with_part(mask, new));
            }
        }
    }
}

/// The one or two aligned words that hold `size` bytes, at most 4. Each has the mask of those bytes,
/// and the bit of the word at which they would start.
fn words_of(address: u64, size: usize) -> impl Iterator<Item = (u64, u32, i32)> {
    let shift = (address % 4 * 8) as i32;
    let mask = u64::from(u32::MAX >> (32 - 8 * size)) << shift;
    let both = [
        (address & !3, mask as u32, shift),
        ((address & !3) + 4, (mask >> 32) as u32, shift - 32),
    ];
    both.into_iter().filter(|&(_, mask, _)| mask != 0)
}

/// Whether all lanes are known to access whole words.
pub(super) fn is_of_words(event: &Event<'_>) -> bool {
    event.shape.is_some_and(|it| it.is_aligned) && event.access.size.is_multiple_of(4)
}

/// The offsets in LDS that a part of `event` covers, if it is known to take whole words and leave no gap.
fn dense_bytes(event: &Event<'_>, part: Access<'_>) -> Option<Range<usize>> {
    let (first, count) = (lanes_of(part.lanes).next()?, part.lanes.count_ones());
    let start = part.addresses[first] as u32 as usize;
    let is_dense =
        event.shape?.step == Some(part.size as u32) && part.lanes >> first == low_bits(count);
    (is_dense && is_of_words(event) && event.space == Space::Lds)
        .then_some(start..start + count as usize * part.size)
}

/// The lanes that do not access whole words.
pub(super) fn partial_lanes(access: Access<'_>) -> u64 {
    let all = access
        .addresses
        .iter()
        .fold(access.size as u64, |all, address| all | address);
    match all % 4 {
        0 => 0,
        _ => lanes_where(access.lanes, |lane| {
            (access.addresses[lane] | access.size as u64) & 3 != 0
        }),
    }
}

/// The bytes of each run of lanes that access consecutive elements.
pub(super) fn runs(access: Access<'_>) -> impl Iterator<Item = Range<u64>> {
    let size = access.size as u64;
    let mut addresses = lanes_of(access.lanes)
        .map(move |lane| access.addresses[lane])
        .peekable();
    std::iter::from_fn(move || {
        let start = addresses.next()?;
        let mut end = start.saturating_add(size);
        while addresses.next_if_eq(&end).is_some() {
            end = end.saturating_add(size);
        }
        Some(start..end)
    })
}
