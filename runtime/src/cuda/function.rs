//! Kernels as the driver knows them.
#![allow(unsafe_code, reason = "calls the driver")]

use std::ffi::{CStr, CString, c_char};
use std::num::NonZeroUsize;

use anyhow::Result;
use cust::sys::{self, CUdevice_attribute as OfDevice, CUfunction_attribute as OfKernel, CUresult};
use hipsan_abi::symbols;
use hipsan_host::LaunchShape;

use super::status::{check, query};
use crate::interpose::imports;
use crate::launch_limits::Limits;

// `cust`'s bindings end at CUDA 11.4.
imports! {
    from super::LIBRARIES;
    fn cuFuncGetName(name: *mut *const c_char, function: Function) -> CUresult;
    fn cuKernelGetFunction(function: *mut Option<Function>, kernel: KernelHandle) -> CUresult;
}

/// A `CUfunction`: a kernel as loaded into one context. Only CUDA makes one.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Function(pub(super) NonZeroUsize);

/// A `CUkernel`, which is the same in every context. Only the program makes one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct KernelHandle(usize);

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Dim3(pub(crate) [u32; 3]);

/// One kernel that a call starts.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch {
    pub(crate) function: Option<Function>,
    pub(crate) shape: LaunchShape,
}

impl Dispatch {
    pub(crate) const UNKNOWN: Self = Self::new(None, Dim3([0; 3]), Dim3([0; 3]));

    pub(crate) const fn new(
        function: Option<Function>,
        Dim3(grid): Dim3,
        Dim3(block): Dim3,
    ) -> Self {
        let shape = LaunchShape { grid, block };
        Self { function, shape }
    }
}

impl KernelHandle {
    pub(crate) fn function(self) -> Option<Function> {
        // SAFETY: the program is about to launch this kernel, and the result has a place.
        query("load a kernel", |out| unsafe {
            cuKernelGetFunction(out, self)
        })
        .ok()?
    }
}

impl Function {
    pub(crate) fn name(self) -> Result<String> {
        // SAFETY: the result has a place, and is a C string that lives as long as the module.
        unsafe {
            let name = query("name a kernel", |out| cuFuncGetName(out, self))?;
            Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    /// The address of its module's `ModuleState`, if that was built with checks.
    pub(crate) fn module_state(self) -> Result<Option<u64>> {
        let name = CString::new(symbols::MODULE)?;
        let (mut address, mut size) = (0, 0);
        // SAFETY: the name is a C string, and each result has a place.
        let found = unsafe {
            let module = query("find a kernel's module", |out| {
                sys::cuFuncGetModule(out, self.0.get() as _)
            })?;
            sys::cuModuleGetGlobal_v2(&mut address, &mut size, module, name.as_ptr())
        };
        match found {
            CUresult::CUDA_ERROR_NOT_FOUND => Ok(None),
            found => check(found, "search a module").map(|()| Some(address)),
        }
    }

    /// It asks the driver, which leaves the program's last error alone.
    pub(crate) fn limits(self) -> Limits {
        const ACTION: &str = "tell a limit";
        // SAFETY: the result has a place.
        let device = query(ACTION, |out| unsafe { sys::cuCtxGetDevice(out) }).ok();
        let of_device = |which| {
            let device = device?;
            // SAFETY: as above.
            let value = query(ACTION, |out| unsafe {
                sys::cuDeviceGetAttribute(out, which, device)
            });
            u64::try_from(value.ok()?).ok()
        };
        let of_kernel = |which| {
            // SAFETY: as above, and the program has just used the function.
            let value = query(ACTION, |out| unsafe {
                sys::cuFuncGetAttribute(out, which, self.0.get() as _)
            });
            u64::try_from(value.ok()?).ok()
        };
        let static_shared = of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).unwrap_or(0);
        let dynamic_shared = of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        Limits {
            threads_per_block: of_device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            kernel_threads_per_block: of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            block: [
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            ]
            .map(of_device),
            grid: [
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            ]
            .map(of_device),
            threads_per_axis: None,
            shared_per_block: dynamic_shared.map(|dynamic| dynamic + static_shared),
            static_shared,
        }
    }
}
