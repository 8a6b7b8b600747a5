//! HIP's copies and fills, with the spans that each reads and writes. Of a copy to or from an array,
//! only the linear side is checked.

use hip_sys::hiprt::{hipExtent, hipMemsetParams, hipPitchedPtr, hipPos};

use super::layouts::{
    BatchedCopy3d, Copy3d, DriverCopy2d, DriverCopy3d, DriverFill, GraphNode, Parameters,
    PeerCopy3d, box_span, spans_of,
};
use super::order::meant;
use super::ordered_copies::Transfer;
use super::real::{self, LIBRARIES};
use super::vendor::Hip;
use super::waits::through_hsa;
use crate::amd::emulator::waiting;
use crate::copies::{self, Span, linear, rows};
use crate::frameworks::kokkos;
use crate::interpose::{In, Out, interpose};
use crate::objects::Layer;
use crate::process::with_session;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success};

/// Each line names functions with one signature, says when they copy, and gives their spans.
macro_rules! checked {
    ($($names:tt $parameters:tt $when:expr => $spans:expr;)*) => {
        interpose! {
            from LIBRARIES, giving Status;
            $(fn $names $parameters |call| checked(CALLED, &$spans, $when, call);)*
        }
    };
}

fn checked(
    name: &'static str,
    spans: &[Span],
    when: When,
    call: impl FnOnce() -> Status,
) -> Status {
    let (transfer, call) = (Transfer { name, spans }, || through_hsa(waiting(call)));
    let ordered = || match when {
        Now => transfer.queue(meant(name, 0), call),
        On(stream) => transfer.queue(meant(name, stream), call),
        AsNode(node) => on_success(call(), || transfer.keep_for(node.get())),
        InNode(node) => on_success(call(), || transfer.keep_for(node)),
        InRunnable(graph, node) => on_success(call(), || transfer.change_in(graph, node)),
    };
    copies::checked(spans, || when.is_for_graph(), ordered)
}

#[derive(Clone, Copy)]
enum When<'call> {
    Now,
    On(Stream),
    /// The call adds a node to a graph, changes one, or changes one of an executable graph.
    AsNode(Out<'call, u64>),
    InNode(u64),
    InRunnable(u64, u64),
}
use When::{AsNode, InNode, InRunnable, Now, On};

impl When<'_> {
    fn is_for_graph(self) -> bool {
        match self {
            Now => false,
            On(stream) => Hip::is_capturing(stream),
            AsNode(_) | InNode(_) | InRunnable(..) => true,
        }
    }
}

fn elements(to: u64, count: u64, size: u64) -> Span {
    Span::write(to, count.saturating_mul(size))
}

fn spans(parameters: In<impl Parameters + Copy>) -> [Span; 2] {
    spans_of(parameters.read())
}

/// HIP 7 takes another structure for the same calls.
#[allow(unsafe_code, reason = "calls HIP")]
fn driver_fill(fill: In<DriverFill>) -> [Span; 2] {
    const HIP_7: i32 = 70_000_000;
    let mut version = 0;
    // SAFETY: the result has a place, and the program has used the header of the HIP that it runs with.
    unsafe {
        real::hipRuntimeGetVersion(&mut version);
        match version {
            ..HIP_7 => spans(fill),
            _ => spans(fill.cast::<hipMemsetParams>()),
        }
    }
}

/// Where a variable lies on the current device, or zero. HIP loads its code object to answer.
#[allow(unsafe_code, reason = "calls HIP")]
fn address_of(symbol: u64) -> u64 {
    let mut address = 0;
    // SAFETY: HIP only looks the symbol up, and the result has a place.
    if unsafe { real::hipGetSymbolAddress(&mut address, symbol) } != SUCCESS {
        Hip::clear_error();
        return 0;
    }
    with_session(|session| match session.objects.at(Layer::Exact, address) {
        Some(_) => Ok(()),
        None => session.place_all_globals(),
    });
    address
}

fn to_symbol(symbol: u64, from: u64, size: u64, offset: u64) -> [Span; 2] {
    let to = Span::write(address_of(symbol), size);
    [Span::read(from, size), to.skip(offset, 1)]
}

fn from_symbol(to: u64, symbol: u64, size: u64, offset: u64) -> [Span; 2] {
    let from = Span::read(address_of(symbol), size);
    [from.skip(offset, 1), Span::write(to, size)]
}

