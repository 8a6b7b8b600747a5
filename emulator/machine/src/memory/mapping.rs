//! Host pages that back device allocations.

#![allow(unsafe_code, reason = "maps and unmaps memory")]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;
use std::sync::OnceLock;

use super::PAGE_SIZE;
use crate::lanes::FRESH_BYTE;

/// Allocations from this size on get their pattern page by page, when they are first touched.
const LAZY_FROM: usize = 1 << 20;
const PATTERN_FILE_SIZE: usize = 2 << 20;
/// The driver aligns allocations from this size on to it. AMD's device `malloc` counts on that: it
/// finds a block's slab by masking the address.
const LARGE_PAGE_SIZE: usize = 2 << 20;

/// What new memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Zero,
    /// A non-zero pattern, so that a program cannot count on zeros that a GPU does not promise.
    Pattern,
}

/// Pages owned by this value, with at least one spare at the end so that no two allocations touch.
pub(super) struct Mapping {
    start: usize,
    length: usize,
    /// The first aligned address from `start` on.
    address: usize,
}

impl Mapping {
    /// `size` is a multiple of the page size.
    pub(super) fn new(size: usize, fill: Fill) -> io::Result<Self> {
        let alignment = if size < LARGE_PAGE_SIZE {
            PAGE_SIZE as usize
        } else {
            LARGE_PAGE_SIZE
        };
        let length = size.saturating_add(alignment);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED`, this takes only unused addresses.
        let start = unsafe { map(0, length, flags, -1) }?;
        let mapping = Self {
            start,
            length,
            address: start.next_multiple_of(alignment),
        };
        match fill {
            Fill::Zero => {}
            // SAFETY: these pages were just mapped, writable, and nobody else knows them.
            Fill::Pattern if size < LAZY_FROM => unsafe {
                ptr::write_bytes(mapping.address as *mut u8, FRESH_BYTE, size);
            },
            Fill::Pattern => {
                let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE;
                let file = pattern_file()?.as_raw_fd();
                for offset in (0..size).step_by(PATTERN_FILE_SIZE) {
                    let length = PATTERN_FILE_SIZE.min(size - offset);
                    // SAFETY: this replaces only pages of `mapping`, which are not in use yet.
                    unsafe { map(mapping.address + offset, length, flags, file) }?;
                }
            }
        }
        Ok(mapping)
    }

    pub(super) fn address(&self) -> u64 {
        self.address as u64
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and every user holds the region that owns this value.
        unsafe { libc::munmap(self.start as *mut _, self.length) };
    }
}

/// # Safety
/// With `MAP_FIXED`, the pages at `address` must be the caller's to replace.
unsafe fn map(address: usize, length: usize, flags: i32, file: i32) -> io::Result<usize> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller's promise.
    let mapped = unsafe { libc::mmap(address as *mut _, length, protection, flags, file, 0) };
    if mapped == libc::MAP_FAILED {
        Err(io::Error::last_os_error())
    } else {
        Ok(mapped as usize)
    }
}

/// An in-memory file full of the pattern. Private mappings share its pages until they write.
fn pattern_file() -> io::Result<&'static File> {
    static FILE: OnceLock<File> = OnceLock::new();
    if let Some(file) = FILE.get() {
        return Ok(file);
    }
    // SAFETY: the name is a C string.
    let descriptor =
        unsafe { libc::memfd_create(c"hipsan-fresh-memory".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open and has no other owner.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&vec![FRESH_BYTE; PATTERN_FILE_SIZE])?;
    Ok(FILE.get_or_init(|| file))
}
