//! Asks the dynamic loader about functions and libraries.
#![allow(unsafe_code, reason = "uses the dynamic loader")]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::loaded::LoadedFile;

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
        let mut scopes = [libc::RTLD_NEXT].into_iter().chain(handles(libraries));
        let address = scopes.find_map(|scope| look_up(scope, self.name))?;
        self.address.store(address, Relaxed);
        Some(address)
    }

    /// For a function of the C library's, which may have been loaded before this library.
    pub(crate) fn find_anywhere(&self) -> Option<usize> {
        self.find(&[])
            .or_else(|| global_symbol(self.name).filter(|&it| !is_own(it)))
    }
}

/// A function of a library that may be loaded under any name, and more than once.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    pub(crate) address: usize,
}

impl Definition {
    /// The one that the caller would have been bound to without this library. `stack` gives the
    /// return addresses of the call.
    pub(crate) fn for_caller(name: &CStr, stack: impl FnOnce() -> Arc<[u64]>) -> Option<Self> {
        let in_own_scope = || {
            let stack = stack();
            let mut callers = stack
                .iter()
                .map(|&it| it as usize)
                .filter(|&it| !is_own(it));
            callers.find_map(|caller| look_up_from(caller, name))
        };
        // The caller's scope gives ours if it was linked with this library.
        let anywhere = || {
            let mut files = Vec::new();
            LoadedFile::visit_all(|file| files.extend(file.some_address()));
            files
                .into_iter()
                .find_map(|it| look_up_from(it as usize, name))
        };
        let address = look_up(libc::RTLD_NEXT, name)
            .or_else(in_own_scope)
            .or_else(anywhere)?;
        Some(Self { address })
    }

    /// Another function of the same library.
    pub(crate) fn sibling(self, name: &CStr) -> Option<usize> {
        look_up_from(self.address, name)
    }
}

/// In the library that holds `address` and those that it needs, unless that gives ours.
fn look_up_from(address: usize, name: &CStr) -> Option<usize> {
    let file = locate(address)?.dli_fname;
    // SAFETY: the name is the loader's own, nothing new is loaded, and the handle is given back.
    unsafe {
        let handle = libc::dlopen(file, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        forget_error();
        let found = (!handle.is_null()).then(|| look_up(handle, name))?;
        libc::dlclose(handle);
        found.filter(|&it| !is_own(it))
    }
}

/// Whether the address lies in this library.
pub(crate) fn is_own(address: usize) -> bool {
    let base = |address| locate(address).map(|it| it.dli_fbase);
    base(address) == base(is_own as *const () as usize)
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's, past this library's function of the same name.
pub(crate) fn system_dlsym() -> Dlsym {
    const FIRST_VERSION: &CStr = match cfg!(target_arch = "aarch64") {
        true => c"GLIBC_2.17",
        false => c"GLIBC_2.2.5",
    };
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // Ours has no version, so it is no match. The C library may have been loaded before it.
    let mut found = [libc::RTLD_NEXT, libc::RTLD_DEFAULT]
        .into_iter()
        .map(|scope| {
            // SAFETY: both are C strings.
            unsafe { libc::dlvsym(scope, c"dlsym".as_ptr(), FIRST_VERSION.as_ptr()) as usize }
        });
    if ADDRESS.load(Relaxed) == 0 {
        let Some(address) = found.find(|&address| address != 0) else {
            std::process::abort()
        };
        ADDRESS.store(address, Relaxed);
    }
    // SAFETY: it is the address of `dlsym`.
    unsafe { std::mem::transmute::<usize, Dlsym>(ADDRESS.load(Relaxed)) }
}

/// The program must not take a failure of ours for its own.
fn forget_error() {
    // SAFETY: it takes no argument.
    unsafe { libc::dlerror() };
}

/// `scope` is a library's handle, or one of the loader's constants.
fn look_up(scope: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the scope is valid, and the name is a C string.
    let address = unsafe { system_dlsym()(scope, name.as_ptr()) } as usize;
    forget_error();
    (address != 0).then_some(address)
}

pub(crate) fn global_symbol(name: &CStr) -> Option<usize> {
    look_up(libc::RTLD_DEFAULT, name)
}

/// Of those libraries that are loaded. They then stay so.
fn handles<'a>(libraries: &'a [&CStr]) -> impl Iterator<Item = *mut c_void> + 'a {
    libraries.iter().filter_map(|library| {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        forget_error();
        (!handle.is_null()).then_some(handle)
    })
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

/// `hipsan run` says where it is.
pub(crate) fn hipsan_command() -> PathBuf {
    let named = std::env::var_os("HIPSAN_COMMAND").map(PathBuf::from);
    let beside = || Some(own_path()?.with_file_name("hipsan")).filter(|path| path.is_file());
    named.or_else(beside).unwrap_or_else(|| "hipsan".into())
}

/// Our function of the same name as the vendor's one at `address`, if we have one.
pub(crate) fn own_definition(address: usize) -> Option<usize> {
    let name = locate(address)?.dli_sname;
    // SAFETY: it is a C string of the vendor's library, which is in use.
    own_function((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?)
}

fn own_function(name: &CStr) -> Option<usize> {
    look_up(handles(&[own_file()?]).next()?, name)
}

/// Our function of this name, if `address` is that of one of `libraries`, and ours leads there.
///
/// It does not where another tool stands between us and the vendor. That tool is then the likely
/// asker, and would call us back without end.
pub(crate) fn stand_in_for(address: usize, name: &CStr, libraries: &[&CStr]) -> Option<usize> {
    let ours = (address != 0).then(|| own_function(name))??;
    let is_vendors = |it| handles(libraries).any(|library| look_up(library, name) == Some(it));
    (is_vendors(address) && look_up(libc::RTLD_NEXT, name).is_none_or(is_vendors)).then_some(ours)
}