checked! {
    [hipMemcpy, hipMemcpy_spt](to: u64, from: u64, size: u64, kind: u32) Now => linear(to, from, size);
    [hipMemcpyAsync, hipMemcpyAsync_spt, hipMemcpyWithStream]
        (to: u64, from: u64, size: u64, kind: u32, stream: Stream) On(stream) => linear(to, from, size);
    [hipMemcpyHtoD, hipMemcpyDtoH, hipMemcpyDtoD](to: u64, from: u64, size: u64) Now => linear(to, from, size);
    [hipMemcpyHtoDAsync, hipMemcpyDtoHAsync, hipMemcpyDtoDAsync]
        (to: u64, from: u64, size: u64, stream: Stream) On(stream) => linear(to, from, size);
    [hipMemcpyPeer](to: u64, to_device: i32, from: u64, from_device: i32, size: u64) Now => linear(to, from, size);
    [hipMemcpyPeerAsync](to: u64, to_device: i32, from: u64, from_device: i32, size: u64, stream: Stream)
        On(stream) => linear(to, from, size);

    [hipMemcpyToSymbol, hipMemcpyToSymbol_spt](symbol: u64, from: u64, size: u64, offset: u64, kind: u32)
        Now => to_symbol(symbol, from, size, offset);
    [hipMemcpyToSymbolAsync, hipMemcpyToSymbolAsync_spt]
        (symbol: u64, from: u64, size: u64, offset: u64, kind: u32, stream: Stream)
        On(stream) => to_symbol(symbol, from, size, offset);
    [hipMemcpyFromSymbol, hipMemcpyFromSymbol_spt](to: u64, symbol: u64, size: u64, offset: u64, kind: u32)
        Now => from_symbol(to, symbol, size, offset);
    [hipMemcpyFromSymbolAsync, hipMemcpyFromSymbolAsync_spt]
        (to: u64, symbol: u64, size: u64, offset: u64, kind: u32, stream: Stream)
        On(stream) => from_symbol(to, symbol, size, offset);

    [hipMemcpy2D, hipMemcpy2D_spt]
        (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32)
        Now => rows([to, to_pitch], [from, from_pitch], width, height);
    [hipMemcpy2DAsync, hipMemcpy2DAsync_spt]
        (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: u32, stream: Stream)
        On(stream) => rows([to, to_pitch], [from, from_pitch], width, height);
    [hipMemcpyParam2D, hipDrvMemcpy2DUnaligned](copy: In<DriverCopy2d>) Now => spans(copy);
    [hipMemcpyParam2DAsync](copy: In<DriverCopy2d>, stream: Stream) On(stream) => spans(copy);
    [hipMemcpy3D, hipMemcpy3D_spt](copy: In<Copy3d>) Now => spans(copy);
    [hipMemcpy3DAsync, hipMemcpy3DAsync_spt](copy: In<Copy3d>, stream: Stream) On(stream) => spans(copy);
    [hipDrvMemcpy3D](copy: In<DriverCopy3d>) Now => spans(copy);
    [hipDrvMemcpy3DAsync](copy: In<DriverCopy3d>, stream: Stream) On(stream) => spans(copy);

    [hipMemset, hipMemset_spt](to: u64, value: i32, size: u64) Now => [Span::write(to, size)];
    [hipMemsetAsync, hipMemsetAsync_spt](to: u64, value: i32, size: u64, stream: Stream)
        On(stream) => { kokkos::note_fill(to, size); [Span::write(to, size)] };
    [hipMemsetD8](to: u64, value: u8, count: u64) Now => [elements(to, count, 1)];
    [hipMemsetD16](to: u64, value: u16, count: u64) Now => [elements(to, count, 2)];
    [hipMemsetD32](to: u64, value: i32, count: u64) Now => [elements(to, count, 4)];
    [hipMemsetD8Async](to: u64, value: u8, count: u64, stream: Stream) On(stream) => [elements(to, count, 1)];
    [hipMemsetD16Async](to: u64, value: u16, count: u64, stream: Stream) On(stream) => [elements(to, count, 2)];
    [hipMemsetD32Async](to: u64, value: i32, count: u64, stream: Stream) On(stream) => [elements(to, count, 4)];
    [hipMemset2D, hipMemset2D_spt](to: u64, pitch: u64, value: i32, width: u64, height: u64)
        Now => [Span::write(to, width).repeated(height, pitch)];
    [hipMemset2DAsync, hipMemset2DAsync_spt](to: u64, pitch: u64, value: i32, width: u64, height: u64, stream: Stream)
        On(stream) => [Span::write(to, width).repeated(height, pitch)];
    [hipMemset3D, hipMemset3D_spt](to: hipPitchedPtr, value: i32, extent: hipExtent)
        Now => [box_span(Span::write, to, hipPos::default(), extent)];
    [hipMemset3DAsync, hipMemset3DAsync_spt](to: hipPitchedPtr, value: i32, extent: hipExtent, stream: Stream)
        On(stream) => [box_span(Span::write, to, hipPos::default(), extent)];

    [hipMemcpyToArray](array: u64, x: u64, y: u64, from: u64, size: u64, kind: u32) Now => [Span::read(from, size)];
    [hipMemcpyFromArray, hipMemcpyFromArray_spt](to: u64, array: u64, x: u64, y: u64, size: u64, kind: u32)
        Now => [Span::write(to, size)];
    [hipMemcpyHtoA, hipMemcpyDtoA](array: u64, offset: u64, from: u64, size: u64) Now => [Span::read(from, size)];
    [hipMemcpyAtoH, hipMemcpyAtoD](to: u64, array: u64, offset: u64, size: u64) Now => [Span::write(to, size)];
    [hipMemcpyHtoAAsync](array: u64, offset: u64, from: u64, size: u64, stream: Stream)
        On(stream) => [Span::read(from, size)];
    [hipMemcpyAtoHAsync](to: u64, array: u64, offset: u64, size: u64, stream: Stream)
        On(stream) => [Span::write(to, size)];
    [hipMemcpy2DToArray, hipMemcpy2DToArray_spt]
        (array: u64, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, kind: u32)
        Now => [Span::read(from, width).repeated(height, pitch)];
    [hipMemcpy2DToArrayAsync, hipMemcpy2DToArrayAsync_spt]
        (array: u64, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, kind: u32, stream: Stream)
        On(stream) => [Span::read(from, width).repeated(height, pitch)];
    [hipMemcpy2DFromArray, hipMemcpy2DFromArray_spt]
        (to: u64, pitch: u64, array: u64, x: u64, y: u64, width: u64, height: u64, kind: u32)
        Now => [Span::write(to, width).repeated(height, pitch)];
    [hipMemcpy2DFromArrayAsync, hipMemcpy2DFromArrayAsync_spt]
        (to: u64, pitch: u64, array: u64, x: u64, y: u64, width: u64, height: u64, kind: u32, stream: Stream)
        On(stream) => [Span::write(to, width).repeated(height, pitch)];

    [hipGraphAddMemcpyNode1D](node: Out<u64>, graph: u64, after: u64, count: u64, to: u64, from: u64, size: u64, kind: u32)
        AsNode(node) => linear(to, from, size);
    [hipGraphAddMemcpyNode](node: Out<u64>, graph: u64, after: u64, count: u64, copy: In<Copy3d>) AsNode(node) => spans(copy);
    [hipGraphAddMemsetNode](node: Out<u64>, graph: u64, after: u64, count: u64, fill: In<hipMemsetParams>) AsNode(node) => spans(fill);
    [hipGraphAddMemcpyNodeToSymbol]
        (node: Out<u64>, graph: u64, after: u64, count: u64, symbol: u64, from: u64, size: u64, offset: u64, kind: u32)
        AsNode(node) => to_symbol(symbol, from, size, offset);
    [hipGraphAddMemcpyNodeFromSymbol]
        (node: Out<u64>, graph: u64, after: u64, count: u64, to: u64, symbol: u64, size: u64, offset: u64, kind: u32)
        AsNode(node) => from_symbol(to, symbol, size, offset);
    [hipDrvGraphAddMemcpyNode](node: Out<u64>, graph: u64, after: u64, count: u64, copy: In<DriverCopy3d>, context: u64)
        AsNode(node) => spans(copy);
    [hipDrvGraphAddMemsetNode](node: Out<u64>, graph: u64, after: u64, count: u64, fill: In<DriverFill>, context: u64)
        AsNode(node) => driver_fill(fill);

    [hipGraphNodeSetParams](node: u64, parameters: In<GraphNode>) InNode(node) => spans(parameters);
    [hipGraphMemcpyNodeSetParams](node: u64, copy: In<Copy3d>) InNode(node) => spans(copy);
    [hipGraphMemsetNodeSetParams](node: u64, fill: In<hipMemsetParams>) InNode(node) => spans(fill);
    [hipGraphMemcpyNodeSetParams1D](node: u64, to: u64, from: u64, size: u64, kind: u32) InNode(node) => linear(to, from, size);
    [hipGraphMemcpyNodeSetParamsToSymbol](node: u64, symbol: u64, from: u64, size: u64, offset: u64, kind: u32)
        InNode(node) => to_symbol(symbol, from, size, offset);
    [hipGraphMemcpyNodeSetParamsFromSymbol](node: u64, to: u64, symbol: u64, size: u64, offset: u64, kind: u32)
        InNode(node) => from_symbol(to, symbol, size, offset);
    [hipDrvGraphMemcpyNodeSetParams](node: u64, copy: In<DriverCopy3d>) InNode(node) => spans(copy);

    [hipGraphExecNodeSetParams](graph: u64, node: u64, parameters: In<GraphNode>) InRunnable(graph, node) => spans(parameters);
    [hipGraphExecMemcpyNodeSetParams](graph: u64, node: u64, copy: In<Copy3d>) InRunnable(graph, node) => spans(copy);
    [hipGraphExecMemsetNodeSetParams](graph: u64, node: u64, fill: In<hipMemsetParams>) InRunnable(graph, node) => spans(fill);
    [hipGraphExecMemcpyNodeSetParams1D](graph: u64, node: u64, to: u64, from: u64, size: u64, kind: u32)
        InRunnable(graph, node) => linear(to, from, size);
    [hipGraphExecMemcpyNodeSetParamsToSymbol]
        (graph: u64, node: u64, symbol: u64, from: u64, size: u64, offset: u64, kind: u32)
        InRunnable(graph, node) => to_symbol(symbol, from, size, offset);
    [hipGraphExecMemcpyNodeSetParamsFromSymbol]
        (graph: u64, node: u64, to: u64, symbol: u64, size: u64, offset: u64, kind: u32)
        InRunnable(graph, node) => from_symbol(to, symbol, size, offset);
    [hipDrvGraphExecMemcpyNodeSetParams](graph: u64, node: u64, copy: In<DriverCopy3d>, context: u64)
        InRunnable(graph, node) => spans(copy);
    [hipDrvGraphExecMemsetNodeSetParams](graph: u64, node: u64, fill: In<DriverFill>, context: u64)
        InRunnable(graph, node) => driver_fill(fill);

    [hipStreamWriteValue32](stream: Stream, to: u64, value: u32, flags: u32) On(stream) => [Span::write(to, 4)];
    [hipStreamWriteValue64](stream: Stream, to: u64, value: u64, flags: u32) On(stream) => [Span::write(to, 8)];
    [hipStreamWaitValue32](stream: Stream, from: u64, value: u32, flags: u32, mask: u32) On(stream) => [Span::read(from, 4)];
    [hipStreamWaitValue64](stream: Stream, from: u64, value: u64, flags: u32, mask: u64) On(stream) => [Span::read(from, 8)];

    // HIP 7.1 added the rest. The fills' widths are taken for bytes, which is the least that they can mean.
    [hipMemsetD2D8, hipMemsetD2D16, hipMemsetD2D32](to: u64, pitch: u64, value: u32, width: u64, height: u64)
        Now => [Span::write(to, width).repeated(height, pitch)];
    [hipMemsetD2D8Async, hipMemsetD2D16Async, hipMemsetD2D32Async]
        (to: u64, pitch: u64, value: u32, width: u64, height: u64, stream: Stream)
        On(stream) => [Span::write(to, width).repeated(height, pitch)];
    [hipMemcpy3DPeer](copy: In<PeerCopy3d>) Now => spans(copy);
    [hipMemcpy3DPeerAsync](copy: In<PeerCopy3d>, stream: Stream) On(stream) => spans(copy);
}

interpose! {
    from LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "reads the program's arrays")]
    fn [hipMemcpyBatchAsync](
        to: In<u64>, from: In<u64>, sizes: In<u64>, count: usize,
        attributes: u64, indices: u64, attribute_count: u64, failed: u64, stream: Stream
    ) |call| {
        // SAFETY: each array has this many.
        let [to, from, sizes] = [to, from, sizes].map(|array| unsafe { array.read_all(count) });
        let copies = to.into_iter().zip(from).zip(sizes);
        let spans = copies.flat_map(|((to, from), size)| linear(to, from, size));
        checked(CALLED, &Vec::from_iter(spans), On(stream), call)
    };

    #[allow(unsafe_code, reason = "reads the program's array")]
    fn [hipMemcpy3DBatchAsync](count: usize, copies: In<BatchedCopy3d>, failed: u64, flags: u64, stream: Stream) |call| {
        // SAFETY: the array has this many.
        let copies = unsafe { copies.read_all(count) };
        checked(CALLED, &Vec::from_iter(copies.iter().flat_map(Parameters::spans)), On(stream), call)
    };
}
