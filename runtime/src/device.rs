//! What the runtime keeps on one device: its state, its table, its findings buffer and its heap.

use std::mem::offset_of;

use anyhow::Result;
use hipsan_abi::finding::{BUDGETS, CAPACITY, PUBLISHED, Record, TALLIES, Tally};
use hipsan_abi::state::{Binding, DeviceState};
use hipsan_abi::table::CACHE_MASK;
use hipsan_host::{Check, FindingId, Options};

use crate::arena::Arena;
use crate::memory::{DeviceMemory, Records, Requests, unless_stopped};
use crate::table::Table;
use crate::uploads::Bookmark;

/// The vendor's name for a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DeviceId(pub(crate) u64);

pub(crate) struct Device {
    pub(crate) memory: Box<dyn DeviceMemory>,
    pub(crate) table: Table,
    #[cfg(feature = "cuda")]
    pub(crate) directory: crate::directory::Directory,
    /// Which of the program's uploads have become seeds here.
    pub(crate) seeded: Bookmark,
    /// There once it has a heap, if the host can allocate while a kernel runs.
    pub(crate) requests: Option<Requests>,
    any_address_is_legal: bool,
    state_address: u64,
    /// As it was last written. The device changes the counters in its own copy.
    state: DeviceState,
    pub(crate) records: Records,
    next_record: u64,
    /// Records before `next_record` that were claimed but not finished when last seen.
    unfinished: Vec<u64>,
    reported: Vec<Reported>,
}

/// The tally behind a reported record.
struct Reported {
    tally: u32,
    id: FindingId,
    /// How much of its count has been passed on.
    taken: u64,
    /// Whether the device was done with it, when it was last read.
    is_published: bool,
}

/// How often each reported error has happened since the last look, and how many others did in all.
pub(crate) struct Counts {
    pub(crate) reported: Vec<(FindingId, u64)>,
    pub(crate) lost: u64,
    /// The same without those whose records may yet come from a running kernel.
    pub(crate) surely_lost: u64,
}

impl Device {
    /// `any_address_is_legal` where kernels can use pageable host memory.
    pub(crate) fn new(memory: Box<dyn DeviceMemory>, any_address_is_legal: bool) -> Result<Self> {
        let table = Table::new(&*memory)?;
        let records = Records::new(&*memory)?;
        let tallies = memory.allocate_zeroed(TALLIES * size_of::<Tally>() as u64)?;
        let state = DeviceState {
            table: table.root(),
            records: records.address(),
            tallies,
            budgets: memory.allocate_zeroed(BUDGETS * size_of::<u64>() as u64)?,
            ..DeviceState::default()
        };
        let state_address = memory.allocate_zeroed(size_of::<DeviceState>() as u64)?;
        memory.write(state_address, &[state])?;
        let (unfinished, reported) = Default::default();
        Ok(Self {
            #[cfg(feature = "cuda")]
            directory: crate::directory::Directory::new(&*memory)?,
            memory,
            table,
            seeded: Bookmark::default(),
            requests: None,
            any_address_is_legal,
            state_address,
            state,
            records,
            next_record: 0,
            unfinished,
            reported,
        })
    }

    pub(crate) fn binding(&self, module: u32, options: &Options) -> Binding {
        #[cfg(feature = "cuda")]
        let (directory, directory_mask) =
            (self.directory.address(), hipsan_abi::directory::MASK.into());
        #[cfg(not(feature = "cuda"))]
        let (directory, directory_mask) = (0, 0);
        Binding {
            cache: self.table.cache(),
            cache_mask: CACHE_MASK,
            declared_alignment_mask: if options.wants(Check::Align) {
                u32::MAX
            } else {
                0
            },
            device: self.state_address,
            module,
            any_address_is_legal: self.any_address_is_legal.into(),
            records_every_jump: options.strict.into(),
            directory,
            directory_mask,
        }
    }

    pub(crate) fn arena(&self) -> Option<Arena> {
        let (address, bytes) = (self.state.heap, self.state.heap_size);
        (address != 0).then_some(Arena { address, bytes })
    }

