//! The structures of HIP 6 and 7 that `hip-sys` cannot give, and the spans that a copy's structure names.
//!
//! `hip-sys` describes HIP 5.4. Since then the kinds of memory and of graph nodes have been numbered
//! anew, `HIP_MEMCPY3D` has got wider fields, and a pool's properties a size. Other structures are
//! missing there, or hold a Rust enum, which a program's bytes need not be a value of.

use hip_sys::hiprt::hipGraphNodeType::{hipGraphNodeTypeMemcpy, hipGraphNodeTypeMemset};
use hip_sys::hiprt::{hipExtent, hipMemsetParams, hipPitchedPtr, hipPos};

use crate::copies::Span;

const MEMORY_HOST: u32 = 1;
const MEMORY_ARRAY: u32 = 10;
const OPERAND_POINTER: u32 = 1;
const COPY_NODE: u32 = hipGraphNodeTypeMemcpy as u32;
const FILL_NODE: u32 = hipGraphNodeTypeMemset as u32;
pub(super) const KERNEL_NODE: u32 = 0;
pub(super) const HOST_NODE: u32 = 3;
pub(super) const CHILD_NODE: u32 = 4;
pub(super) const WAIT_NODE: u32 = 6;
pub(super) const RECORD_NODE: u32 = 7;
pub(super) const SEMAPHORE_SIGNAL_NODE: u32 = 8;
pub(super) const BATCH_NODE: u32 = 14;
/// To and from symbols too.
pub(super) const COPYING_NODES: [u32; 4] = [COPY_NODE, FILL_NODE, 12, 13];
pub(super) const ALLOCATION_NODE: u32 = 10;
pub(super) const FREE_NODE: u32 = 11;
const NO_SPANS: [Span; 2] = [Span::NONE; 2];

/// [`Span::read`] or [`Span::write`].
type Touch = fn(u64, u64) -> Span;

/// The span of a box in pitched memory. Widths are in bytes, or in elements where an array takes
/// part: a span is then too short, which can only miss an error.
pub(super) fn box_span(touch: Touch, memory: hipPitchedPtr, at: hipPos, extent: hipExtent) -> Span {
    let row = memory.pitch as u64;
    let slice = row.saturating_mul(memory.ysize as u64);
    touch(memory.ptr as u64, extent.width as u64)
        .repeated(extent.height as u64, row)
        .repeated(extent.depth as u64, slice)
        .skip(at.x as u64, 1)
        .skip(at.y as u64, row)
        .skip(at.z as u64, slice)
}

/// HIP takes a pitch or a height of zero to mean that of the copy.
fn pitched(address: u64, pitch: usize, height: usize, extent: hipExtent) -> hipPitchedPtr {
    hipPitchedPtr {
        ptr: address as *mut _,
        pitch: pitch.max(extent.width),
        xsize: extent.width,
        ysize: height.max(extent.height),
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Side {
    array: u64,
    position: hipPos,
    memory: hipPitchedPtr,
}

/// `hipMemcpy3DParms`, up to its kind.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Copy3d {
    from: Side,
    to: Side,
    extent: hipExtent,
}

/// `hipMemcpy3DPeerParms` of HIP 7.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct PeerCopy3d {
    from: Side,
    from_device: i32,
    to: Side,
    to_device: i32,
    extent: hipExtent,
}

/// Where one side of a driver-style copy lies.
#[repr(C)]
#[derive(Clone, Copy)]
struct Place {
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
    pitch: usize,
}

/// `hip_Memcpy2D`
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct DriverCopy2d {
    from_position: [usize; 2],
    from: Place,
    to_position: [usize; 2],
    to: Place,
    width: usize,
    height: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct DriverSide {
    position: hipPos,
    level_of_detail: u64,
    place: Place,
    height: usize,
}

/// `HIP_MEMCPY3D`
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct DriverCopy3d {
    from: DriverSide,
    to: DriverSide,
    extent: hipExtent,
}

/// `HIP_MEMSET_NODE_PARAMS`, which HIP 7 has replaced by `hipMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct DriverFill {
    to: u64,
    pitch: usize,
    value: u32,
    element_size: u32,
    width: usize,
    height: usize,
}

