//! The earlier accesses to each line of 64 bytes that a later one could still race with.
//!
//! An entry is a mask of bytes and a [`Stamp`] that says who accessed them. Neighbouring lanes that
//! access neighbouring elements share an entry, so a line usually has one or two.

use std::ops::Range;

use smallvec::SmallVec;

use crate::lanes::low_bits;

pub(super) const LINE: u64 = 64;
/// From this many entries on, a line keeps only two of a kind for each byte.
pub(super) const CROWDED: usize = 24;

/// A bit for each byte of the line at `line` that lies in `range`.
#[inline(always)]
pub(super) fn bytes_in_line(line: u64, range: &Range<u64>) -> u64 {
    let below = |address: u64| low_bits(address.saturating_sub(line).min(LINE) as u32);
    below(range.end) & !below(range.start)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    #[default]
    Read,
    Write,
    VolatileRead,
    VolatileWrite,
    AtomicRead,
    AtomicWrite,
    /// A write whose value is gone, so that no other can be said to store the same.
    Overwritten,
    /// An atomic write whose result another atomic has read, and which that one stands for.
    Observed,
}

impl Kind {
    const ALL: [Self; 8] = {
        use Kind::*;
        [
            Read,
            Write,
            VolatileRead,
            VolatileWrite,
            AtomicRead,
            AtomicWrite,
            Overwritten,
            Observed,
        ]
    };

    pub(super) fn is_store(self) -> bool {
        matches!(self, Self::Write | Self::VolatileWrite)
    }

    /// Whether it is atomic or volatile.
    fn is_coherent(self) -> bool {
        !matches!(self, Self::Read | Self::Write | Self::Overwritten)
    }

    fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::VolatileRead | Self::AtomicRead)
    }

    /// A bit for each kind of earlier access that this one must be ordered after.
    #[inline(always)]
    fn conflicts(self) -> u8 {
        use Kind::*;
        let set = |kinds: &[Self]| kinds.iter().fold(0, |set, &kind| set | 1 << kind as u8);
        match self {
            Read => set(&[Write, VolatileWrite, AtomicWrite, Observed]),
            Write => !set(&[Observed]),
            VolatileRead => set(&[Write, VolatileWrite]),
            VolatileWrite => !set(&[AtomicRead, AtomicWrite, Observed]),
            AtomicRead => set(&[Write]),
            AtomicWrite => set(&[Read, Write]),
            // No access is of these kinds at first.
            Overwritten | Observed => 0,
        }
    }
}

/// From the lowest bit up: kind, ramp, site, lane, wave and time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(pub(super) u64);

impl Stamp {
    pub(super) const SITES: usize = 1 << 13;
    /// For the workgroup's number, and below it the epoch.
    pub(super) const TIME_BITS: u32 = 36;
    const RAMP: u64 = 1 << 3;

    pub(super) fn new(kind: Kind, site: u16, wave: usize, time: u64) -> Self {
        Self(kind as u64 | u64::from(site) << 4 | (wave as u64) << 23 | time << 28)
    }

    /// With `ramp`, `lane` is the one that would have the line's first element, and each further
    /// element belongs to the next.
    pub(super) fn with_lane(self, lane: usize, ramp: bool) -> Self {
        Self(self.0 | (lane as u64 % 64) << 17 | if ramp { Self::RAMP } else { 0 })
    }

    fn with_kind(self, kind: Kind) -> Self {
        Self(self.0 & !7 | kind as u64)
    }

    pub(super) fn kind(self) -> Kind {
        Kind::ALL[self.0 as usize & 7]
    }

    pub(super) fn site(self) -> usize {
        (self.0 >> 4) as usize % Self::SITES
    }

    /// Of the line's element number `element`.
    pub(super) fn lane(self, element: usize) -> usize {
        ((self.0 >> 17) as usize + if self.0 & Self::RAMP != 0 { element } else { 0 }) % 64
    }

    pub(super) fn wave(self) -> usize {
        (self.0 >> 23) as usize % 32
    }

    pub(super) fn time(self) -> u64 {
        self.0 >> 28
    }

    /// Whether both are plain reads of one wave, with no barrier or fence between.
    pub(super) fn rereads(self, other: Self) -> bool {
        (self.0 | other.0) & 7 == Kind::Read as u64 && self.0 >> 23 == other.0 >> 23
    }

