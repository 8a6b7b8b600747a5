//! A function that is looked up by its name, in HIP's library, would take the program's calls past us.

use std::ffi::{CStr, c_char, c_void};

use super::real::LIBRARIES;
use crate::frameworks::kokkos;
use crate::interpose::{Out, interpose};
use crate::os::loader::{own_definition, stand_in_for, system_dlsym};
use crate::vendor::{Status, on_success};

interpose! {
    from LIBRARIES, giving Status;

    fn [hipGetProcAddress, hipGetProcAddress_spt](name: u64, function: Out<usize>, version: i32, flags: u64, result: u64) |call| {
        on_success(call(), || prefer_ours(function))
    };

    fn [hipGetDriverEntryPoint, hipGetDriverEntryPoint_spt](name: u64, function: Out<usize>, flags: u64, result: u64) |call| {
        on_success(call(), || prefer_ours(function))
    };
}

fn prefer_ours(function: Out<usize>) {
    if let Some(ours) = function.read().and_then(own_definition) {
        function.set(ours);
    }
}

/// Jumps to what [`choose_dlsym`] gives. The system's function must see the program's return address,
/// from which it learns what `RTLD_NEXT` and `RTLD_DEFAULT` mean.
#[allow(unsafe_code, reason = "is called from C")]
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        choose = sym choose_dlsym,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]",
        "bl {choose}",
        "mov x16, x0", "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32",
        "br x16",
        choose = sym choose_dlsym,
    );
}

/// It runs before any constructor, when a sanitizer for the host looks up the C library's functions.
#[allow(unsafe_code, reason = "is called from C")]
unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const c_char) -> usize {
    let is_handle = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    // SAFETY: the program passes a C string.
    let name = || unsafe { CStr::from_ptr(name) }.to_bytes();
    match is_handle.then(name) {
        Some(name) if name.starts_with(b"hip") || name.starts_with(b"__hip") => {
            dlsym_in_hip as *const () as usize
        }
        Some(name) if name.starts_with(b"kokkosp_") => dlsym_in_kokkos_tool as *const () as usize,
        _ => system_dlsym() as usize,
    }
}

#[allow(unsafe_code, reason = "is called from C")]
unsafe extern "C" fn dlsym_in_kokkos_tool(library: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: these are the program's own arguments, and the name is a C string.
    let (found, name) = unsafe { (system_dlsym()(library, name), CStr::from_ptr(name)) };
    kokkos::stand_in_for(library as usize, name, found as usize)
}

#[allow(unsafe_code, reason = "is called from C")]
unsafe extern "C" fn dlsym_in_hip(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the program's own arguments, and the name is a C string.
    let (found, name) = unsafe { (system_dlsym()(library, name), CStr::from_ptr(name)) };
    stand_in_for(found as usize, name, LIBRARIES).map_or(found, |ours| ours as _)
}
