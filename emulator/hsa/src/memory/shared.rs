//! Memory that can lie at several addresses, and in several processes.
//!
//! It is an in-memory file. Where `ulimit -f` forbids one of that size, it is a System V segment.
//! It is always mapped at a given address, which memmap2 cannot do.

#![allow(unsafe_code, reason = "maps memory")]

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use hipsan_machine::memory_file;

use crate::status::{Outcome, Status};

/// A segment is shared as a file of this size, which holds its number.
const NOTE_SIZE: u64 = size_of::<i32>() as u64;

pub(super) struct SharedMemory {
    size: u64,
    backing: Backing,
}

enum Backing {
    File(File),
    /// It lasts for as long as any process has it mapped. `view` is where all of it is.
    Segment {
        number: i32,
        view: u64,
    },
}

/// How another process finds the memory, while this one has it.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Name {
    /// Zero for a segment.
    process: u32,
    /// A file's descriptor, or a segment's number.
    number: i32,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
    size: u64,
}

impl SharedMemory {
    /// It holds zeros.
    pub(super) fn new(size: u64) -> Outcome<Self> {
        if let Ok(file) = memory_file(size) {
            let backing = Backing::File(file);
            return Ok(Self { size, backing });
        }
        let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
        // SAFETY: it takes no pointer.
        let number = unsafe { libc::shmget(libc::IPC_PRIVATE, size as usize, flags) };
        let memory = Self::of_segment(number);
        // SAFETY: this command takes no buffer. Linux still lets others attach the segment.
        unsafe { libc::shmctl(number, libc::IPC_RMID, std::ptr::null_mut()) };
        memory.ok_or(Status::OUT_OF_RESOURCES)
    }

    fn of_segment(number: i32) -> Option<Self> {
        // SAFETY: zeros are a valid description, and attaching takes only unused addresses.
        unsafe {
            let mut facts: libc::shmid_ds = std::mem::zeroed();
            (libc::shmctl(number, libc::IPC_STAT, &raw mut facts) == 0).then_some(())?;
            let view = libc::shmat(number, std::ptr::null(), 0) as u64;
            (view != u64::MAX).then(|| Self {
                size: facts.shm_segsz as u64,
                backing: Backing::Segment { number, view },
            })
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn write_start(&self, bytes: &[u8]) -> Outcome {
        assert!(bytes.len() as u64 <= self.size);
        match self.backing {
            Backing::File(ref file) => file
                .write_all_at(bytes, 0)
                .map_err(|_| Status::OUT_OF_RESOURCES),
            Backing::Segment { view, .. } => {
                // SAFETY: the view has room for them.
                unsafe { (view as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
                Ok(())
            }
        }
    }

    /// Puts it at `place`, from an offset on.
    ///
    /// # Safety
    /// The pages must be the caller's to replace, and it must have as many from the offset on.
    pub(super) unsafe fn map(&self, place: Range<u64>, offset: u64) -> Outcome {
        let (address, length) = (place.start as *mut _, (place.end - place.start) as usize);
        // SAFETY: the caller's promise. To remap no bytes of a view makes another view.
        let mapped = unsafe {
            match &self.backing {
                Backing::File(file) => {
                    let protection = libc::PROT_READ | libc::PROT_WRITE;
                    let (flags, file) = (libc::MAP_SHARED | libc::MAP_FIXED, file.as_raw_fd());
                    libc::mmap(address, length, protection, flags, file, offset as i64)
                }
                Backing::Segment { view, .. } => {
                    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                    libc::mremap((view + offset) as *mut _, 0, length, flags, address)
                }
            }
        };
        (mapped != libc::MAP_FAILED)
            .then_some(())
            .ok_or(Status::OUT_OF_RESOURCES)
    }

    /// A file for the program to pass on and close.
    pub(super) fn to_file(&self) -> Outcome<File> {
        let file = match &self.backing {
            Backing::File(file) => file.try_clone(),
            Backing::Segment { number, .. } => memory_file(NOTE_SIZE).and_then(|note| {
                note.write_all_at(&number.to_ne_bytes(), 0)?;
                Ok(note)
            }),
        };
        file.map_err(|_| Status::OUT_OF_RESOURCES)
    }

    pub(super) fn from_file(file: File) -> Option<Self> {
        let size = file.metadata().ok()?.len();
        if size != NOTE_SIZE {
            let backing = Backing::File(file);
            return Some(Self { size, backing });
        }
        let mut number = [0; NOTE_SIZE as usize];
        file.read_exact_at(&mut number, 0).ok()?;
        Self::of_segment(i32::from_ne_bytes(number))
    }

    pub(super) fn name(&self) -> Outcome<Name> {
        let (process, number, inode) = match &self.backing {
            Backing::File(file) => {
                let inode = file.metadata().map_err(|_| Status::ERROR)?.ino();
                (std::process::id(), file.as_raw_fd(), inode)
            }
            Backing::Segment { number, .. } => (0, *number, 0),
        };
        Ok(Name {
            process,
            number,
            inode,
            size: self.size,
        })
    }

    pub(super) fn open(name: Name) -> Option<Self> {
        let Name {
            process,
            number,
            inode,
            size,
        } = name;
        if process == 0 {
            return Self::of_segment(number).filter(|memory| memory.size == size);
        }
        let path = format!("/proc/{process}/fd/{number}");
        let is_same = |found: &Metadata| (found.ino(), found.len()) == (inode, size);
        std::fs::metadata(&path).ok().filter(is_same)?;
        Self::from_file(File::options().read(true).write(true).open(path).ok()?)
    }
}

impl AsRef<Self> for SharedMemory {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        if let Backing::Segment { view, .. } = self.backing {
            // SAFETY: the view is ours. Unlike `shmdt`, this cannot take another view along.
            unsafe { libc::munmap(view as *mut _, self.size as usize) };
        }
    }
}
