//! How the emulator's checks, and its search for deadlocks, hand a finding to the runtime.
//! This is part of [the same extension](crate::stop).

use crate::array::Array;
use crate::finding::Fault;

/// The checks that are wanted besides that of bounds.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub race: bool,
    /// Races among the lanes of a wave and stores of the same value count too.
    pub strict: bool,
    pub init: bool,
    pub sync: bool,
}

/// Is called on one of the emulator's threads, and may use the report until it returns. It need not
/// return from a deadlock.
pub type Listener = extern "C" fn(&Report);

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    /// The events are the two accesses.
    Race,
    /// The same for the next four. A release orders the write before the read, and nothing acquires.
    MissingAcquire,
    /// Both are atomic, but the scope of one does not reach the other's thread.
    NarrowScope,
    /// One is atomic, and the other the store of a volatile read, change and write.
    VolatileUpdate,
    /// One instruction of one wave makes both.
    LostUpdate,
    /// The events of this and the next two are the use and the read.
    UninitializedCondition,
    UninitializedAddress,
    UninitializedResult,
    /// The events are the barriers.
    DifferentBarriers,
    /// The events are the barrier, and what a thread that passed it by did next.
    PartialBarrier,
    /// The events are a use, and the load that has not been waited for.
    MissingWait,
    /// The event of this and the next is where the source has the mistake.
    NarrowBallot,
    MaskWithoutCaller,
    /// The events are the places of all waves of one workgroup.
    Deadlock,
    /// The event is an access that no instrumented code has judged, and the subject its verdict.
    BadAccess,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Act {
    Read,
    Write,
    Atomic,
    /// Of a value.
    Use,
    /// Of a value from a lane that is idle.
    Shuffle,
    /// Waiting at one.
    Barrier,
    /// In a loop that changes nothing.
    Spin,
}

#[repr(C)]
pub struct Report {
    pub problem: Problem,
    /// The address of the dispatch packet.
    pub packet: u64,
    pub kernel_object: u64,
    /// A finding is reported at once, and again at the end of its launch if it has recurred.
    pub occurrences: u64,
    /// Of [`Event`]s.
    pub events: Array,
    pub subject: Subject,
    /// For [`Subject::Stack`], one [`Place`](crate::stop::Place) in the function that has the frame.
    pub frame: Array,
    /// For a [`Problem::BadAccess`]: its assembly text, and the launch's block of arguments. A
    /// [`Problem::MissingWait`] has the first too.
    pub instruction: Array,
    pub arguments: Array,
}

/// Something that a thread did. Only the form of its stack changes on the way from a checker to a
/// report. In a [`Report`] it is an array of [`Place`](crate::stop::Place)s.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event<Stack = Array> {
    pub act: Act,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// For waiting and spinning: how many waves do so here.
    pub waves: u32,
    /// For an access. The address is a flat one.
    pub size: u32,
    pub address: u64,
    /// The instruction, and then the calls that led to it.
    pub stack: Stack,
}

impl<Stack> Event<Stack> {
    /// The same event, with its stack in another form.
    pub fn with_stack<Other>(&self, stack: Other) -> Event<Other> {
        Event {
            act: self.act,
            block: self.block,
            thread: self.thread,
            waves: self.waves,
            size: self.size,
            address: self.address,
            stack,
        }
    }
}

/// The memory that a finding is about.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    None,
    /// The runtime knows what is at the address.
    Global {
        address: u64,
    },
    /// `location` is the [`Location`](crate::finding::Location) of its allocation.
    HeapBlock {
        size: u64,
        offset: u64,
        location: u64,
    },
    /// `object` is an index into the information of the kernel's module.
    SharedVariable {
        kernel_object: u64,
        object: u32,
        size: u32,
        offset: u32,
    },
    /// LDS as a whole, where no variable is known.
    Shared {
        size: u32,
        offset: u32,
    },
    /// The fields are as in a [`Record`](crate::finding::Record) about an object of the table.
    Verdict {
        fault: Fault,
        has_object: bool,
        object_base: u64,
        object_size: u64,
        distance: u64,
    },
    /// `offset` counts from the base of a frame of `size` bytes.
    Stack {
        size: u32,
        offset: u32,
    },
}
