//! The calls that wait for the device or copy to it, where a kernel's error comes back.

use super::in_flight::{self, Stream};
use super::lifetime::observe;
use super::wrap;
use crate::copies::{copy, copy_rows};

const DEVICE_TO_HOST: u32 = 2;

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
    fn [cudaMemcpy](to: u64, from: u64, size: u64, kind: u32) |call| {
        // Other kinds may return before the stream's earlier work is done.
        if kind != DEVICE_TO_HOST || size == 0 {
            return observe(copy(to, Some(from), size, call));
        }
        in_flight::wait(Some(Stream::legacy(0)), || copy(to, Some(from), size, call))
    }
}

wrap! {
    fn [cudaMemcpy_ptds](
        to: u64, from: u64, size: u64, kind: u32
    ) |call| observe(copy(to, Some(from), size, call))
}

wrap! {
    fn [cudaMemcpyAsync, cudaMemcpyAsync_ptsz](
        to: u64, from: u64, size: u64, kind: u32, stream: usize
    ) |call| observe(copy(to, Some(from), size, call))
}

wrap! {
    fn [cudaMemset, cudaMemset_ptds](
        to: u64, value: i32, size: u64
    ) |call| observe(copy(to, None, size, call))
}

wrap! {
    fn [cudaMemsetAsync, cudaMemsetAsync_ptsz](
        to: u64, value: i32, size: u64, stream: usize
    ) |call| observe(copy(to, None, size, call))
}

wrap! {
    fn [cudaMemcpy2D, cudaMemcpy2D_ptds](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32
    ) |call| observe(copy_rows((to, to_pitch), Some((from, from_pitch)), [width, rows], call))
}

wrap! {
    fn [cudaMemcpy2DAsync, cudaMemcpy2DAsync_ptsz](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32,
        stream: usize
    ) |call| observe(copy_rows((to, to_pitch), Some((from, from_pitch)), [width, rows], call))
}

wrap! {
    fn [cudaMemset2D, cudaMemset2D_ptds](
        to: u64, pitch: u64, value: i32, width: u64, rows: u64
    ) |call| observe(copy_rows((to, pitch), None, [width, rows], call))
}

wrap! {
    fn [cudaMemset2DAsync, cudaMemset2DAsync_ptsz](
        to: u64, pitch: u64, value: i32, width: u64, rows: u64, stream: usize
    ) |call| observe(copy_rows((to, pitch), None, [width, rows], call))
}

// Variables have no red zones here, so CUDA checks these ranges itself.
wrap! {
    fn [cudaMemcpyToSymbol, cudaMemcpyToSymbol_ptds, cudaMemcpyFromSymbol, cudaMemcpyFromSymbol_ptds](
        to: u64, from: u64, size: u64, offset: u64, kind: u32
    ) |call| observe(call())
}
