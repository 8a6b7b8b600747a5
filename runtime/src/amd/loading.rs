//! Stands in front of the dynamic loader. A function that is looked up in HIP's or HSA's library would
//! take the program's calls past us, and libomptarget would open a second HSA beside the emulator.
//!
//! The system's functions must see the program's return address, from which they learn its search
//! path and what `RTLD_NEXT` means. So ours jump to them.
#![allow(unsafe_code, reason = "is called from C")]

use std::ffi::{CStr, c_char, c_int, c_void};

use super::hip;
use crate::frameworks::kokkos;
use crate::hsa;
use crate::os::loader::{NextDefinition, is_loaded, stand_in_for, system_dlsym};

/// The name under which libomptarget opens HSA. Only a ROCm with its development files has it.
const UNVERSIONED_HSA: &CStr = c"libhsa-runtime64.so";

/// The function to go on with, and its first argument.
#[repr(C)]
struct Jump(usize, *const c_void);

/// The body of a function of two arguments, which jumps where `$choose` says.
macro_rules! jump_by {
    ($choose:ident) => {{
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(
            "push rsi",
            "call {choose}",
            "pop rsi", "mov rdi, rdx",
            "jmp rax",
            choose = sym $choose,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(
            "stp x1, x30, [sp, #-16]!",
            "bl {choose}",
            "mov x16, x0", "mov x0, x1", "ldp x1, x30, [sp], #16",
            "br x16",
            choose = sym $choose,
        );
    }};
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    jump_by!(choose_dlopen)
}

unsafe extern "C" fn choose_dlopen(name: *const c_char) -> Jump {
    static NEXT: NextDefinition = NextDefinition::new(c"dlopen");
    let Some(next) = NEXT.find_anywhere() else {
        std::process::abort()
    };
    // SAFETY: the program passes a C string or null.
    let text = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    if text == Some(UNVERSIONED_HSA)
        && let Some(loaded) = hsa::LIBRARIES.iter().find(|it| is_loaded(it))
    {
        return Jump(next, loaded.as_ptr().cast());
    }
    Jump(next, name.cast())
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    jump_by!(choose_dlsym)
}

/// It runs before any constructor, when a sanitizer for the host looks up the C library's functions.
unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const c_char) -> Jump {
    let is_handle = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    // SAFETY: the program passes a C string.
    let name = || unsafe { CStr::from_ptr(name) };
    let function = match is_handle.then(name) {
        Some(name) if libraries_with(name).is_some() => dlsym_in_rocm as *const () as usize,
        Some(name) if name.to_bytes().starts_with(b"kokkosp_") => {
            dlsym_in_kokkos_tool as *const () as usize
        }
        _ => system_dlsym() as usize,
    };
    Jump(function, library)
}

fn libraries_with(function: &CStr) -> Option<&'static [&'static CStr]> {
    match function.to_bytes() {
        [b'h', b'i', b'p', ..] | [b'_', b'_', b'h', b'i', b'p', ..] => Some(hip::LIBRARIES),
        name => name.starts_with(b"hsa_").then_some(hsa::LIBRARIES),
    }
}

unsafe extern "C" fn dlsym_in_kokkos_tool(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's own arguments, and the name is a C string.
    let (found, name) = unsafe { (system_dlsym()(library, name), CStr::from_ptr(name)) };
    kokkos::stand_in_for(library as usize, name, found as usize)
}

unsafe extern "C" fn dlsym_in_rocm(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's own arguments, and the name is a C string.
    let (found, name) = unsafe { (system_dlsym()(library, name), CStr::from_ptr(name)) };
    let ours = libraries_with(name).and_then(|it| stand_in_for(found as usize, name, it));
    ours.map_or(found, |ours| ours as _)
}