    /// Gives the device a new heap. `limit` is the program's, if it has set one.
    pub(crate) fn create_heap(&mut self, limit: Option<u64>, host_serves: bool) -> Result<Arena> {
        if self.state.heap != 0 {
            #[allow(unsafe_code, reason = "the heap may be in pinned memory")]
            // SAFETY: the host reaches the heap only by copying.
            unsafe {
                self.memory.release(self.state.heap)
            };
        }
        if host_serves && self.requests.is_none() {
            self.requests = Some(Requests::new(&*self.memory)?);
        }
        let arena = Arena::new(&*self.memory, limit, self.requests.as_ref())?;
        (self.state.heap, self.state.heap_size) = (arena.address, arena.bytes);
        const _: () =
            assert!(offset_of!(DeviceState, heap_size) == offset_of!(DeviceState, heap) + 8);
        self.memory.write(
            self.state_address + offset_of!(DeviceState, heap) as u64,
            &[arena.address, arena.bytes],
        )?;
        Ok(arena)
    }

    /// The records finished since the last call. It reads only host memory, unless `thorough`: that
    /// also gets past a record whose writer was stopped, by a trap for one, before it was done.
    pub(crate) fn new_records(&mut self, thorough: bool) -> Result<Vec<Record>> {
        let claimed = match thorough {
            true => unless_stopped(self.memory.read_one::<DeviceState>(self.state_address))?
                .map_or(CAPACITY, |state| state.claimed.min(CAPACITY)),
            false => 0,
        };
        let mut found = Vec::new();
        self.unfinished.retain(|&index| {
            self.records
                .get(index)
                .map(|record| found.push(record))
                .is_none()
        });
        loop {
            match self.records.get(self.next_record) {
                Some(record) => found.push(record),
                None if self.next_record < claimed => self.unfinished.push(self.next_record),
                None => return Ok(found),
            }
            self.next_record += 1;
        }
    }

    /// Whether no kernel has written over the state, the table or the tallies, as far as can be told.
    pub(crate) fn is_intact(&self) -> Result<bool> {
        let tallies: Vec<Tally> = self.memory.read(self.state.tallies, TALLIES as usize)?;
        let state: DeviceState = self.memory.read_one(self.state_address)?;
        let fixed = |it: DeviceState| {
            [
                it.table,
                it.records,
                it.tallies,
                it.budgets,
                it.heap,
                it.heap_size,
            ]
        };
        let taken = tallies.iter().filter(|tally| tally.key != 0).count() as u64;
        // A kernel that still runs may be between taking a tally and claiming its record.
        Ok(fixed(state) == fixed(self.state)
            && state.claimed <= TALLIES + CAPACITY
            && taken <= state.claimed + TALLIES / 8
            && self.table.is_intact(&*self.memory)?)
    }

    pub(crate) fn note_report(&mut self, tally: u32, id: FindingId) {
        self.reported.push(Reported {
            tally,
            id,
            taken: 0,
            is_published: false,
        });
    }

    /// Frees the tallies of findings, so that their next occurrences write new records. Call it
    /// after [`Self::take_counts`]. A kernel that makes such an error meanwhile may be miscounted.
    pub(crate) fn forget_findings(&mut self) -> Result<()> {
        let is_done = |it: &mut Reported| it.id.is_finding() && it.is_published;
        for Reported { tally, .. } in self.reported.extract_if(.., is_done) {
            let address = self.state.tallies + u64::from(tally) * size_of::<Tally>() as u64;
            // The key goes last, since that gives the tally to the next error.
            for field in [offset_of!(Tally, count), offset_of!(Tally, key)] {
                self.memory
                    .zero(address + field as u64, size_of::<u64>() as u64)?;
            }
        }
        Ok(())
    }

    /// On a stopped device the tallies are out of reach, so each reported error counts once.
    pub(crate) fn take_counts(&mut self) -> Result<Counts> {
        let state: DeviceState =
            unless_stopped(self.memory.read_one(self.state_address))?.unwrap_or_default();
        let tallied = if state.claimed == 0 {
            0
        } else {
            TALLIES as usize
        };
        let mut tallies: Vec<Tally> = self.memory.read(self.state.tallies, tallied)?;
        let mut take = |tally: u32| {
            tallies
                .get_mut(tally as usize)
                .map_or(0, |tally| std::mem::take(&mut tally.count))
        };
        let reported = self
            .reported
            .iter_mut()
            .map(|it| {
                let count = take(it.tally);
                let new = (count & !PUBLISHED).max(1).saturating_sub(it.taken);
                it.taken += new;
                it.is_published = count & PUBLISHED != 0;
                (it.id, new)
            })
            .collect();
        let lost = tallies
            .iter()
            .map(|tally| tally.count & !PUBLISHED)
            .fold(state.lost, u64::saturating_add);
        let surely_lost = if state.claimed > CAPACITY {
            lost
        } else {
            state.lost
        };
        Ok(Counts {
            reported,
            lost,
            surely_lost,
        })
    }
}