/// `hipMemcpy3DOperand`, as it is for a pointer.
#[repr(C)]
#[derive(Clone, Copy)]
struct Operand {
    kind: u32,
    address: u64,
    row: usize,
    height: usize,
    hint: u64,
}

/// `hipMemcpy3DBatchOp` of HIP 7.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct BatchedCopy3d {
    from: Operand,
    to: Operand,
    extent: hipExtent,
    order_and_flags: u64,
}

/// A structure that says what a call reads and writes.
pub(super) trait Parameters {
    fn spans(&self) -> [Span; 2];
}

/// `None` is a null pointer, which HIP will refuse.
pub(super) fn spans_of(parameters: Option<impl Parameters>) -> [Span; 2] {
    parameters.map_or(NO_SPANS, |parameters| parameters.spans())
}

impl Side {
    fn span(&self, touch: Touch, extent: hipExtent) -> Span {
        match self.array {
            0 => box_span(touch, self.memory, self.position, extent),
            _ => Span::NONE,
        }
    }
}

/// From one side to the other.
fn copy(from: &Side, to: &Side, extent: hipExtent) -> [Span; 2] {
    [from.span(Span::read, extent), to.span(Span::write, extent)]
}

impl Parameters for Copy3d {
    fn spans(&self) -> [Span; 2] {
        copy(&self.from, &self.to, self.extent)
    }
}

impl Parameters for PeerCopy3d {
    fn spans(&self) -> [Span; 2] {
        copy(&self.from, &self.to, self.extent)
    }
}

impl Place {
    fn span(&self, touch: Touch, height: usize, at: hipPos, extent: hipExtent) -> Span {
        let address = match self.kind {
            MEMORY_ARRAY => return Span::NONE,
            MEMORY_HOST => self.host,
            _ => self.device,
        };
        box_span(
            touch,
            pitched(address, self.pitch, height, extent),
            at,
            extent,
        )
    }
}

impl Parameters for DriverCopy2d {
    fn spans(&self) -> [Span; 2] {
        let extent = hipExtent {
            width: self.width,
            height: self.height,
            depth: 1,
        };
        let span = |place: &Place, touch, [x, y]: [usize; 2]| {
            place.span(touch, 0, hipPos { x, y, z: 0 }, extent)
        };
        [
            span(&self.from, Span::read, self.from_position),
            span(&self.to, Span::write, self.to_position),
        ]
    }
}

impl Parameters for DriverCopy3d {
    fn spans(&self) -> [Span; 2] {
        let span = |side: &DriverSide, touch| {
            side.place
                .span(touch, side.height, side.position, self.extent)
        };
        [span(&self.from, Span::read), span(&self.to, Span::write)]
    }
}

fn fill(to: u64, element_size: u32, [width, height, pitch]: [usize; 3]) -> [Span; 2] {
    let row = Span::write(to, element_size.into()).repeated(width as u64, element_size.into());
    [Span::NONE, row.repeated(height as u64, pitch as u64)]
}

impl Parameters for hipMemsetParams {
    fn spans(&self) -> [Span; 2] {
        fill(
            self.dst as u64,
            self.elementSize,
            [self.width, self.height, self.pitch],
        )
    }
}

impl Parameters for DriverFill {
    fn spans(&self) -> [Span; 2] {
        fill(
            self.to,
            self.element_size,
            [self.width, self.height, self.pitch],
        )
    }
}

