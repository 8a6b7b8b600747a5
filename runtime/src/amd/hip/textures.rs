//! Ends a run that needs textures, surfaces or arrays, which the emulator lacks and the GPU would have.
//!
//! HIP only returns an error, after which the program fails or a kernel follows a null handle. Either
//! would look like the program's bug.

use anyhow::bail;

use super::layouts::Triple;
use crate::amd::stops::{NO_TEXTURES, is_emulated};
use crate::process::end_after_device_error;
use crate::process::with_session;
use crate::vendor::Status;

const NOT_SUPPORTED: Status = 801;
/// How the names of the GPUs begin that have no images themselves.
const WITHOUT_IMAGES: [&str; 2] = ["gfx94", "gfx95"];

hooks! {
    fn [hipCreateSurfaceObject, hipArrayCreate, hipArray3DCreate](result: u64, description: u64) |real| {
        made(real(result, description))
    }

    fn [hipMipmappedArrayCreate](result: u64, description: u64, levels: u32) |real| {
        made(real(result, description, levels))
    }

    fn [hipBindTextureToArray, hipBindTextureToMipmappedArray](texture: u64, array: u64, format: u64) |real| {
        made(real(texture, array, format))
    }

    fn [hipCreateTextureObject, hipTexObjectCreate](result: u64, resource: u64, texture: u64, view: u64) |real| {
        made(real(result, resource, texture, view))
    }

    fn [hipModuleGetTexRef](result: u64, module: u64, name: u64) |real| {
        made(real(result, module, name))
    }

    fn [hipBindTexture](offset: u64, texture: u64, memory: u64, format: u64, size: u64) |real| {
        made(real(offset, texture, memory, format, size))
    }

    fn [hipBindTexture2D](offset: u64, texture: u64, memory: u64, format: u64, width: u64, height: u64, pitch: u64) |real| {
        made(real(offset, texture, memory, format, width, height, pitch))
    }

    fn [hipMallocArray](result: u64, format: u64, width: u64, height: u64, flags: u32) |real| {
        made(real(result, format, width, height, flags))
    }

    fn [hipMalloc3DArray](result: u64, format: u64, extent: Triple, flags: u32) |real| {
        made(real(result, format, extent, flags))
    }

    fn [hipMallocMipmappedArray](result: u64, format: u64, extent: Triple, levels: u32, flags: u32) |real| {
        made(real(result, format, extent, levels, flags))
    }
}

fn made(status: Status) -> Status {
    let has_images = |arch: &str| !WITHOUT_IMAGES.iter().any(|start| arch.starts_with(start));
    if status == NOT_SUPPORTED
        && is_emulated()
        && with_session(|session| Ok(has_images(&session.arch)))
    {
        end_after_device_error(|_| bail!(NO_TEXTURES));
    }
    status
}
