//! Loads a code object and launches its kernel through hip-sys. The program itself needs no change
//! to be checked:
//!
//! ```sh
//! hipsan cc -O2 --genco scale.hip -o scale.co
//! HIP_PATH=/opt/rocm cargo build --release
//! hipsan run -- target/release/rust-launch scale.co 1024
//! ```
//!
//! The number is how many values the kernel is told that there are. More than 1000 is a bug.

use std::error::Error;
use std::ffi::{CString, c_char, c_void};
use std::{env, mem, ptr};

use hip_sys::hiprt::*;

const VALUES: usize = 1000;
const THREADS: u32 = 256;

/// Calls HIP, and reads its status as a number: a newer HIP has some that `hipError_t` lacks.
macro_rules! hip {
    ($function:ident($($argument:expr => $type:ty),* $(,)?)) => {{
        let declared: unsafe extern "C" fn($($type),*) -> hipError_t = $function;
        let function = mem::transmute::<*const (), unsafe extern "C" fn($($type),*) -> u32>(declared as _);
        match function($($argument),*) {
            0 => Ok(()),
            status => Err(format!("{} failed with status {status}", stringify!($function))),
        }
    }};
}

/// # Safety
/// Both ends have `bytes` bytes, in the memory that `kind` says.
unsafe fn copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    kind: hipMemcpyKind,
) -> Result<(), String> {
    // SAFETY: passed on from the caller.
    unsafe {
        hip!(hipMemcpy(to => *mut c_void, from => *const c_void, bytes => usize, kind => hipMemcpyKind))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args()
        .nth(1)
        .ok_or("usage: rust-launch CODE-OBJECT [COUNT]")?;
    let path = CString::new(path)?;
    let mut count: u32 = env::args()
        .nth(2)
        .map_or(Ok(VALUES as u32), |count| count.parse())?;
    let mut values = [1.5_f32; VALUES];
    let bytes = size_of_val(&values);

    // SAFETY: every pointer is to a local that outlives its call, or is one that HIP has handed out.
    // The arguments are those of `scale`.
    unsafe {
        let (mut module, mut kernel, mut device) =
            (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        hip!(hipModuleLoad(&mut module => *mut hipModule_t, path.as_ptr() => *const c_char))?;
        hip!(hipModuleGetFunction(
            &mut kernel => *mut hipFunction_t,
            module => hipModule_t,
            c"scale".as_ptr() => *const c_char,
        ))?;
        hip!(hipMalloc(&mut device => *mut *mut c_void, bytes => usize))?;
        copy(
            device,
            values.as_ptr().cast(),
            bytes,
            hipMemcpyKind::hipMemcpyHostToDevice,
        )?;
        let mut arguments = [(&raw mut device).cast(), (&raw mut count).cast()];
        hip!(hipModuleLaunchKernel(
            kernel => hipFunction_t,
            count.div_ceil(THREADS) => u32, 1 => u32, 1 => u32,
            THREADS => u32, 1 => u32, 1 => u32,
            0 => u32,
            ptr::null_mut() => hipStream_t,
            arguments.as_mut_ptr() => *mut *mut c_void,
            ptr::null_mut() => *mut *mut c_void,
        ))?;
        copy(
            values.as_mut_ptr().cast(),
            device,
            bytes,
            hipMemcpyKind::hipMemcpyDeviceToHost,
        )?;
        hip!(hipFree(device => *mut c_void))?;
    }
    println!("sum {}", values.iter().sum::<f32>());
    Ok(())
}
