//! All that differs between GPUs: thread numbers, address apertures and how to wait.

/// The kind of memory that a flat address lies in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aperture {
    Global,
    Stack,
    /// LDS, or a constant bank.
    Other,
}

#[allow(
    unused_imports,
    reason = "the entry points that use some exist only on a GPU"
)]
pub(crate) use chosen::{
    aperture, block, flat_from_lds, grid_threads, is_first_lane, launch, launch_number, pause,
    thread, uniform,
};

/// Declares LLVM intrinsics that are safe to call with any arguments.
#[cfg(any(target_arch = "amdgpu", target_arch = "nvptx64"))]
macro_rules! intrinsics {
    ($($name:literal fn $function:ident($($argument:ty)?) $(-> $result:ty)?;)*) => {
        unsafe extern "unadjusted" {
            $(#[link_name = $name] safe fn $function($(_: $argument)?) $(-> $result)?;)*
        }
    };
}

#[cfg(target_arch = "amdgpu")]
#[allow(
    unsafe_code,
    reason = "declares intrinsics, and reads the dispatch packet"
)]
mod chosen {
    use super::Aperture;

    intrinsics! {
        "llvm.amdgcn.workitem.id.x" fn thread_x() -> u32;
        "llvm.amdgcn.workitem.id.y" fn thread_y() -> u32;
        "llvm.amdgcn.workitem.id.z" fn thread_z() -> u32;
        "llvm.amdgcn.workgroup.id.x" fn block_x() -> u32;
        "llvm.amdgcn.workgroup.id.y" fn block_y() -> u32;
        "llvm.amdgcn.workgroup.id.z" fn block_z() -> u32;
        "llvm.amdgcn.is.shared" fn is_shared(*const u8) -> bool;
        "llvm.amdgcn.is.private" fn is_private(*const u8) -> bool;
        "llvm.amdgcn.readfirstlane.i64" fn first_lane(u64) -> u64;
        "llvm.amdgcn.s.sleep" fn sleep(u32);
    }

    unsafe extern "C" {
        safe fn __hipsan_dispatch_address() -> u64;
        safe fn __hipsan_flat_from_lds(address: u32) -> u64;
    }

    pub(crate) fn flat_from_lds(address: u32) -> u64 {
        __hipsan_flat_from_lds(address)
    }

    pub(crate) fn thread() -> [u32; 3] {
        [thread_x(), thread_y(), thread_z()]
    }

    pub(crate) fn block() -> [u32; 3] {
        [block_x(), block_y(), block_z()]
    }

    pub(crate) fn launch() -> u64 {
        __hipsan_dispatch_address()
    }

    /// Tells this launch from the others of its time.
    pub(crate) fn launch_number() -> u64 {
        launch()
    }

    pub(crate) fn grid_threads() -> u64 {
        const PACKET_GRID_SIZE: u64 = 12;
        let size = |axis: u64| {
            // SAFETY: a dispatch packet stays while its kernel runs.
            unsafe { ((launch() + PACKET_GRID_SIZE + 4 * axis) as *const u32).read() }
        };
        let (x, y, z) = (size(0), size(1), size(2));
        (u64::from(x) * u64::from(y)).wrapping_mul(z.into())
    }

    /// Of those that are running this together.
    pub(crate) fn is_first_lane() -> bool {
        let own = u64::from(thread_x() | thread_y() << 10 | thread_z() << 20);
        first_lane(own) == own
    }

    pub(crate) fn aperture(address: u64) -> Aperture {
        if is_private(address as *const u8) {
            Aperture::Stack
        } else if is_shared(address as *const u8) {
            Aperture::Other
        } else {
            Aperture::Global
        }
    }

    /// For a value that is the same in every lane: it then takes no vector registers, of which the
    /// kernel must reserve as many as its hungriest callee uses.
    pub(crate) fn uniform(value: u64) -> u64 {
        first_lane(value)
    }

    pub(crate) fn pause() {
        sleep(2);
    }
}

#[cfg(target_arch = "nvptx64")]
#[allow(unsafe_code, reason = "declares intrinsics")]
mod chosen {
    use super::Aperture;

