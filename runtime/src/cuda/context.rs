//! The driver's contexts and streams, and a context's memory as [`DeviceMemory`].
#![allow(unsafe_code, reason = "calls the driver")]

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use anyhow::Result;
use cust::sys::{self, CUdevice_attribute, CUlimit, CUresult, CUstreamCaptureMode};

use super::status::{check, query};
use crate::device::{Device, DeviceId};
use crate::memory::{DeviceMemory, unless_stopped};
use crate::vendor::{SUCCESS, Status};

/// A `CUstream` or `cudaStream_t`. Only the driver and the program make one.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Stream(usize);

impl Stream {
    pub(crate) const LEGACY: Self = Self(1);
    /// Another stream on each thread.
    pub(crate) const PER_THREAD: Self = Self(2);

    /// With the default stream spelt out, as the plain entry points read it.
    pub(crate) fn or_legacy(self) -> Self {
        if self.0 == 0 { Self::LEGACY } else { self }
    }

    /// As the `_ptsz` entry points do.
    pub(crate) fn or_per_thread(self) -> Self {
        if self.0 == 0 { Self::PER_THREAD } else { self }
    }

    pub(crate) fn is_capturing(self) -> bool {
        // SAFETY: the program is about to use this stream, and the result has a place.
        let status = query::<u32>("look at a stream", |out| unsafe {
            sys::cuStreamIsCapturing(self.0 as _, out.cast())
        });
        status.is_ok_and(|status| status != 0)
    }
}

/// A `CUcontext`. Only the driver and the program make one.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Context(usize);

impl Context {
    /// The calling thread's.
    pub(crate) fn current() -> Option<Self> {
        // SAFETY: the result has a place.
        let context = query("name its context", |out| unsafe {
            sys::cuCtxGetCurrent(out)
        });
        Self::from_handle(context.ok()?)
    }

    /// The one that `address` was allocated in.
    pub(crate) fn owning(address: u64) -> Option<Self> {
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

    pub(crate) fn id(self) -> DeviceId {
        DeviceId(self.0 as u64)
    }

    /// Runs `work` in this context on any thread, and leaves the thread as it was. Without the
    /// relaxed mode, allocating or waiting would spoil a graph that the program is capturing.
    pub(crate) fn enter<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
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
    pub(crate) fn synchronize(self) -> Status {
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

    /// Multiplies its stack limit by `factor`, or by less if the device has no room for that.
    pub(crate) fn grow_stack(self, factor: usize) {
        let which = CUlimit::CU_LIMIT_STACK_SIZE;
        // SAFETY: the result has a place.
        let _ = self.enter(|| unsafe {
            let asked: usize = query("tell its stack limit", |out| sys::cuCtxGetLimit(out, which))?;
            let is_set =
                |factor| sys::cuCtxSetLimit(which, asked * factor) == CUresult::CUDA_SUCCESS;
            Ok((2..=factor).rev().any(is_set))
        });
    }

    /// Such as `sm_90`.
    pub(crate) fn architecture(self) -> Result<String> {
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

    pub(crate) fn open(self) -> Result<Device> {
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
            given: RefCell::default(),
        };
        // `address_space` lists all that may be legal, pageable memory included.
        Device::new(Box::new(memory), false)
    }
}

/// The allocation that holds `address`, whoever has made it.
pub(crate) fn allocation_at(address: u64) -> Option<Range<u64>> {
    let (mut base, mut size) = (0, 0);
    // SAFETY: the driver only looks the address up, and each result has a place.
    let status = unsafe { sys::cuMemGetAddressRange_v2(&mut base, &mut size, address) };
    let range = base..base.saturating_add(size as u64);
    (status == CUresult::CUDA_SUCCESS && range.contains(&address)).then_some(range)
}

struct Memory {
    context: Context,
    /// Ours alone, and not ordered with any of the program's.
    stream: usize,
    given: RefCell<BTreeSet<u64>>,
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

// SAFETY: the driver's pinned memory is whole pages that the host can use, and none is freed.
unsafe impl DeviceMemory for Memory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        let address = self.context.enter(|| {
            // SAFETY: the result has a place.
            query("allocate hipsan's tables", |out| unsafe {
                sys::cuMemAlloc_v2(out, bytes as usize)
            })
        })?;
        self.given.borrow_mut().insert(address);
        Ok(address)
    }

    fn gave(&self, address: u64) -> bool {
        self.given.borrow().contains(&address)
    }

    unsafe fn release(&self, address: u64) {
        self.given.borrow_mut().remove(&address);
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
            let address = address? as u64;
            self.given.borrow_mut().insert(address);
            Ok(address)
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
