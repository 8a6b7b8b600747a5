//! Why a wave stops running, and why a dispatch fails.

use std::collections::BTreeMap;
use std::fmt;

use crate::finding::Finding;

/// What ended a dispatch early.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("trap {id}")]
    Trap { id: u16 },
    #[error("page fault: {address:#x} is not mapped on the device")]
    PageFault { address: u64 },
    #[error("misaligned atomic access at {address:#x}")]
    MisalignedAtomic { address: u64 },
    #[error("stack overflow: access at offset {offset:#x} of a {limit}-byte stack")]
    StackOverflow { offset: u32, limit: u32 },
    #[error("jump to {address:#x}, which is not loaded code")]
    BadJump { address: u64 },
    #[error("`{text}` uses more vector registers than the kernel descriptor allocates")]
    UnallocatedRegister { text: String },
    /// `Host::keep_going` said no. Has the number of unfinished waves at each address.
    #[error("stopped on request")]
    Stopped { waves: BTreeMap<u64, usize> },
    #[error("a workgroup can never go on")]
    Deadlock(Box<Finding>),
    #[error("too many bad accesses were skipped")]
    OverBudget,
    /// HIP 6 holds only the dynamic part to the limit.
    #[error(
        "a block has {size} bytes of shared memory, {fixed} of them static, and the device allows {limit}"
    )]
    TooMuchLds { size: u32, fixed: u32, limit: u32 },
    /// A limit of the emulator, not an error in the program.
    #[error("the emulator does not support {what}")]
    Unsupported { what: String },
}

/// A [`Cause`] and where it arose.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub pc: u64,
    pub workgroup: [u32; 3],
    pub thread: [u32; 3],
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([x, y, z], [bx, by, bz]) = (self.thread, self.workgroup);
        let Self { cause, pc, .. } = self;
        write!(
            f,
            "{cause}, at pc {pc:#x} in thread ({x},{y},{z}) of block ({bx},{by},{bz})"
        )
    }
}

impl std::error::Error for Fault {}

impl From<Cause> for Fault {
    /// A fault that arose before any wave started.
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            pc: 0,
            workgroup: [0; 3],
            thread: [0; 3],
        }
    }
}

/// Why a wave does not go on to its next instruction.
pub(crate) enum Stop {
    /// It waits for something else to make progress.
    Sleep,
    Barrier,
    End,
    /// A guarded access has done nothing, since it is not known to be good.
    Declined,
    Fault(Box<LaneFault>),
}

pub(crate) struct LaneFault {
    pub(crate) cause: Cause,
    /// `None` when the wave as a whole is at fault.
    pub(crate) lane: Option<usize>,
}

impl Cause {
    #[cold]
    pub(crate) fn in_lane(self, lane: usize) -> Stop {
        Stop::Fault(Box::new(LaneFault {
            cause: self,
            lane: Some(lane),
        }))
    }
}

impl From<Cause> for Stop {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self::Fault(Box::new(LaneFault { cause, lane: None }))
    }
}

/// The result of executing one instruction.
pub(crate) type Step = Result<(), Stop>;
