//! CUDA's runtime library, and the functions in it that the runtime calls of its own accord.

use std::ffi::{CStr, c_char};

use crate::cuda::Function;
use crate::interpose::imports;
use crate::vendor::Status;

pub(super) const LIBRARIES: &[&CStr] = &[c"libcudart.so.12"];

imports! {
    from LIBRARIES;
    fn cudaFree(address: u64) -> Status;
    fn cudaFreeHost(address: u64) -> Status;
    fn cudaGetDevice(device: *mut i32) -> Status;
    fn cudaSetDevice(device: i32) -> Status;
    fn cudaDeviceSynchronize() -> Status;
    fn cudaStreamIsCapturing(stream: u64, status: *mut u32) -> Status;
    fn cudaStreamSynchronize(stream: u64) -> Status;
    fn cudaGetLastError() -> Status;
    fn cudaGetErrorName(status: Status) -> *const c_char;
    fn cudaGetFuncBySymbol(function: *mut Option<Function>, symbol: usize) -> Status;
}
