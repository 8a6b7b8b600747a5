//! The calls that wait for the device or copy to it, where a kernel's error comes back.

use super::in_flight::{self, Stream};
use super::lifetime::observe;
use super::wrap;

wrap! {
    fn [cudaDeviceSynchronize, cudaThreadSynchronize]() |call| in_flight::wait(None, call)
}

wrap! {
    fn [cudaStreamSynchronize, cudaStreamQuery](stream: usize) |call| {
        in_flight::wait(Some(Stream::legacy(stream)), call)
    }
}

wrap! {
    fn [cudaStreamSynchronize_ptsz, cudaStreamQuery_ptsz](stream: usize) |call| {
        in_flight::wait(Some(Stream::per_thread(stream)), call)
    }
}

wrap! {
    fn [cudaGetLastError, cudaPeekAtLastError]() |call| observe(call())
}

wrap! {
    fn [cudaEventSynchronize, cudaEventQuery](event: usize) |call| observe(call())
}

wrap! {
    fn [cudaMemcpy, cudaMemcpy_ptds](to: u64, from: u64, size: u64, kind: u32) |call| observe(call())
}

wrap! {
    fn [cudaMemcpyAsync, cudaMemcpyAsync_ptsz](to: u64, from: u64, size: u64, kind: u32, stream: usize) |call| observe(call())
}

wrap! {
    fn [cudaMemset, cudaMemset_ptds](to: u64, value: i32, size: u64) |call| observe(call())
}

wrap! {
    fn [cudaMemsetAsync, cudaMemsetAsync_ptsz](to: u64, value: i32, size: u64, stream: usize) |call| observe(call())
}

wrap! {
    fn [cudaMemcpyToSymbol, cudaMemcpyToSymbol_ptds, cudaMemcpyFromSymbol, cudaMemcpyFromSymbol_ptds](
        to: u64, from: u64, size: u64, offset: u64, kind: u32
    ) |call| observe(call())
}

wrap! {
    fn [cudaMemcpy2D, cudaMemcpy2D_ptds](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32
    ) |call| observe(call())
}

wrap! {
    fn [cudaMemcpy3D, cudaMemcpy3D_ptds](parameters: usize) |call| observe(call())
}
