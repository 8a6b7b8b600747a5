//! The calls that wait for the device or copy to it, where a kernel's error comes back.

use super::errors::observe;
use super::in_flight::wait;
use super::real::LIBRARIES;
use crate::copies::{self, Span, linear, rows};
use crate::cuda::Stream;
use crate::interpose::interpose;
use crate::vendor::Status;

const DEVICE_TO_HOST: u32 = 2;

/// The blocks of graphs are not followed here, so a capture makes no difference.
fn copy(spans: &[Span], call: impl FnOnce() -> Status) -> Status {
    observe(copies::checked(spans, || false, call))
}

interpose! {
    from LIBRARIES, giving Status;

    fn [cudaDeviceSynchronize, cudaThreadSynchronize]() |call| wait(None, call);
    fn [cudaStreamSynchronize, cudaStreamQuery](stream: Stream) |call| wait(Some(stream.or_legacy()), call);
    fn [cudaStreamSynchronize_ptsz, cudaStreamQuery_ptsz](stream: Stream) |call| wait(Some(stream.or_per_thread()), call);
    fn [cudaEventSynchronize, cudaEventQuery](event: usize) |call| observe(call());

    fn [cudaMemcpy](to: u64, from: u64, size: u64, kind: u32) |call| {
        let copy = || copy(&linear(to, from, size), call);
        // Other kinds may return before the stream's earlier work is done.
        if kind == DEVICE_TO_HOST && size > 0 { wait(Some(Stream::LEGACY), copy) } else { copy() }
    };

    fn [cudaMemcpy_ptds](to: u64, from: u64, size: u64, kind: u32) |call| copy(&linear(to, from, size), call);

    fn [cudaMemcpyAsync, cudaMemcpyAsync_ptsz](to: u64, from: u64, size: u64, kind: u32, stream: Stream)
    |call| copy(&linear(to, from, size), call);

    fn [cudaMemset, cudaMemset_ptds](to: u64, value: i32, size: u64) |call| copy(&[Span::write(to, size)], call);

    fn [cudaMemsetAsync, cudaMemsetAsync_ptsz](to: u64, value: i32, size: u64, stream: Stream)
    |call| copy(&[Span::write(to, size)], call);

    fn [cudaMemcpy2D, cudaMemcpy2D_ptds](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32
    ) |call| copy(&rows([to, to_pitch], [from, from_pitch], width, height), call);

    fn [cudaMemcpy2DAsync, cudaMemcpy2DAsync_ptsz](
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32, stream: Stream
    ) |call| copy(&rows([to, to_pitch], [from, from_pitch], width, height), call);

    fn [cudaMemset2D, cudaMemset2D_ptds](to: u64, pitch: u64, value: i32, width: u64, height: u64)
    |call| copy(&[Span::write(to, width).repeated(height, pitch)], call);

    fn [cudaMemset2DAsync, cudaMemset2DAsync_ptsz](
        to: u64, pitch: u64, value: i32, width: u64, height: u64, stream: Stream
    ) |call| copy(&[Span::write(to, width).repeated(height, pitch)], call);

    /// Variables have no red zones here, so CUDA checks these ranges itself.
    fn [cudaMemcpyToSymbol, cudaMemcpyToSymbol_ptds, cudaMemcpyFromSymbol, cudaMemcpyFromSymbol_ptds](
        to: u64, from: u64, size: u64, offset: u64, kind: u32
    ) |call| observe(call());
}
