//! Finds the vendor's own definitions of the functions that this library stands in front of.
//!
//! Whoever uses `imports!` or `exports!` promises that each signature is that of the vendor's header.
#![allow(unsafe_code, reason = "uses the dynamic loader")]

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::process::fail_early;

/// The next definition of `name` after ours. One of `libraries` may have it without being in the
/// global scope, as when Python loads an extension.
pub(crate) fn next_definition(name: &CStr, libraries: &[&CStr]) -> usize {
    let loaded = libraries.iter().filter_map(|library| {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(handle)
    });
    // SAFETY: each handle is valid, and the name is a C string.
    let mut found = [libc::RTLD_NEXT]
        .into_iter()
        .chain(loaded)
        .map(|scope| unsafe { libc::dlsym(scope, name.as_ptr()) });
    found.find(|address| !address.is_null()).map_or_else(
        || {
            fail_early(&format!(
                "the GPU's runtime library does not define {}",
                name.to_string_lossy()
            ))
        },
        |address| address as usize,
    )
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

/// Defines, for each C signature, an `unsafe fn` of the same name that calls the vendor's function.
macro_rules! imports {
    (from $libraries:expr; $(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "the vendor chose them")]
        pub(crate) unsafe fn $name($($argument: $ty),*) $(-> $result)? {
            type Signature = unsafe extern "C" fn($($ty),*) $(-> $result)?;
            static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
            let name = const { $crate::interpose::c_name(concat!(stringify!($name), "\0")) };
            let address = *ADDRESS.get_or_init(|| $crate::interpose::next_definition(name, $libraries));
            // SAFETY: the signature is that of the vendor's header. The caller vouches for the rest.
            unsafe { std::mem::transmute::<usize, Signature>(address)($($argument),*) }
        }
    )*};
}
pub(crate) use imports;

pub(crate) const fn c_name(name: &str) -> &CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a function's name has no zero byte in it"),
    }
}

/// Exports functions in the vendor's place. Each body is an `unsafe` block.
macro_rules! exports {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) $(-> $result)? {
            // SAFETY: the program passes what the vendor's function needs. It is passed on, and
            // results are only read once that function has succeeded.
            unsafe { $body }
        }
    )*};
}
pub(crate) use exports;
