//! Ends a run that needs textures, surfaces or arrays, which the emulator lacks and the GPU would have.
//!
//! HIP only returns an error, after which the program fails or a kernel follows a null handle. Either
//! would look like the program's bug.

use anyhow::bail;
use hip_sys::hiprt::hipError_t::hipErrorNotSupported;
use hip_sys::hiprt::hipExtent;
use hipsan_abi::gpus::Arch;

use super::real::LIBRARIES;
use crate::amd::emulator;
use crate::amd::stops::NO_TEXTURES;
use crate::interpose::interpose;
use crate::process::{end_after_device_error, with_registry};
use crate::vendor::Status;

interpose! {
    from LIBRARIES, giving Status;

    fn [hipCreateSurfaceObject, hipArrayCreate, hipArray3DCreate](result: u64, description: u64) |call| made(call());
    fn [hipMipmappedArrayCreate](result: u64, description: u64, levels: u32) |call| made(call());
    fn [hipBindTextureToArray, hipBindTextureToMipmappedArray](texture: u64, array: u64, format: u64) |call| made(call());
    fn [hipCreateTextureObject, hipTexObjectCreate](result: u64, resource: u64, texture: u64, view: u64) |call| made(call());
    fn [hipModuleGetTexRef](result: u64, module: u64, name: u64) |call| made(call());
    fn [hipBindTexture](offset: u64, texture: u64, memory: u64, format: u64, size: u64) |call| made(call());
    fn [hipBindTexture2D](offset: u64, texture: u64, memory: u64, format: u64, width: u64, height: u64, pitch: u64) |call| made(call());
    fn [hipMallocArray](result: u64, format: u64, width: u64, height: u64, flags: u32) |call| made(call());
    fn [hipMalloc3DArray](result: u64, format: u64, extent: hipExtent, flags: u32) |call| made(call());
    fn [hipMallocMipmappedArray](result: u64, format: u64, extent: hipExtent, levels: u32, flags: u32) |call| made(call());
}

fn made(status: Status) -> Status {
    let has_images = |arch: &str| arch.parse().is_ok_and(|it: Arch| it.features().has_images);
    if status == hipErrorNotSupported as Status
        && emulator::is_present()
        && with_registry(|it| has_images(&it.amd.arch))
    {
        end_after_device_error(|_| bail!(NO_TEXTURES));
    }
    status
}
