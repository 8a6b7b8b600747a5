//! The driver's contexts, and their memory as [`DeviceMemory`].
//!
//! `cust`'s owning types would free what belongs to the program, so this uses its plain bindings.

use std::ffi::c_void;
use std::ptr::null_mut;

use anyhow::{Result, bail};
use cust::sys::{self, CUdevice_attribute, CUresult, CUstreamCaptureMode};

use crate::device::{Device, DeviceId};
use crate::memory::{DeviceMemory, Stopped, unless_stopped};
use crate::vendor::{SUCCESS, Status};

/// The errors that end a context. The runtime API and the driver number them alike.
pub(super) mod sticky {
    use super::Status;

    pub(crate) const ILLEGAL_ADDRESS: Status = 700;
    pub(crate) const TIMEOUT: Status = 702;
    pub(crate) const ASSERTION: Status = 710;
    pub(crate) const STACK_ERROR: Status = 714;
    pub(crate) const ILLEGAL_INSTRUCTION: Status = 715;
    pub(crate) const MISALIGNED_ADDRESS: Status = 716;
    pub(crate) const WRONG_ADDRESS_SPACE: Status = 717;
    pub(crate) const INVALID_PROGRAM_COUNTER: Status = 718;
    pub(crate) const LAUNCH_FAILURE: Status = 719;

    pub(crate) fn includes(status: Status) -> bool {
        matches!(
            status,
            ILLEGAL_ADDRESS | TIMEOUT | ASSERTION | STACK_ERROR..=LAUNCH_FAILURE
        )
    }
}

pub(super) fn check(result: CUresult, action: &str) -> Result<()> {
    match result as Status {
        SUCCESS => Ok(()),
        status if sticky::includes(status) => Err(Stopped.into()),
        status => bail!("the CUDA driver could not {action} (error {status})"),
    }
}

/// The value that `call` writes.
pub(super) fn query<T: Default>(action: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = T::default();
    check(call(&mut value), action).map(|()| value)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Context(pub(super) usize);

impl Context {
    /// The calling thread's.
    pub(super) fn current() -> Option<Self> {
        // SAFETY: the result has a place.
        let context = query("name its context", |out| unsafe {
            sys::cuCtxGetCurrent(out)
        });
        Self::from_handle(context.ok()?)
    }

    /// The one that `address` was allocated in.
    pub(super) fn owning(address: u64) -> Option<Self> {
        let which = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
        // SAFETY: the attribute is a context.
        let context = query::<sys::CUcontext>("place an address", |out| unsafe {
            sys::cuPointerGetAttribute(out.cast(), which, address)
        });
        Self::from_handle(context.ok()?)
    }

    fn from_handle(handle: sys::CUcontext) -> Option<Self> {
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    pub(super) fn id(self) -> DeviceId {
        DeviceId(self.0 as u64)
    }

    /// Runs `work` in this context on any thread, and leaves the thread as it was. Without the
    /// relaxed mode, allocating or waiting would spoil a graph that the program is capturing.
    pub(super) fn enter<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the driver checks the handle, and each result has a place.
        unsafe {
            check(sys::cuCtxPushCurrent_v2(self.0 as _), "enter a context")?;
            sys::cuThreadExchangeStreamCaptureMode(&mut mode);
            let result = work();
            sys::cuThreadExchangeStreamCaptureMode(&mut mode);
            sys::cuCtxPopCurrent_v2(&mut null_mut());
            result
        }
    }

    /// Waits for all of its work.
    pub(super) fn synchronize(self) -> Status {
        // SAFETY: the driver checks the handle, and the result has a place.
        unsafe {
            let entered = sys::cuCtxPushCurrent_v2(self.0 as _) as Status;
            if entered != SUCCESS {
                return entered;
            }
            let status = sys::cuCtxSynchronize() as Status;
            sys::cuCtxPopCurrent_v2(&mut null_mut());
            status
        }
    }

    /// Such as `sm_90`.
    pub(super) fn architecture(self) -> Result<String> {
        use CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
        };
        self.enter(|| {
            // SAFETY: each result has a place.
            let device = query("name its device", |out| unsafe { sys::cuCtxGetDevice(out) })?;
            let [major, minor] = [MAJOR, MINOR].map(|which| {
                // SAFETY: as above.
                query("describe its device", |out| unsafe {
                    sys::cuDeviceGetAttribute(out, which, device)
                })
            });
            Ok(format!("sm_{}{}", major?, minor?))
        })
    }

    pub(super) fn open(self) -> Result<Device> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let stream = self.enter(|| {
            // SAFETY: the result has a place.
            query("create a stream", |out| unsafe {
                sys::cuStreamCreate(out, flags)
            })
        })?;
        let memory = Memory {
            context: self,
            stream: stream as usize,
        };
        // `address_space` lists all that may be legal, pageable memory included.
        Device::new(Box::new(memory), false)
    }
}

struct Memory {
    context: Context,
    /// Ours alone, and not ordered with any of the program's.
    stream: usize,
}

impl Memory {
    fn copy(&self, start: impl FnOnce(sys::CUstream) -> CUresult) -> Result<()> {
        let stream = self.stream as sys::CUstream;
        self.context.enter(|| {
            check(start(stream), "copy hipsan's tables")?;
            // SAFETY: the stream is of this context.
            let finished = unsafe { sys::cuStreamSynchronize(stream) };
            check(finished, "copy hipsan's tables")
        })
    }
}

impl DeviceMemory for Memory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        self.context.enter(|| {
            // SAFETY: the result has a place.
            query("allocate hipsan's tables", |out| unsafe {
                sys::cuMemAlloc_v2(out, bytes as usize)
            })
        })
    }

    fn release(&self, address: u64) {
        // SAFETY: `allocate` gave the address. If this fails, the memory is only wasted.
        let _ = self
            .context
            .enter(|| Ok(unsafe { sys::cuMemFree_v2(address) }));
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        self.context.enter(|| {
            // SAFETY: the result has a place.
            let address = query::<*mut c_void>("allocate the findings buffer", |out| unsafe {
                sys::cuMemHostAlloc(out, bytes as usize, flags)
            });
            Ok(address? as u64)
        })
    }

    fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: `bytes` outlives the copy, which `copy` waits for.
        let written = self.copy(|stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), stream)
        });
        // No kernel will run on a stopped device, so none misses the write.
        unless_stopped(written).map(drop)
    }

    fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `bytes` outlives the copy, which `copy` waits for.
        self.copy(|stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, bytes.len(), stream)
        })
    }
}
