//! One object: its extent, where it came from, and whether it has been freed.

use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::finding::Location;
use hipsan_abi::info;
use hipsan_abi::table::{Class, Record};
use hipsan_host::Space;

use crate::stack::Stack;

/// The least that a block takes from the device.
pub(crate) const PAGE: u64 = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) base: u64,
    pub(crate) size: u64,
    pub(crate) red_zone: u64,
    pub(crate) kind: Kind,
    /// Empty unless one of the program's own calls made it.
    pub(crate) allocated: Stack,
    /// From `hipsan_set_name`, or a `map` clause.
    pub(crate) name: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Host memory made visible to devices. Such ranges may overlap.
    Pinned,
    /// A stretch of the address space in which NVIDIA's driver may have allocated unseen.
    #[cfg_attr(
        not(feature = "cuda"),
        allow(dead_code, reason = "all of AMD's allocations are seen")
    )]
    Zone,
    /// From an allocator that is not followed, or a loaded code object.
    Coarse,
    /// A run of adjacent virtual memory mappings. It is coarse too: a buffer may have holes.
    Mapped,
    Block(Block),
    Variable {
        module: u32,
        object: info::ObjectId,
    },
    /// The arena of a device heap.
    Heap,
}

/// Memory that the program allocates and frees.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) source: Source,
    pub(crate) space: Space,
    pub(crate) device: i32,
    pub(crate) life: Life,
    pub(crate) section: Option<Section>,
}

/// Of a block that holds what one of OpenMP's `map` clauses names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Section {
    /// How far before the block a region's pointer lies, as for `x[1000:500]`.
    pub(crate) bias: u64,
    /// libomptarget may never unmap what a user-defined mapper has mapped.
    pub(crate) is_of_mapper: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// `hipMalloc` and its relatives.
    Direct,
    /// The stream-ordered pool with this handle.
    Pool(u64),
    /// A direct block that the vendor is freeing. It has yet to give it to the level below its own.
    Returned,
    /// The vendor has freed it, or a reset has. Only the level below the vendor's still has it.
    Below,
    /// Its memory is gone, and only its addresses are kept.
    Fenced,
    /// `malloc` in a kernel, served by the host.
    Kernel {
        allocated: Location,
        freed: Location,
    },
    /// OpenMP's offload runtime, which frees it through the level below the vendor's.
    Offload,
    /// A graph's node, which allocates it anew at the same address in each replay.
    Graph,
    /// Another process.
    Imported,
    /// A virtual memory mapping. Only those that have been unmapped are blocks.
    Mapping,
    /// The program's own allocator, through `hipsan.h`.
    Marked,
}

impl Source {
    /// How far into its allocation a kernel's block starts.
    pub(crate) const KERNEL_HEADER: u64 = 256;
}

#[derive(Clone, Debug)]
pub(crate) enum Life {
    Live,
    /// Its free waits in a stream, so kernels that were queued earlier may still use it.
    Freeing(Stack),
    Freed(Stack),
}

impl Block {
    /// For a block that the vendor's API has never heard of.
    pub(crate) const NO_DEVICE: i32 = -1;

    pub(crate) fn new(source: Source, space: Space, device: i32) -> Self {
        Self {
            source,
            space,
            device,
            life: Life::Live,
            section: None,
        }
    }

    /// Where the program freed it, if it has.
    pub(crate) fn freed(&self) -> Option<&Stack> {
        match &self.life {
            Life::Live => None,
            Life::Freeing(stack) | Life::Freed(stack) => Some(stack),
        }
    }

    /// Whether the runtime pads it, and holds it in quarantine.
    pub(crate) fn is_quarantinable(&self) -> bool {
        matches!(
            self.source,
            Source::Direct | Source::Pool(_) | Source::Returned | Source::Below | Source::Fenced
        )
    }
}

impl Object {
    pub(crate) fn new(base: u64, size: u64, kind: Kind) -> Self {
        Self {
            base,
            size,
            red_zone: 0,
            kind,
            allocated: Stack::default(),
            name: None,
        }
    }

    /// The addresses that it owns.
    pub(crate) fn extent(&self) -> Range<u64> {
        let end = self.base.saturating_add(self.size);
        self.base..end.saturating_add(self.red_zone)
    }

    pub(crate) fn distance_to(&self, address: u64) -> u64 {
        let end = self.base.saturating_add(self.size);
        (self.base.saturating_sub(address)).max(address.saturating_sub(end))
    }

    /// The bytes that it takes from the device.
    pub(crate) fn footprint(&self) -> u64 {
        (self.size + self.red_zone).next_multiple_of(PAGE)
    }

    pub(crate) fn block(&self) -> Option<&Block> {
        match &self.kind {
            Kind::Block(block) => Some(block),
            _ => None,
        }
    }

    pub(crate) fn section(&self) -> Option<Section> {
        self.block()?.section
    }

    pub(crate) fn source(&self) -> Option<Source> {
        self.block().map(|block| block.source)
    }

    /// Whether the program has freed it, even if the free still waits in a stream.
    pub(crate) fn is_freed(&self) -> bool {
        self.block().and_then(Block::freed).is_some()
    }

    /// Whether it has been given to the vendor to free, who may still be waiting for the device.
    pub(crate) fn is_returned(&self) -> bool {
        matches!(self.source(), Some(Source::Returned | Source::Below))
    }

    pub(crate) fn is_freeing(&self) -> bool {
        self.block()
            .is_some_and(|block| matches!(block.life, Life::Freeing(_)))
    }

    pub(crate) fn record(&self) -> Record {
        let class = match &self.kind {
            Kind::Pinned | Kind::Zone | Kind::Coarse | Kind::Mapped => Class::Coarse,
            Kind::Block(Block {
                life: Life::Freed(_),
                ..
            }) => Class::Freed,
            Kind::Block(_) | Kind::Variable { .. } => Class::Live,
            Kind::Heap => Class::Heap,
        };
        Record::new(self.base, self.size, class)
    }
}
