//! All that differs between GPUs: thread numbers, address apertures and how to wait.

/// The kind of memory that a flat address lies in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aperture {
    Global,
    Stack,
    /// LDS, or a constant bank.
    Other,
}

pub(crate) use chosen::{aperture, block, launch, pause, thread, uniform};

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
#[allow(unsafe_code, reason = "declares intrinsics")]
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

    pub(crate) fn aperture(_: u64) -> Aperture {
        Aperture::Global
    }

    pub(crate) fn uniform(value: u64) -> u64 {
        value
    }

    pub(crate) fn pause() {
        core::hint::spin_loop();
    }
}
