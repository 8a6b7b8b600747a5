//! Pages that the host cannot touch.
//!
//! They must lie at given addresses and allow no access, neither of which `memmap2` can ask for.
#![allow(unsafe_code, reason = "maps memory")]

use std::ops::Range;

/// Addresses that nothing else can be given until this is dropped. They take no memory.
pub(crate) struct ClosedPages(Range<u64>);

impl ClosedPages {
    /// `None` if any of them is in use.
    pub(crate) fn take(pages: Range<u64>) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (hint, bytes) = (pages.start as *mut _, pages.end - pages.start);
        // SAFETY: without `MAP_FIXED`, this takes only unused addresses.
        let start = unsafe { libc::mmap(hint, bytes as usize, libc::PROT_NONE, flags, -1, 0) };
        let taken = (start != libc::MAP_FAILED).then(|| Self(start as u64..start as u64 + bytes));
        taken.filter(|taken| taken.0 == pages)
    }

    pub(crate) fn start(&self) -> u64 {
        self.0.start
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.end - self.0.start
    }
}

impl Drop for ClosedPages {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and nothing points into them.
        unsafe { libc::munmap(self.start() as *mut _, self.bytes() as usize) };
    }
}

/// Makes every access fault, until whoever mapped the pages unmaps them.
pub(crate) fn close(pages: Range<u64>) {
    let bytes = (pages.end - pages.start) as usize;
    // SAFETY: an access to them can now only fault.
    unsafe { libc::mprotect(pages.start as *mut _, bytes, libc::PROT_NONE) };
}

/// What `ulimit -v` allows.
pub(crate) fn address_space_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the result has a place.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
    limit.rlim_cur
}
