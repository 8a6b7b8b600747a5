//! What every checker knows of the launch that it follows, and where its findings go.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hipsan_abi::checks::{Problem, Selection, Subject};
use hipsan_abi::heap;
use rustc_hash::FxHashMap;

use crate::decode::Disassembler;
use crate::descriptor::KernelDescriptor;
use crate::finding::Finding;
use crate::grid::Dispatch;
use crate::lock;
use crate::memory::{AddressSpace, Space};
use crate::side_table::{Hidden, SharedLayout, SideTable};
use crate::target::Arch;

/// Far more than HIP passes. A damaged descriptor may claim any size.
const MAX_ARGUMENT_BYTES: u32 = 1 << 16;
const MAX_INSTRUCTION_BYTES: usize = 16;
/// Of the block in which the waves of a cooperative launch count their arrivals.
const GRID_BARRIER_SIZE: u64 = 48;

/// Is given a finding and how often it has occurred since it was last given.
pub type Listener = Box<dyn Fn(&Dispatch, &Finding, u64) + Send + Sync>;

/// A kernel that is being launched.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'a> {
    pub(crate) arch: Arch,
    pub(crate) dispatch: &'a Dispatch,
    pub(crate) descriptor: &'a KernelDescriptor,
    pub(crate) memory: &'a AddressSpace,
    /// Of its code object.
    pub(crate) table: &'a SideTable,
}

impl Kernel<'_> {
    /// The arguments and the packet, which nobody writes while the kernel runs.
    pub(super) fn description(&self) -> [Range<u64>; 2] {
        let parts = [
            (self.dispatch.kernarg, self.descriptor.kernarg_size.into()),
            (self.dispatch.packet, 64),
        ];
        parts.map(|(start, size)| start..start.saturating_add(size))
    }

    /// Where a grid's `sync()` counts its workgroups, if the hardware does not.
    pub(super) fn grid_barrier(&self) -> Range<u64> {
        let start = self.hidden_argument(Hidden::GridBarrier);
        start.map_or(0..0, |start| start..start.saturating_add(GRID_BARRIER_SIZE))
    }

    /// Empty if they cannot be read.
    pub(super) fn arguments(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.descriptor.kernarg_size.min(MAX_ARGUMENT_BYTES) as usize];
        let outcome = self.memory.read(self.dispatch.kernarg, &mut bytes);
        outcome.map_or(Vec::new(), |()| bytes)
    }

    /// Its assembly text.
    pub(super) fn instruction_at(&self, pc: u64) -> String {
        let mut bytes = [0; MAX_INSTRUCTION_BYTES];
        // The last one's bytes may end with the pages.
        let _ = self.memory.read(pc, &mut bytes);
        let disassembler = Disassembler::for_arch(self.arch).ok();
        let text = disassembler.and_then(|it| it.disassemble(&bytes));
        text.unwrap_or_default().0.trim().to_owned()
    }

    /// `None` if the kernel does not take it, and its place holds whatever was there before.
    pub(super) fn hidden_argument(&self, argument: Hidden) -> Option<u64> {
        let offset = self
            .table
            .hidden_argument(self.descriptor.entry(), argument)?;
        read_u64(
            self.memory,
            self.dispatch.kernarg.wrapping_add(offset.into()),
        )
    }
}

fn read_u64(memory: &AddressSpace, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    memory.read(address, &mut bytes).ok()?;
    Some(u64::from_le_bytes(bytes))
}

pub(super) struct CheckedLaunch<'a> {
    pub(super) kernel: Kernel<'a>,
    pub(super) selection: Selection,
    pub(super) layout: Arc<SharedLayout>,
    pub(super) heap: &'a HeapBlocks,
    pub(super) findings: Findings<'a>,
}

impl<'a> CheckedLaunch<'a> {
    pub(super) fn new(
        kernel: Kernel<'a>,
        selection: Selection,
        heap: &'a HeapBlocks,
        listener: &'a Listener,
    ) -> Self {
        let Kernel {
            dispatch,
            descriptor,
            table,
            ..
        } = kernel;
        let dynamic = descriptor.group_segment_size..dispatch.group_segment_size;
        Self {
            kernel,
            selection,
            layout: Arc::new(table.shared_layout(
                descriptor.entry(),
                dispatch.kernel_object,
                dynamic,
            )),
            heap,
            findings: Findings {
                dispatch,
                listener,
                known: Mutex::default(),
            },
        }
    }

    /// For a flat address in LDS or global memory.
    pub(super) fn subject_at(&self, space: Space, address: u64) -> Subject {
        match space {
            Space::Lds => self.layout.subject_at(address as u32),
            _ => self.heap.subject_at(address),
        }
    }
}

/// The blocks of the device heap, by address.
#[derive(Default)]
pub(super) struct HeapBlocks(Mutex<BTreeMap<u64, HeapBlock>>);

#[derive(Clone, Copy)]
struct HeapBlock {
    size: u64,
    location: u64,
}

impl HeapBlocks {
    /// `address` is what the allocator has returned. Gives the block's bytes, if it is one.
    pub(super) fn add(&self, memory: &AddressSpace, address: u64) -> Option<Range<u64>> {
        let header = address.checked_sub(heap::GRANULE)?;
        let size = read_u64(memory, header + 8 * heap::STATUS)? & ((1 << heap::CLASS_SHIFT) - 1);
        let location = read_u64(memory, header + 8 * heap::ALLOCATED_AT)?;
        // Unchecked code may have written over the header.
        memory
            .extent_of(address)
            .filter(|all| address + size <= all.end)?;
        lock(&self.0).insert(address, HeapBlock { size, location });
        Some(address..address + size)
    }

    pub(super) fn forget(&self, range: &Range<u64>) {
        lock(&self.0).retain(|address, _| !range.contains(address));
    }

    /// For any address in global memory.
    pub(super) fn subject_at(&self, address: u64) -> Subject {
        match lock(&self.0).range(..=address).next_back() {
            Some((start, &HeapBlock { size, location })) if address - start < size => {
                Subject::HeapBlock {
                    size,
                    offset: address - start,
                    location,
                }
            }
            _ => Subject::Global { address },
        }
    }
}

/// Two numbers of the checker's choice, which tell its findings apart.
type Key = (Problem, [u64; 2]);

/// Those of one launch.
pub(super) struct Findings<'a> {
    dispatch: &'a Dispatch,
    listener: &'a Listener,
    /// With the occurrences that the listener has not been told of.
    known: Mutex<FxHashMap<Key, (Finding, u64)>>,
}

impl Findings<'_> {
    /// Reports a new finding at once, as one occurrence at least, and only counts a known one.
    pub(super) fn add(&self, key: Key, occurrences: u64, describe: impl FnOnce() -> Finding) {
        match lock(&self.known).entry(key) {
            Entry::Occupied(known) => known.into_mut().1 += occurrences,
            Entry::Vacant(new) => {
                let (finding, _) = new.insert((describe(), 0));
                (self.listener)(self.dispatch, finding, occurrences.max(1));
            }
        }
    }

    pub(super) fn report_recurrences(&self) {
        for (finding, occurrences) in lock(&self.known).values().filter(|known| known.1 > 0) {
            (self.listener)(self.dispatch, finding, *occurrences);
        }
    }
}
