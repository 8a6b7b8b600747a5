//! Stands in front of the shared CUDA runtime, and keeps the device's tables through the driver.
//!
//! CUDA has no lower level through which everything must pass. So modules are found when one of
//! their kernels is first launched, and memory from other allocators is not seen at all.
#![allow(unsafe_code, reason = "is called from C, and calls C")]

mod address_space;
mod allocations;
mod driver;
mod functions;
mod graphs;
mod in_flight;
mod launches;
mod lifetime;
mod refusals;
mod vendor;
mod waits;

use std::ffi::CStr;

pub(crate) use vendor::Cuda;

const CUDA_RUNTIME: &[&CStr] = &[c"libcudart.so.12"];

/// Exports functions of one signature, with a body in which `call()` is the program's own call.
macro_rules! wrap {
    (fn [$($name:ident),+ $(,)?] $parameters:tt |$call:ident| $body:expr) => {
        $($crate::nvidia::wrap!(@one $name $parameters $call $body);)+
    };
    (@one $name:ident($($argument:ident: $ty:ty),*) $call:ident $body:expr) => {
        const _: () = {
            struct Real;
            impl Real {
                $crate::interpose::imports! {
                    from $crate::nvidia::CUDA_RUNTIME;
                    fn $name($($argument: $ty),*) -> $crate::vendor::Status;
                }
            }
            $crate::interpose::exports! {
                fn $name($($argument: $ty),*) -> $crate::vendor::Status {
                    let $call = || Real::$name($($argument),*);
                    $body
                }
            }
        };
    };
}
use wrap;
