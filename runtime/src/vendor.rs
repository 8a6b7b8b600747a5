//! What the shared code needs of HIP or CUDA.

use crate::objects::Block;

/// Whether the runtime also stands in front of the level below the vendor's, as it does of HSA. Only
/// then does it see every code object go, and may the emulator be there.
pub(crate) const HAS_LOWER_LEVEL: bool = cfg!(not(feature = "cuda"));

/// An error code of the vendor's runtime. HIP and CUDA agree on these three.
pub(crate) type Status = i32;
pub(crate) const SUCCESS: Status = 0;
pub(crate) const INVALID_VALUE: Status = 1;
pub(crate) const OUT_OF_MEMORY: Status = 2;

/// `result` is asked only after a success.
pub(crate) fn outcome<T>(status: Status, result: impl FnOnce() -> T) -> Result<T, Status> {
    (status == SUCCESS).then(result).ok_or(status)
}

/// Gives `status` back, after `work` if it is a success.
pub(crate) fn on_success(status: Status, work: impl FnOnce()) -> Status {
    if status == SUCCESS {
        work();
    }
    status
}

/// The vendor's handle. Zero is the default stream.
pub(crate) type Stream = u64;

/// None of these may be called with a lock held.
pub(crate) trait Vendor {
    fn current_device() -> i32;

    fn set_device(device: i32);

    /// Waits for all work on the current device, as freeing its memory does.
    fn wait_before_free() -> Status;

    /// The same for any device.
    fn synchronize(device: i32) -> Status {
        let current = Self::current_device();
        if device == current {
            return Self::wait_before_free();
        }
        Self::set_device(device);
        let status = Self::wait_before_free();
        Self::set_device(current);
        status
    }

    /// Really frees a block. It waits for the device first, unless it has a stream.
    fn release(base: u64, block: &Block, stream: Option<Stream>) -> Status;

    /// Takes back the error that the thread's last call left for the program to see.
    fn clear_error();

    /// Whether work for the stream goes into a graph, or is refused, instead of being queued.
    fn is_capturing(stream: Stream) -> bool;

    /// Does `work` after all that is now queued on the stream, and before all that follows there.
    fn in_stream_order(stream: Stream, work: Box<dyn FnOnce() + Send>) -> Status;
}
