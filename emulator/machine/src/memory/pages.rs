//! Pages of this process, and what they hold at first.

#![allow(unsafe_code, reason = "maps and unmaps memory")]

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use memmap2::{MmapMut, MmapOptions};

use super::PAGE_SIZE;
use crate::lanes::{FRESH_WORD, TRACKED_WORD};
use crate::lock;

/// Parts from this size on get their pattern page by page, when they are first touched. That takes a
/// mapping, so smaller ones get it only if they have one anyway. Red zones then take no memory.
const LAZY_FROM: u64 = 1 << 20;
const PATTERN_FILE_SIZE: u64 = 2 << 20;
/// Each copy of the pattern's file is a mapping, of which a process may have 65,530.
const MAX_PATTERN_COPIES: u64 = 32 << 10;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// What new memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Zero,
    /// A non-zero pattern, so that a program cannot count on zeros that a GPU does not promise.
    Pattern,
    /// What takes the pattern's place under the init check.
    Tracked,
}

/// Zeroed pages that this value owns. Nothing holds a reference into them.
pub(super) struct Pages {
    range: Range<u64>,
    /// `None` for pages at a chosen address, which memmap2 cannot map.
    owner: Option<MmapMut>,
}

impl Pages {
    pub(super) fn anywhere(length: u64) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        let mut owner = options.len(length as usize).no_reserve_swap().map_anon()?;
        let start = owner.as_mut_ptr() as u64;
        Ok(Self {
            range: start..start + length,
            owner: Some(owner),
        })
    }

    /// Fails if any of the addresses is in use.
    pub(super) fn at(range: Range<u64>) -> io::Result<Self> {
        let length = range.end - range.start;
        // SAFETY: without `MAP_FIXED`, this takes only unused addresses.
        let start = unsafe { map(range.start, length, ANONYMOUS, -1) }?;
        let pages = Self {
            range: start..start + length,
            owner: None,
        };
        (pages.range == range)
            .then_some(pages)
            .ok_or(io::ErrorKind::AddrInUse.into())
    }

    pub(super) fn start(&self) -> u64 {
        self.range.start
    }

    /// Gives the memory behind `part` back to the system, which leaves zeros.
    pub(super) fn clear(&self, part: Range<u64>) -> io::Result<()> {
        self.replace(part, ANONYMOUS, -1)
    }

    /// `part` holds zeros, and is not in use yet.
    pub(super) fn fill(&self, part: Range<u64>, fill: Fill) -> io::Result<()> {
        assert!(self.holds(&part));
        let size = part.end - part.start;
        let word = match fill {
            Fill::Zero => return Ok(()),
            Fill::Pattern => FRESH_WORD,
            Fill::Tracked => TRACKED_WORD,
        };
        let is_lazy = size >= LAZY_FROM || size > PAGE_SIZE && part == self.range;
        if is_lazy && self.fill_lazily(part.clone(), word)? {
            return Ok(());
        }
        // SAFETY: the pages are ours and writable, and nothing else refers to them yet.
        unsafe { std::slice::from_raw_parts_mut(part.start as *mut u32, size as usize / 4) }
            .fill(word);
        Ok(())
    }

    /// False if no file can be had that is large enough.
    fn fill_lazily(&self, part: Range<u64>, word: u32) -> io::Result<bool> {
        static PATTERNS: Mutex<BTreeMap<u32, Option<PatternFile>>> = Mutex::new(BTreeMap::new());
        let mut patterns = lock(&PATTERNS);
        let pattern = patterns.entry(word).or_default();
        if !pattern.as_ref().is_some_and(PatternFile::is_open) {
            *pattern = PatternFile::new(word).ok();
        }
        let suffices = |it: &&PatternFile| part.end - part.start <= it.size * MAX_PATTERN_COPIES;
        let Some(PatternFile { file, size, .. }) = pattern.as_ref().filter(suffices) else {
            return Ok(false);
        };
        for start in part.clone().step_by(*size as usize) {
            let flags = libc::MAP_PRIVATE | libc::MAP_NORESERVE;
            self.replace(start..part.end.min(start + size), flags, file.as_raw_fd())?;
        }
        Ok(true)
    }

    fn replace(&self, part: Range<u64>, flags: i32, file: i32) -> io::Result<()> {
        assert!(self.holds(&part));
        let length = part.end - part.start;
        // SAFETY: the pages are ours.
        unsafe { map(part.start, length, flags | libc::MAP_FIXED, file) }.map(drop)
    }

    fn holds(&self, part: &Range<u64>) -> bool {
        self.range.start <= part.start && part.end <= self.range.end
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.owner.is_none() {
            let Range { start, end } = self.range;
            // SAFETY: the pages are ours, and every user holds the region that owns this value.
            unsafe { libc::munmap(start as *mut _, (end - start) as usize) };
        }
    }
}

/// # Safety
/// With `MAP_FIXED`, the pages at `address` must be the caller's to replace.
unsafe fn map(address: u64, length: u64, flags: i32, file: i32) -> io::Result<u64> {
    let (address, protection) = (address as *mut _, libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the caller's promise.
    let mapped = unsafe { libc::mmap(address, length as usize, protection, flags, file, 0) };
    if mapped == libc::MAP_FAILED {
        Err(io::Error::last_os_error())
    } else {
        Ok(mapped as u64)
    }
}

/// An in-memory file full of the pattern. Private mappings share its pages until they write.
struct PatternFile {
    /// Never closed, since the program may have done so and given its number to a file of its own.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    size: u64,
}

impl PatternFile {
    fn new(word: u32) -> io::Result<Self> {
        let size = PATTERN_FILE_SIZE.min(largest_file() & !(PAGE_SIZE - 1));
        let mut file = memory_file(size)?;
        file.write_all(&word.to_le_bytes().repeat(size as usize / 4))?;
        Ok(Self {
            identity: identity(&file)?,
            file: ManuallyDrop::new(file),
            size,
        })
    }

    fn is_open(&self) -> bool {
        identity(&self.file).is_ok_and(|found| found == self.identity)
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|it| (it.dev(), it.ino()))
}

/// What `ulimit -f` allows.
fn largest_file() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the result has a place.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}

/// A file of zeros that lives in memory. Beyond `ulimit -f` it fails, and raises no `SIGXFSZ`.
pub fn memory_file(size: u64) -> io::Result<File> {
    if size > largest_file() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // SAFETY: the name is a C string.
    let descriptor =
        unsafe { libc::memfd_create(c"hipsan-device-memory".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open and has no other owner.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size)?;
    Ok(file)
}
