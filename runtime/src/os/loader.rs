//! Asks the dynamic loader about functions and libraries.
#![allow(unsafe_code, reason = "uses the dynamic loader")]

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The definition of a function that comes after ours.
pub(crate) struct NextDefinition {
    pub(crate) name: &'static CStr,
    /// Zero until it has been found. Threads that come together each look it up: one that waited
    /// for another could be holding the loader's lock, or be the child of a fork.
    address: AtomicUsize,
}

impl NextDefinition {
    pub(crate) const fn new(name: &'static CStr) -> Self {
        let address = AtomicUsize::new(0);
        Self { name, address }
    }

    /// One of `libraries` may have it without being in the global scope, as when Python loads an
    /// extension.
    pub(crate) fn find(&self, libraries: &[&CStr]) -> Option<usize> {
        if let address @ 1.. = self.address.load(Relaxed) {
            return Some(address);
        }
        let loaded = libraries.iter().filter_map(|library| {
            // SAFETY: the name is a C string, and nothing new is loaded.
            let handle =
                unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            (!handle.is_null()).then_some(handle)
        });
        let scopes = [libc::RTLD_NEXT].into_iter().chain(loaded);
        // SAFETY: each handle is valid, and the name is a C string.
        let mut found = scopes.map(|scope| unsafe { libc::dlsym(scope, self.name.as_ptr()) });
        let address = found.find(|address| !address.is_null())? as usize;
        self.address.store(address, Relaxed);
        Some(address)
    }
}

pub(crate) fn is_loaded(library: &CStr) -> bool {
    // SAFETY: the name is a C string, nothing new is loaded, and the handle is given back.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !handle.is_null() && libc::dlclose(handle) == 0
    }
}

fn locate(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: the structure holds only pointers, and the loader only compares the address.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut info) != 0).then_some(info)
    }
}

fn own_file() -> Option<&'static CStr> {
    let name = locate(own_file as *const () as usize)?.dli_fname;
    // SAFETY: the name lasts while this library is loaded, which is for good.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
}

/// Where this library was loaded from.
pub(crate) fn own_path() -> Option<&'static Path> {
    own_file().map(|name| Path::new(OsStr::from_bytes(name.to_bytes())))
}

/// Our function of the same name as the vendor's one at `address`, if we have one.
pub(crate) fn own_definition(address: usize) -> Option<usize> {
    let name = locate(address)?.dli_sname;
    // SAFETY: both names are C strings, and nothing new is loaded.
    let own = unsafe {
        let library = libc::dlopen(own_file()?.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        (!library.is_null() && !name.is_null()).then(|| libc::dlsym(library, name))?
    };
    (!own.is_null()).then_some(own as usize)
}
