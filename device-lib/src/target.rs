//! All that differs between GPUs: thread numbers, address apertures and how to wait.

use core::sync::atomic::AtomicU64;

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
    StackAddress, agreed, aperture, block, flat_from_lds, from_stack, grid_threads, in_all_lanes,
    in_constant_memory, is_first_lane, launch, launch_number, pause, settle, settle_uniform,
    settle_word, then_barrier, thread, to_stack, uniform, without_hoisting,
};

#[cfg(target_arch = "amdgpu")]
pub(crate) use chosen::argument;

/// Hides that all lanes reach one word. The back end would combine their atomics, with more registers.
#[allow(unsafe_code, reason = "adds zero to a reference")]
#[inline(always)]
pub(crate) fn unshared(word: &AtomicU64) -> &AtomicU64 {
    // SAFETY: `settle` gives back the zero.
    unsafe { &*core::ptr::from_ref(word).byte_add(settle(0) as usize) }
}

/// Declares LLVM intrinsics that are safe to call with any arguments.
#[cfg(any(target_arch = "amdgpu", target_arch = "nvptx64"))]
macro_rules! intrinsics {
    ($($name:literal fn $function:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        unsafe extern "unadjusted" {
            $(#[link_name = $name] safe fn $function($(_: $argument),*) $(-> $result)?;)*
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
        "llvm.amdgcn.workgroup.id.x" fn block_x() -> u32;
        "llvm.amdgcn.workgroup.id.y" fn block_y() -> u32;
        "llvm.amdgcn.workgroup.id.z" fn block_z() -> u32;
        "llvm.amdgcn.is.shared" fn is_shared(*const u8) -> bool;
        "llvm.amdgcn.is.private" fn is_private(*const u8) -> bool;
        "llvm.amdgcn.readfirstlane.i64" fn first_lane(u64) -> u64;
        "llvm.amdgcn.sched.barrier" fn schedule_barrier(u32);
        "llvm.amdgcn.ballot.i64" fn ballot(bool) -> u64;
        "llvm.amdgcn.s.sleep" fn sleep(u32);
    }

    // The compiler supplies these, in `passes/amdgcn/library.rs`.
    unsafe extern "C" {
        safe fn __hipsan_dispatch_address() -> u64;
        safe fn __hipsan_thread() -> u32;
        safe fn __hipsan_flat_from_lds(address: u32) -> u64;
        safe fn __hipsan_in_constant_memory(address: u64) -> *const u8;
        safe fn __hipsan_settle_word(value: u64) -> u64;
        safe fn __hipsan_settle_uniform(value: u64) -> u64;
        safe fn __hipsan_flat_from_stack(address: u32) -> *const u8;
        safe fn __hipsan_settle(value: u32) -> u32;
    }

    pub(crate) fn flat_from_lds(address: u32) -> u64 {
        __hipsan_flat_from_lds(address)
    }

    /// A flat address on the stack, or null, in one register.
    pub(crate) type StackAddress = u32;

    /// Null becomes all ones, since zero is an address.
    pub(crate) fn to_stack(flat: u64) -> StackAddress {
        if flat == 0 {
            StackAddress::MAX
        } else {
            flat as u32
        }
    }

    pub(crate) fn from_stack<T>(address: StackAddress) -> *const T {
        __hipsan_flat_from_stack(address).cast()
    }

    /// Lets loads through the pointer be scalar ones, if it is the same in every lane.
    pub(crate) fn in_constant_memory<T>(pointer: *const T) -> *const T {
        __hipsan_in_constant_memory(pointer as u64).cast()
    }

    /// Has `value` computed here, and nothing computed from it any earlier. The compiler would
    /// otherwise keep its inputs or its results in registers for longer.
    pub(crate) fn settle(value: u32) -> u32 {
        then_barrier(__hipsan_settle(value))
    }

    pub(crate) fn settle_word(value: u64) -> u64 {
        then_barrier(__hipsan_settle_word(value))
    }

    /// For a value that is the same in every lane, which it puts in scalar registers.
    pub(crate) fn settle_uniform(value: u64) -> u64 {
        then_barrier(__hipsan_settle_uniform(first_lane(value)))
    }

    /// Keeps the scheduler from overlapping what comes before with what comes after.
    pub(crate) fn then_barrier<T>(value: T) -> T {
        schedule_barrier(0);
        value
    }

    /// `work(value)`, behind tests that always hold. Out of code that it takes for cold, the back end
    /// hoists nothing, which would then take registers all through the loop around it.
    #[inline(always)]
    pub(crate) fn without_hoisting<T>(value: T, work: impl FnOnce(T) -> T) -> T {
        if settle_uniform(1) != 0 {
            core::hint::cold_path();
            if settle_uniform(1) != 0 {
                core::hint::cold_path();
                return work(value);
            }
        }
        value
    }

    /// Whether it holds in all lanes that are running this together.
    pub(crate) fn in_all_lanes(condition: bool) -> bool {
        ballot(!condition) == 0
    }

    /// `value`, if the lanes that are running this agree on it.
    pub(crate) fn agreed(value: u64) -> Option<u64> {
        let first = first_lane(value);
        in_all_lanes(value == first).then_some(first)
    }

    pub(crate) fn thread() -> [u32; 3] {
        let packed = settle(__hipsan_thread());
        [packed & 1023, packed >> 10 & 1023, packed >> 20 & 1023]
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
        const PACKET_GRID_SIZE: usize = 12;
        // LLVM 22 would merge the three loads into an instruction that only gfx12 has.
        let packet = || in_constant_memory(settle_uniform(launch()) as *const u32);
        // SAFETY: a dispatch packet stays while its kernel runs.
        let size = |axis: usize| unsafe { packet().byte_add(PACKET_GRID_SIZE + 4 * axis).read() };
        let (x, y, z) = (size(0), size(1), size(2));
        (u64::from(x) * u64::from(y)).wrapping_mul(z.into())
    }

    /// # Safety
    /// The launch's arguments have eight bytes at `offset`, which is a multiple of four.
    pub(crate) unsafe fn argument(offset: u32) -> u64 {
        const PACKET_ARGUMENTS: u64 = 40;
        // SAFETY: a dispatch packet and its arguments stay while their kernel runs.
        let half =
            |address: u64| u64::from(unsafe { in_constant_memory(address as *const u32).read() });
        let read = |address| half(address + 4) << 32 | half(address);
        read(read(launch() + PACKET_ARGUMENTS) + u64::from(offset))
    }

    /// Of those that are running this together.
    pub(crate) fn is_first_lane() -> bool {
        let own = u64::from(settle(__hipsan_thread()));
        first_lane(own) as u32 == own as u32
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
    pub(crate) use super::without_waves::*;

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

    pub(crate) fn pause() {
        sleep(100);
    }
}

/// The host, for tests: one thread of one launch, with only global memory.
#[cfg(not(any(target_arch = "amdgpu", target_arch = "nvptx64")))]
mod chosen {
    use super::Aperture;
    pub(crate) use super::without_waves::*;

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

    pub(crate) fn pause() {
        core::hint::spin_loop();
    }
}

/// Where there are no scalar registers to make use of, and the compiler takes no hints.
#[cfg(not(target_arch = "amdgpu"))]
mod without_waves {
    pub(crate) use core::convert::{
        identity as in_constant_memory, identity as settle, identity as settle_uniform,
        identity as then_barrier, identity as settle_word, identity as uniform,
    };

    pub(crate) type StackAddress = u64;

    pub(crate) fn to_stack(flat: u64) -> StackAddress {
        if flat == 0 { StackAddress::MAX } else { flat }
    }

    pub(crate) fn from_stack<T>(address: StackAddress) -> *const T {
        address as *const T
    }

    /// The compiler passes whole flat addresses here.
    pub(crate) fn flat_from_lds(address: u32) -> u64 {
        address.into()
    }

    pub(crate) fn in_all_lanes(condition: bool) -> bool {
        condition
    }

    #[inline(always)]
    pub(crate) fn without_hoisting<T>(value: T, work: impl FnOnce(T) -> T) -> T {
        work(value)
    }

    pub(crate) fn agreed(_: u64) -> Option<u64> {
        None
    }
}
