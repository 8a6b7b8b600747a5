//! What a launch of a kernel asks for, and the shape of its grid.

use std::time::Duration;

/// One launch of a kernel: an AQL dispatch packet and where it came from.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The address of the kernel descriptor.
    pub kernel_object: u64,
    pub kernarg: u64,
    /// In work-items. The last workgroup of a dimension may be partial.
    pub grid_size: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    /// The address that the kernel sees as its dispatch pointer.
    pub packet: u64,
    /// The address that the kernel sees as its queue pointer.
    pub queue: u64,
    pub id: u64,
}

/// What is around a running dispatch. It is called on any of the dispatch's threads.
pub trait Host: Sync {
    /// A wave has sent the host an interrupt.
    fn interrupt(&self) {}

    /// Is asked now and then while a long dispatch runs. False stops it.
    fn keep_going(&self, _dispatch: &Dispatch, _progress: Progress) -> bool {
        true
    }

    /// Whether something outside the dispatch may be about to write this address, on which it spins.
    fn may_be_written(&self, _address: u64) -> bool {
        false
    }
}

/// A host that does nothing.
impl Host for () {}

/// How far a dispatch has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub workgroups_started: u64,
    pub workgroups: u64,
    /// A workgroup has started since the host was last told.
    pub has_advanced: bool,
}

impl Dispatch {
    fn workgroups(&self) -> [u64; 3] {
        [0, 1, 2].map(|d| self.grid_size[d].div_ceil(self.workgroup_size[d]).into())
    }

    pub(crate) fn workgroup_count(&self) -> u64 {
        self.workgroups().into_iter().fold(1, u64::saturating_mul)
    }

    /// The workgroup of this number, counting x first.
    pub(crate) fn group(&self, index: u64, lanes: usize) -> Group {
        let [width, height, _] = self.workgroups();
        let id = match index < width {
            true => [index, 0, 0],
            false => [
                index % width,
                index / width % height,
                index / width / height,
            ],
        };
        let id = id.map(|n| n as u32);
        let size = [0, 1, 2].map(|d| {
            let full = self.workgroup_size[d];
            full.min(self.grid_size[d] - id[d] * full)
        });
        Group {
            index,
            id,
            size,
            lanes,
        }
    }
}

/// A workgroup's place in the grid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group {
    /// Counting x first.
    pub(crate) index: u64,
    pub(crate) id: [u32; 3],
    /// In work-items.
    pub(crate) size: [u32; 3],
    /// Of each wave.
    pub(crate) lanes: usize,
}

impl Group {
    pub(crate) fn thread(&self, wave: usize, lane: usize) -> [u32; 3] {
        let (index, [width, height, _]) = ((wave * self.lanes + lane) as u32, self.size);
        [
            index % width,
            index / width % height,
            index / width / height,
        ]
    }
}
