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

/// What the host's code may do with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Allowed {
    Everything,
    Reads,
    Nothing,
}

/// Makes all other accesses fault.
pub(crate) fn protect(pages: Range<u64>, allowed: Allowed) {
    let protection = match allowed {
        Allowed::Everything => libc::PROT_READ | libc::PROT_WRITE,
        Allowed::Reads => libc::PROT_READ,
        Allowed::Nothing => libc::PROT_NONE,
    };
    // SAFETY: they hold the program's data alone, and an access to them can at worst fault.
    unsafe {
        libc::mprotect(
            pages.start as *mut _,
            (pages.end - pages.start) as usize,
            protection,
        )
    };
}

/// `None` if the program has unmapped or protected them.
pub(crate) fn read_bytes(range: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes = vec![0u8; (range.end - range.start) as usize];
    let [to, from] = [bytes.as_mut_ptr(), range.start as *mut u8].map(|start| libc::iovec {
        iov_base: start.cast(),
        iov_len: bytes.len(),
    });
    // SAFETY: the system checks the source, and the target has the room.
    let count = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    (count == bytes.len() as isize).then_some(bytes)
}

/// Does nothing if the program has unmapped or protected them.
pub(crate) fn write_bytes(start: u64, bytes: &[u8]) {
    let [from, to] = [bytes.as_ptr(), start as *const u8].map(|start| libc::iovec {
        iov_base: start.cast_mut().cast(),
        iov_len: bytes.len(),
    });
    // SAFETY: the system checks the target, which is the program's and no value of ours.
    unsafe { libc::process_vm_writev(libc::getpid(), &from, 1, &to, 1, 0) };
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
