//! Reads and changes the data of a shared library that the process has loaded.

#![allow(unsafe_code, reason = "touches another library's memory")]

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hipsan_machine::PAGE_SIZE;

/// It is never unloaded.
pub(super) struct Library {
    handle: *mut c_void,
    base: u64,
    segments: &'static [libc::Elf64_Phdr],
}

/// Eight bytes of a library's data, which its threads may be changing.
#[repr(transparent)]
pub(super) struct Word(AtomicUsize);

impl Word {
    pub(super) fn get(&self) -> u64 {
        self.0.load(Relaxed) as u64
    }
}

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base: u64,
}

impl Library {
    pub(super) fn loaded(name: &CStr) -> Option<Self> {
        extern "C" fn visit(
            file: *mut libc::dl_phdr_info,
            _: usize,
            library: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a description, and the pointer that it was given below.
            let (file, library) = unsafe { (&*file, &mut *library.cast::<Library>()) };
            if file.dlpi_addr == library.base {
                // SAFETY: the headers last as long as the library, whose handle is never closed.
                library.segments =
                    unsafe { std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
            }
            0
        }
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: nothing is loaded, so no code runs. This request gives the address of a `link_map`.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                // The program must not take this error for its own.
                libc::dlerror();
                return None;
            }
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            let mut library = Self {
                handle,
                base: map.as_ref()?.base,
                segments: &[],
            };
            libc::dl_iterate_phdr(Some(visit), (&raw mut library).cast());
            Some(library)
        }
    }

    /// Its address, in this library or in one that it needs.
    pub(super) fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is open.
        Some(unsafe { libc::dlsym(self.handle, name.as_ptr()) }).filter(|it| !it.is_null())
    }

    fn addresses(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<u64>> {
        let wanted = self
            .segments
            .iter()
            .filter(move |it| it.p_type == kind && it.p_flags & flags == flags);
        wanted.map(|it| self.base + it.p_vaddr..self.base + it.p_vaddr + it.p_memsz)
    }

    /// Its variables, its constants that hold addresses, and the addresses of what it imports.
    pub(super) fn data(&self) -> impl Iterator<Item = &[Word]> {
        self.addresses(libc::PT_LOAD, libc::PF_R | libc::PF_W)
            .map(|range| {
                let start = range.start.next_multiple_of(8);
                let count = range.end.saturating_sub(start) / 8;
                // SAFETY: these aligned words are mapped, and any bits are a `Word`.
                unsafe { std::slice::from_raw_parts(start as *const Word, count as usize) }
            })
    }

    /// Whether `address` is that of a C string of the library's with this text.
    pub(super) fn has_text(&self, address: u64, text: &str) -> bool {
        let length = text.len() + 1;
        let holds =
            |range: Range<u64>| range.contains(&address) && range.end - address >= length as u64;
        self.addresses(libc::PT_LOAD, libc::PF_R).any(holds) && {
            // SAFETY: the bytes are mapped.
            let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, length) };
            bytes.strip_suffix(&[0]) == Some(text.as_bytes())
        }
    }

    /// False if the system does not allow it.
    ///
    /// # Safety
    /// The word is of this library's data, and the library works with the new value.
    pub(super) unsafe fn write(&self, word: &Word, value: u64) -> bool {
        let page = word.0.as_ptr() as u64 & !(PAGE_SIZE - 1);
        // The loader protects the pages of this segment that end within it.
        let mut sealed = self.addresses(libc::PT_GNU_RELRO, 0);
        let is_sealed = sealed.any(|it| it.start < page + PAGE_SIZE && page + PAGE_SIZE <= it.end);
        let allow = |access| {
            // SAFETY: the page stays readable, and ends as it was.
            !is_sealed || unsafe { libc::mprotect(page as _, PAGE_SIZE as _, access) } == 0
        };
        allow(libc::PROT_READ | libc::PROT_WRITE) && {
            word.0.store(value as usize, Relaxed);
            allow(libc::PROT_READ);
            true
        }
    }
}