impl Parameters for BatchedCopy3d {
    fn spans(&self) -> [Span; 2] {
        let span = |side: &Operand, touch| match side.kind {
            OPERAND_POINTER => {
                let memory = pitched(side.address, side.row, side.height, self.extent);
                box_span(touch, memory, hipPos::default(), self.extent)
            }
            _ => Span::NONE,
        };
        [span(&self.from, Span::read), span(&self.to, Span::write)]
    }
}

/// `hipMemPoolProps`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct PoolProperties {
    types: [u32; 3],
    pub(super) device: i32,
    security: u64,
    /// Zero for no limit.
    pub(super) max_size: u64,
    reserved: [u64; 7],
}

/// `hipMemAllocNodeParams`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct AllocationNode {
    pub(super) pool: PoolProperties,
    access: [u64; 2],
    pub(super) size: u64,
    pub(super) address: u64,
}

/// `hipKernelNodeParams`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct KernelNode {
    block: [u32; 3],
    /// The address of a list that gives the arguments as one buffer.
    pub(super) extra: u64,
    /// A stub, or a `hipFunction_t`.
    pub(super) function: u64,
    pub(super) grid: [u32; 3],
    /// The address of a pointer to each.
    pub(super) arguments: u64,
    shared_bytes: u32,
}

/// `hipGraphNodeParams`
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct GraphNode {
    kind: u32,
    reserved: [u32; 3],
    /// The largest structure that a node can have.
    body: [u64; 29],
}

/// `hipMemcpyNodeParams`
#[repr(C)]
#[derive(Clone, Copy)]
struct CopyNode {
    flags_and_reserved: [u32; 4],
    copy: Copy3d,
}

#[allow(unsafe_code, reason = "reads a C union")]
impl GraphNode {
    /// # Safety
    /// Any bytes are a `T`.
    unsafe fn body<T: Copy>(&self, kind: u32) -> Option<T> {
        const { assert!(size_of::<T>() <= size_of::<[u64; 29]>()) };
        // SAFETY: it fits. The rest is passed on from the caller.
        (self.kind == kind).then(|| unsafe { self.body.as_ptr().cast::<T>().read_unaligned() })
    }

    pub(super) fn allocation(&self) -> Option<AllocationNode> {
        // SAFETY: it holds only integers.
        unsafe { self.body(ALLOCATION_NODE) }
    }

    fn copy_and_fill(&self) -> (Option<CopyNode>, Option<hipMemsetParams>) {
        // SAFETY: they hold only integers and raw pointers.
        unsafe { (self.body(COPY_NODE), self.body(FILL_NODE)) }
    }
}

impl Parameters for GraphNode {
    fn spans(&self) -> [Span; 2] {
        match self.copy_and_fill() {
            (Some(node), _) => node.copy.spans(),
            (_, fill) => spans_of(fill),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No program can test these under HIP 6.
    #[test]
    fn a_batched_box_follows_the_rows_and_layers_of_its_pointer() {
        let operand = |kind, row, height| Operand {
            kind,
            address: 64,
            row,
            height,
            hint: 0,
        };
        let extent = hipExtent {
            width: 10,
            height: 2,
            depth: 3,
        };
        let spans = |from, to| {
            BatchedCopy3d {
                from,
                to,
                extent,
                order_and_flags: 0,
            }
            .spans()
        };
        assert_eq!(
            spans(
                operand(OPERAND_POINTER, 0, 0),
                operand(OPERAND_POINTER, 16, 4)
            ),
            [
                Span::read(64, 60),
                Span::write(64, 10).repeated(2, 16).repeated(3, 64)
            ]
        );
        let array = || operand(2, 0, 0);
        assert_eq!(spans(array(), array()), NO_SPANS);
    }

    #[test]
    fn the_structures_have_the_sizes_that_the_headers_give_them() {
        assert_eq!(size_of::<BatchedCopy3d>(), 112);
        assert_eq!(size_of::<PoolProperties>(), 88);
        assert_eq!(size_of::<AllocationNode>(), 120);
        assert_eq!(size_of::<DriverCopy3d>(), 184);
    }
}