    /// Whether both are from one instruction of one wave, with no barrier or fence between.
    fn is_twin(self, other: Self) -> bool {
        (self.site(), self.0 >> 23) == (other.site(), other.0 >> 23)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) bytes: u64,
    pub(super) stamp: Stamp,
}

/// How an earlier access stands to the present one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Ordered,
    SameWorkgroup,
    OtherWorkgroup,
}

/// What a line needs to know of the access that it is given.
pub(super) trait Judge {
    fn relation(&self, earlier: Stamp) -> Relation;

    /// The bytes of the line in which a store changes the value.
    fn changed(&mut self) -> u64;

    fn race(&mut self, earlier: Entry);

    /// The access is ordered after this write. Only if the policy says that it is cached.
    fn read_after(&mut self, write: Entry);

    /// Only being atomic keeps the two from racing. Only if the policy asks for it.
    fn beside_atomic(&mut self, earlier: Entry, relation: Relation);

    /// The access has bytes in common with this plain read. Only if the policy asks for it.
    fn met(&self, read: Stamp);
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// A wave's lanes are ordered, and a store of the value that is there races with no other store.
    pub(super) is_lenient: bool,
    /// Only barriers order waves, so any two unordered accesses of a kind stand for all the others.
    pub(super) two_suffice: bool,
    /// Only one workgroup can reach the memory.
    pub(super) is_local: bool,
    /// The access is an atomic one that returns what it has read.
    pub(super) observes: bool,
    pub(super) minds_reads: bool,
    /// The access is a read of global memory that a cache may serve.
    pub(super) is_cached: bool,
    pub(super) minds_scopes: bool,
}

#[derive(Clone, Default)]
pub(super) struct Line {
    touched: u64,
    /// The bytes in which a further access of `settled_kind` can neither race nor add anything.
    settled: u64,
    settled_kind: Kind,
    /// It has had an entry that is no plain read.
    has_more_than_reads: bool,
    entries: SmallVec<[Entry; 2]>,
}

impl Line {
    pub(super) fn clear(&mut self) {
        (self.touched, self.settled, self.has_more_than_reads) = (0, 0, false);
        self.entries.clear();
    }

    pub(super) fn forget(&mut self, bytes: u64) {
        (self.touched, self.settled) = (self.touched & !bytes, self.settled & !bytes);
        self.entries
            .iter_mut()
            .for_each(|entry| entry.bytes &= !bytes);
    }

