//! The calls that wait for the device or copy to it, where a kernel's error comes back.

use super::in_flight::{self, Stream};
use super::lifetime::observe;
use super::wrap;
use crate::copies::{self, Span, linear, rows};
use crate::vendor::Status;

const DEVICE_TO_HOST: u32 = 2;

/// The blocks of graphs are not followed here, so a capture makes no difference.
fn copy(spans: &[Span], call: impl FnOnce() -> Status) -> Status {
    copies::checked(spans, || false, call)
}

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
    fn [cudaEventSynchronize, cudaEventQuery](event: usize) |call| observe(call())
}

wrap! {
    fn [cudaMemcpy](to: u64, from: u64, size: u64, kind: u32) |call| {
        // Other kinds may return before the stream's earlier work is done.
        if kind != DEVICE_TO_HOST || size == 0 {
            return observe(copy(&linear(to, from, size), call));
        }
        in_flight::wait(Some(Stream::legacy(0)), || copy(&linear(to, from, size), call))
    }
}

wrap! {
    fn [cudaMemcpy_ptds](
        to: u64, from: u64, size: u64, kind: u32
    ) |call| observe(copy(&linear(to, from, size), call))
}

wrap! {
    fn [cudaMemcpyAsync, cudaMemcpyAsync_ptsz](
        to: u64, from: u64, size: u64, kind: u32, stream: usize
    ) |call| observe(copy(&linear(to, from, size), call))
}

wrap! {
    fn [cudaMemset, cudaMemset_ptds](
        to: u64, value: i32, size: u64
    ) |call| observe(copy(&[Span::write(to, size)], call))
}

wrap! {
    fn [cudaMemsetAsync, cudaMemsetAsync_ptsz](
        to: u64, value: i32, size: u64, stream: usize
    ) |call| observe(copy(&[Span::write(to, size)], call))
}

wrap! {
    fn [cudaMemcpy2D, cudaMemcpy2D_ptds](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32
    ) |call| observe(copy(&rows([to, to_pitch], [from, from_pitch], width, height), call))
}

wrap! {
    fn [cudaMemcpy2DAsync, cudaMemcpy2DAsync_ptsz](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32,
        stream: usize
    ) |call| observe(copy(&rows([to, to_pitch], [from, from_pitch], width, height), call))
}

wrap! {
    fn [cudaMemset2D, cudaMemset2D_ptds](
        to: u64, pitch: u64, value: i32, width: u64, height: u64
    ) |call| observe(copy(&[Span::write(to, width).repeated(height, pitch)], call))
}

wrap! {
    fn [cudaMemset2DAsync, cudaMemset2DAsync_ptsz](
        to: u64, pitch: u64, value: i32, width: u64, height: u64, stream: usize
    ) |call| observe(copy(&[Span::write(to, width).repeated(height, pitch)], call))
}

// Variables have no red zones here, so CUDA checks these ranges itself.
wrap! {
    fn [cudaMemcpyToSymbol, cudaMemcpyToSymbol_ptds, cudaMemcpyFromSymbol, cudaMemcpyFromSymbol_ptds](
        to: u64, from: u64, size: u64, offset: u64, kind: u32
    ) |call| observe(call())
}
