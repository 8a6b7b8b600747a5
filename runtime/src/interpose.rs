//! Finds the vendor's own definitions of the functions that this library stands in front of.
#![allow(unsafe_code, reason = "uses the dynamic loader")]

use std::ffi::CStr;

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