    pub(super) fn has_only_reads(&self) -> bool {
        !self.has_more_than_reads
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Bytes beyond its own.
    pub(super) fn spilled_size(&self) -> usize {
        usize::from(self.entries.spilled()) * self.entries.capacity() * size_of::<Entry>()
    }

    #[inline(always)]
    pub(super) fn access(&mut self, mut new: Entry, policy: Policy, judge: &mut impl Judge) {
        if new.bytes & !self.settled == 0
            && new.stamp.kind() == self.settled_kind
            && !policy.observes
            && !(policy.minds_scopes && new.stamp.kind().is_coherent())
        {
            return;
        }
        if policy.is_lenient {
            new.bytes &= !self.reread_by(new.stamp);
            if new.bytes == 0 {
                return;
            }
        }
        if new.bytes & self.touched != 0 {
            self.compare(new, policy, judge);
        }
        self.add(new);
    }

    /// To read a byte again in the same epoch changes no verdict.
    #[inline(always)]
    fn reread_by(&self, stamp: Stamp) -> u64 {
        let last = self.entries.last().filter(|it| stamp.rereads(it.stamp));
        last.map_or(0, |it| it.bytes)
    }

    /// Takes an access that is known to race with none here.
    pub(super) fn inherit(&mut self, mut entry: Entry) {
        entry.bytes &= !self.reread_by(entry.stamp);
        if entry.bytes != 0 {
            self.add(entry);
        }
    }

    #[inline(always)]
    fn add(&mut self, new: Entry) {
        self.touched |= new.bytes;
        self.has_more_than_reads |= new.stamp.kind() != Kind::Read;
        match self.entries.last_mut() {
            Some(last) if last.stamp == new.stamp => last.bytes |= new.bytes,
            _ => {
                // Doubling would waste too much.
                if self.entries.len() == self.entries.capacity() {
                    self.entries.reserve_exact(match self.entries.len() {
                        ..6 => 4,
                        6 => 10,
                        _ => 8,
                    });
                }
                self.entries.push(new);
            }
        }
    }

    /// Reports the entries that `new` races with, and drops those that it stands for.
    fn compare(&mut self, new: Entry, policy: Policy, judge: &mut impl Judge) {
        let kind = new.stamp.kind();
        let (conflicts, thins) = (
            kind.conflicts(),
            policy.two_suffice || self.entries.len() >= CROWDED,
        );
        // By byte: has an entry that conflicts, an ordered read, and an unordered one of this kind.
        let (mut contested, mut read, mut near, mut far) = (0, 0, 0, 0);
        let (mut changed_kind, mut has_empty) = (SmallVec::<[Entry; 2]>::new(), false);
        for entry in &mut self.entries {
            let (bytes, earlier) = (entry.bytes & new.bytes, entry.stamp.kind());
            if bytes == 0 {
                continue;
            }
            if policy.minds_reads && earlier == Kind::Read {
                judge.met(entry.stamp);
            }
            let relation = judge.relation(entry.stamp);
            let compares_values = policy.is_lenient && kind.is_store() && earlier.is_store();
            if conflicts >> earlier as u8 & 1 != 0 {
                contested |= bytes;
                if relation != Relation::Ordered {
                    let bytes = if compares_values {
                        bytes & judge.changed()
                    } else {
                        bytes
                    };
                    if bytes != 0 {
                        judge.race(Entry { bytes, ..*entry });
                    }
                } else if policy.is_cached {
                    judge.read_after(Entry { bytes, ..*entry });
                }
            } else if policy.minds_scopes
                && relation != Relation::Ordered
                && kind.is_coherent()
                && earlier.is_coherent()
                && !(kind.only_reads() && earlier.only_reads())
            {
                judge.beside_atomic(Entry { bytes, ..*entry }, relation);
            }
            let is_peer = earlier == kind || (earlier, kind) == (Kind::Observed, Kind::AtomicWrite);
            let mut dropped = match relation {
                Relation::Ordered if is_peer => {
                    if compares_values && !entry.stamp.is_twin(new.stamp) {
                        let stamp = entry.stamp.with_kind(Kind::Overwritten);
                        changed_kind.push(Entry {
                            bytes: bytes & judge.changed(),
                            stamp,
                        });
                    }
                    bytes
                }
                Relation::Ordered if earlier == Kind::Overwritten && kind.is_store() => {
                    bytes & judge.changed()
                }
                Relation::Ordered => {
                    read |= if earlier == Kind::Read { bytes } else { 0 };
                    0
                }
                _ if !is_peer || !thins => 0,
                Relation::SameWorkgroup => {
                    let surplus = bytes & (far | near);
                    near |= bytes;
                    surplus
                }
                Relation::OtherWorkgroup => {
                    let surplus = bytes & far;
                    far |= bytes;
                    surplus
                }
            };
            if policy.observes && earlier == Kind::AtomicWrite && dropped != bytes {
                let stamp = entry.stamp.with_kind(Kind::Observed);
                changed_kind.push(Entry {
                    bytes: bytes & !dropped,
                    stamp,
                });
                dropped = bytes;
            }
            entry.bytes &= !dropped;
            has_empty |= entry.bytes == 0;
        }
        if has_empty {
            self.entries.retain(|entry| entry.bytes != 0);
            // What it has inherited may have been far more.
            if self.entries.capacity() > 2 * CROWDED.max(self.entries.len()) {
                self.entries.shrink_to_fit();
            }
        }
        for mut entry in changed_kind {
            // A store that misses the overwritten one also misses the read, and is reported for that.
            if entry.stamp.kind() == Kind::Overwritten {
                entry.bytes &= !read;
            }
            if entry.bytes != 0 {
                self.add(entry);
            }
        }
        let settled = (far | if policy.is_local { near } else { 0 }) & !contested;
        if kind == self.settled_kind {
            self.settled |= settled;
        } else if settled != 0 {
            (self.settled, self.settled_kind) = (settled, kind);
        } else {
            self.settled &= !new.bytes;
        }
    }
}
