//! HIP's structures, as `driver_types.h` and `hip_runtime_api.h` declare them in 6.x and 7.x.

use crate::copies::Span;

const MEMORY_HOST: u32 = 1;
const MEMORY_ARRAY: u32 = 10;

/// [`Span::read`] or [`Span::write`].
type Touch = fn(u64, u64) -> Span;

/// `hipPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Pitched {
    pub(super) address: u64,
    pub(super) pitch: u64,
    width: u64,
    pub(super) height: u64,
}

/// `hipExtent` and `hipPos`. `x` is in bytes, or in elements where an array takes part: a span is
/// then too short, which can only miss an error.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Triple {
    pub(super) x: u64,
    pub(super) y: u64,
    pub(super) z: u64,
}

impl Pitched {
    pub(super) fn span(self, touch: Touch, position: Triple, extent: Triple) -> Span {
        let slice = self.pitch.saturating_mul(self.height);
        touch(self.address, extent.x)
            .repeated(extent.y, self.pitch)
            .repeated(extent.z, slice)
            .skip(position.x, 1)
            .skip(position.y, self.pitch)
            .skip(position.z, slice)
    }
}

#[repr(C)]
struct Side {
    array: u64,
    position: Triple,
    memory: Pitched,
}

/// `hipMemcpy3DParms`, up to its kind.
#[repr(C)]
pub(super) struct Copy3d {
    from: Side,
    to: Side,
    extent: Triple,
}

/// `hipMemcpy3DPeerParms` of HIP 7.
#[repr(C)]
pub(super) struct PeerCopy3d {
    from: Side,
    from_device: i32,
    to: Side,
    to_device: i32,
    extent: Triple,
}

/// Where one side of a driver-style copy lies.
#[repr(C)]
struct Place {
    kind: u32,
    host: u64,
    device: u64,
    array: u64,
    pitch: u64,
}

/// `hip_Memcpy2D`
#[repr(C)]
pub(super) struct DriverCopy2d {
    from_position: [u64; 2],
    from: Place,
    to_position: [u64; 2],
    to: Place,
    width: u64,
    height: u64,
}

#[repr(C)]
struct DriverSide {
    position: Triple,
    level_of_detail: u64,
    place: Place,
    height: u64,
}

/// `HIP_MEMCPY3D`
#[repr(C)]
pub(super) struct DriverCopy3d {
    from: DriverSide,
    to: DriverSide,
    extent: Triple,
}

/// `hipMemsetParams`
#[repr(C)]
pub(super) struct Fill {
    to: u64,
    element_size: u32,
    height: u64,
    pitch: u64,
    value: u32,
    width: u64,
}

/// A structure that says what a call reads and writes.
pub(super) trait Parameters {
    fn spans(&self) -> [Span; 2];
}

/// # Safety
/// The pointer is null, which HIP will refuse, or valid.
pub(super) unsafe fn spans(parameters: *const impl Parameters) -> [Span; 2] {
    // SAFETY: passed on from the caller.
    unsafe { parameters.as_ref() }.map_or([Span::read(0, 0); 2], Parameters::spans)
}

impl Side {
    fn span(&self, touch: Touch, extent: Triple) -> Span {
        let address = if self.array == 0 {
            self.memory.address
        } else {
            0
        };
        let memory = Pitched {
            address,
            ..self.memory
        };
        memory.span(touch, self.position, extent)
    }
}

impl Parameters for Copy3d {
    fn spans(&self) -> [Span; 2] {
        [
            self.from.span(Span::read, self.extent),
            self.to.span(Span::write, self.extent),
        ]
    }
}

impl Parameters for PeerCopy3d {
    fn spans(&self) -> [Span; 2] {
        [
            self.from.span(Span::read, self.extent),
            self.to.span(Span::write, self.extent),
        ]
    }
}

impl Place {
    fn span(&self, touch: Touch, height: u64, position: Triple, extent: Triple) -> Span {
        let address = match self.kind {
            MEMORY_ARRAY => 0,
            MEMORY_HOST => self.host,
            _ => self.device,
        };
        // HIP takes a pitch or a height of zero to mean that of the copy.
        let memory = Pitched {
            address,
            pitch: self.pitch.max(extent.x),
            width: extent.x,
            height: height.max(extent.y),
        };
        memory.span(touch, position, extent)
    }
}

impl Parameters for DriverCopy2d {
    fn spans(&self) -> [Span; 2] {
        let triple = |[x, y]: [u64; 2], z| Triple { x, y, z };
        let extent = triple([self.width, self.height], 1);
        let span =
            |place: &Place, touch, position| place.span(touch, 0, triple(position, 0), extent);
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

impl Parameters for Fill {
    fn spans(&self) -> [Span; 2] {
        let row = Span::write(self.to, self.element_size.into());
        let row = row.repeated(self.width, self.element_size.into());
        [Span::read(0, 0), row.repeated(self.height, self.pitch)]
    }
}

/// `hipMemAllocNodeParams`
#[repr(C)]
pub(super) struct AllocationNode {
    pool_types: [u32; 3],
    pub(super) device: i32,
    pool_rest: [u64; 9],
    access: [u64; 2],
    pub(super) size: u64,
    pub(super) address: u64,
}

/// `hipGraphNodeParams`, as it is if its kind is [`GraphNode::ALLOCATION`].
#[repr(C)]
pub(super) struct GraphNode {
    pub(super) kind: u32,
    reserved: [u32; 3],
    pub(super) allocation: AllocationNode,
}

impl GraphNode {
    pub(super) const ALLOCATION: u32 = 10;
}