    intrinsics! {
        "llvm.nvvm.read.ptx.sreg.tid.x" fn thread_x() -> u32;
        "llvm.nvvm.read.ptx.sreg.tid.y" fn thread_y() -> u32;
        "llvm.nvvm.read.ptx.sreg.tid.z" fn thread_z() -> u32;
        "llvm.nvvm.read.ptx.sreg.ctaid.x" fn block_x() -> u32;
        "llvm.nvvm.read.ptx.sreg.ctaid.y" fn block_y() -> u32;
        "llvm.nvvm.read.ptx.sreg.ctaid.z" fn block_z() -> u32;
        "llvm.nvvm.read.ptx.sreg.ntid.x" fn threads_x() -> u32;
        "llvm.nvvm.read.ptx.sreg.ntid.y" fn threads_y() -> u32;
        "llvm.nvvm.read.ptx.sreg.ntid.z" fn threads_z() -> u32;
        "llvm.nvvm.read.ptx.sreg.nctaid.x" fn blocks_x() -> u32;
        "llvm.nvvm.read.ptx.sreg.nctaid.y" fn blocks_y() -> u32;
        "llvm.nvvm.read.ptx.sreg.nctaid.z" fn blocks_z() -> u32;
        "llvm.nvvm.read.ptx.sreg.gridid" fn grid_number() -> u32;
        "llvm.nvvm.read.ptx.sreg.lanemask.lt" fn lower_lanes() -> u32;
        "llvm.nvvm.activemask" fn active_lanes() -> u32;
        "llvm.nvvm.isspacep.local" fn is_local(*const u8) -> bool;
        "llvm.nvvm.isspacep.shared" fn is_shared(*const u8) -> bool;
        "llvm.nvvm.isspacep.const" fn is_constant(*const u8) -> bool;
        "llvm.nvvm.nanosleep" fn sleep(u32);
    }

    pub(crate) fn thread() -> [u32; 3] {
        [thread_x(), thread_y(), thread_z()]
    }

    pub(crate) fn block() -> [u32; 3] {
        [block_x(), block_y(), block_z()]
    }

    pub(crate) fn launch() -> u64 {
        let grid = [blocks_x(), blocks_y(), blocks_z()];
        hipsan_abi::finding::shape_token(grid, [threads_x(), threads_y(), threads_z()])
    }

    pub(crate) fn launch_number() -> u64 {
        grid_number().into()
    }

    pub(crate) fn grid_threads() -> u64 {
        let blocks = u64::from(blocks_x()) * u64::from(blocks_y() * blocks_z());
        blocks.wrapping_mul((threads_x() * threads_y() * threads_z()).into())
    }

    pub(crate) fn is_first_lane() -> bool {
        active_lanes() & lower_lanes() == 0
    }

    pub(crate) fn aperture(address: u64) -> Aperture {
        let pointer = address as *const u8;
        if is_local(pointer) {
            Aperture::Stack
        } else if is_shared(pointer) || is_constant(pointer) {
            Aperture::Other
        } else {
            Aperture::Global
        }
    }

    /// The compiler passes whole flat addresses here.
    pub(crate) fn flat_from_lds(address: u32) -> u64 {
        address.into()
    }

    pub(crate) fn uniform(value: u64) -> u64 {
        value
    }

    pub(crate) fn pause() {
        sleep(100);
    }
}

/// The host, for tests: one thread of one launch, with only global memory.
#[cfg(not(any(target_arch = "amdgpu", target_arch = "nvptx64")))]
mod chosen {
    use super::Aperture;

    pub(crate) fn thread() -> [u32; 3] {
        [0; 3]
    }

    pub(crate) fn block() -> [u32; 3] {
        [0; 3]
    }

    pub(crate) fn launch() -> u64 {
        0
    }

    pub(crate) fn launch_number() -> u64 {
        0
    }

    pub(crate) fn grid_threads() -> u64 {
        1
    }

    pub(crate) fn is_first_lane() -> bool {
        true
    }

    pub(crate) fn aperture(_: u64) -> Aperture {
        Aperture::Global
    }

    /// The compiler passes whole flat addresses here.
    pub(crate) fn flat_from_lds(address: u32) -> u64 {
        address.into()
    }

    pub(crate) fn uniform(value: u64) -> u64 {
        value
    }

    pub(crate) fn pause() {
        core::hint::spin_loop();
    }
}
