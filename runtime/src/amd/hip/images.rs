//! The GPU code that a program hands to HIP: its fat binaries, and the images of its modules.
//!
//! HIP 6 cannot read the newest format of compressed bundles. It also looks up the file that an
//! image lies in, takes the path to end at its first space, and gives up if that is no file. It is
//! given a plain copy on the heap in both cases. SPIR-V is compiled first, with the checks.

use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use hip_sys::hiprt::hipError_t as Error;
use hipsan_host::{MappedFile, Target, demangle, fatbin};

use super::real::{self, LIBRARIES};
use super::spirv;
use super::vendor::Hip;
use crate::amd::{binaries, emulator, targets};
use crate::interpose::{In, Text, interpose};
use crate::os::faults::blaming;
use crate::os::loaded::LoadedFile;
use crate::os::loader::is_loaded;
use crate::process::{with_registry, with_session};
use crate::registry::amd::FatBinary;
use crate::vendor::{SUCCESS, Status, Vendor};

/// "HIPF"
const WRAPPER_MAGIC: u32 = 0x4849_5046;
/// HIP reads this much of an image, however short it is.
const LEAST_READ: usize = 4096;

/// HIP trusts a code object's headers, and HIP 6 crashes over any that it fails to load.
const DAMAGED: &str = "HIP crashed while it loaded a module. Its code object is damaged, or has lost \
                       its symbol table; strip it with --strip-debug only";

/// HIP 7 tries to compile SPIR-V itself, and crashes if it was built with no translator.
const UNTRANSLATED: &str = "HIP crashed over SPIR-V, which neither it nor hipsan could compile; build the \
                            program with `hipsan cc`, and start it with `hipsan run`";

/// What the compiler registers for each translation unit.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    image: usize,
    unused: usize,
}

interpose! {
    from LIBRARIES, giving u64;

    #[allow(unsafe_code, reason = "reads the program's image")]
    fn [__hipRegisterFatBinary](wrapper: In<Wrapper>) |call, real| {
        let Some(own) = wrapper.read().filter(|it| it.magic == WRAPPER_MAGIC) else {
            return call();
        };
        // SAFETY: the image lies in the file that registers it.
        let image = unsafe { image_at(own.image) };
        let (copy, spirv_error) = match image.and_then(spirv::lower).transpose() {
            Ok(lowered) => (lowered, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        let copy = copy.or_else(|| image.filter(|image| needs_copy(image)).and_then(plain_copy));
        let copy = copy.map(|bytes| Box::new((Wrapper { image: bytes.as_ptr() as usize, ..own }, bytes)));
        // SAFETY: the copy is kept until the binary is unregistered.
        let handle = unsafe { real(copy.as_ref().map_or(wrapper, |copy| (&copy.0).into())) };
        let binary = FatBinary { image: own.image, _copy: copy.map(|copy| copy as _), kernels: Vec::new(), is_unloadable: false, spirv_error };
        with_registry(|it| _ = it.amd.fat_binaries.entry(handle).or_insert(binary));
        handle
    };
}

interpose! {
    from LIBRARIES, giving ();

    fn [__hipRegisterFunction](
        binary: u64, stub: u64, function: u64, name: usize, limit: u32,
        thread: u64, block: u64, block_size: u64, grid_size: u64, wave_size: u64,
    ) |call| {
        with_registry(|it| it.amd.fat_binaries.get_mut(&binary).map(|binary| binary.kernels.push((stub, name))));
        call()
    };
}

interpose! {
    from LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "calls HIP")]
    fn [hipModuleLoad](module: u64, path: Text) |call| {
        // It opens no pipe, which could not give HIP what it has given to us.
        let mapped = path.bytes().and_then(|path| MappedFile::open(OsStr::from_bytes(path).as_ref()).ok());
        let file = mapped.as_deref().unwrap_or_default();
        // HIP 6 aborts over a file whose bundle it cannot take its code out of.
        let needs_copy = is_hip_6() && !file.starts_with(b"\x7fELF");
        let copy = lowered_module(Some(file)).or_else(|| needs_copy.then(|| plain_copy(file))?);
        let status = blaming(DAMAGED, || match copy {
            // SAFETY: the copy is an image, and the result has the program's place.
            Some(copy) => unsafe { real::hipModuleLoadData(module, copy.as_ptr() as usize) },
            None => call(),
        });
        if status != SUCCESS {
            note_lack_of_code(file);
        }
        status
    };

    #[allow(unsafe_code, reason = "reads the program's image")]
    fn [hipModuleLoadData](module: u64, image: usize) |call, real| {
        // SAFETY: the image is the program's, and only a copy of it takes its place.
        unsafe { load_data(image, call, |copy| real(module, copy)) }
    };

    #[allow(unsafe_code, reason = "reads the program's image")]
    fn [hipModuleLoadDataEx](module: u64, image: usize, count: u32, options: u64, values: u64) |call, real| {
        // SAFETY: as above.
        unsafe { load_data(image, call, |copy| real(module, copy, count, options, values)) }
    };
}

/// For a launch that HIP has refused. If that is for want of a device, or of code that it can load
/// for one of the program's kernels, reports a failure to check, and returns true.
pub(super) fn report_lack_of_code(stub: u64, status: Status) -> bool {
    const NO_CODE: [Status; 4] = [
        Error::hipErrorInvalidDeviceFunction as Status,
        Error::hipErrorInvalidImage as Status,
        Error::hipErrorNoBinaryForGpu as Status,
        Error::hipErrorInvalidKernelFile as Status,
    ];
    const NO_DEVICE: Status = Error::hipErrorNoDevice as Status;
    let failure = match status {
        NO_DEVICE if targets::has_devices() => {
            Some("HIP could not start on the device; AMD_LOG_LEVEL=1 shows why".into())
        }
        NO_DEVICE => Some(targets::NO_GPU.into()),
        _ if NO_CODE.contains(&status) => why_not_loaded(stub, status),
        _ => None,
    };
    failure.is_some_and(|failure| {
        with_session(|session| {
            session.reporter.error(&failure);
            Ok(true)
        })
    })
}

/// The status for a launch that must not reach HIP 7, which crashes over a kernel that has no code for
/// the device. Only of an emulated device do we know for certain what runs on it.
pub(super) fn refusal_ahead(stub: u64) -> Option<Status> {
    if with_registry(|it| it.amd.launchable.contains(&stub)) {
        return None;
    }
    if !is_hip_6() && emulator::is_present() && targets::has_devices() {
        #[allow(unsafe_code, reason = "reads the program's image")]
        // SAFETY: it lies in the file of the kernel that is being launched.
        let image = unsafe { image_at(name_and_image(stub)?.1) };
        let built_for = targets_of(image.unwrap_or_default());
        if !built_for.is_empty() && !targets::any_runs(&built_for) {
            return Some(Error::hipErrorNoBinaryForGpu as Status);
        }
    }
    if name_and_image(stub).is_some_and(|(_, image)| spirv_error(image).is_some()) {
        #[allow(unsafe_code, reason = "calls HIP")]
        // SAFETY: the result has a place, and is plain numbers.
        let load = || unsafe { real::hipFuncGetAttributes(&mut std::mem::zeroed(), stub) };
        if blaming(UNTRANSLATED, load) != SUCCESS {
            return Some(Error::hipErrorNoBinaryForGpu as Status);
        }
    }
    with_registry(|it| it.amd.launchable.insert(stub));
    None
}

fn spirv_error(image: usize) -> Option<String> {
    with_registry(|it| {
        let mut binaries = it.amd.fat_binaries.values();
        binaries
            .find(|binary| binary.image == image)?
            .spirv_error
            .clone()
    })
}

/// Their addresses, if `stub` is a kernel of the program's.
fn name_and_image(stub: u64) -> Option<(usize, usize)> {
    with_registry(|it| {
        it.amd.fat_binaries.values().find_map(|binary| {
            let &(_, name) = binary.kernels.iter().find(|(own, _)| *own == stub)?;
            Some((name, binary.image))
        })
    })
}

/// `None` if `stub` is no kernel of the program's.
fn why_not_loaded(stub: u64, status: Status) -> Option<String> {
    let (name, address) = name_and_image(stub)?;
    #[allow(unsafe_code, reason = "reads the program's image")]
    // SAFETY: both lie in the file of the kernel that is being launched.
    let (name, image) = unsafe { (Text::new(name as *const c_char), image_at(address)) };
    let kernel = demangle(&name.read()?);
    let built_for = targets_of(image.unwrap_or_default());
    let is_generic = |target: &Target| target.processor().ends_with("-generic");
    Some(if let Some(error) = spirv_error(address) {
        format!(
            "this HIP cannot load the SPIR-V of {kernel}, and hipsan cannot compile it: {error}"
        )
    } else if !built_for.is_empty() && !targets::any_runs(&built_for) {
        match binaries::rocm_library_with(|file| file.holds(&(stub..stub))) {
            Some(library) => targets::lack_of_code_in_library(&library, &built_for),
            None => targets::lack_of_code(&kernel, &built_for),
        }
    } else if built_for.iter().any(is_generic) && is_hip_6() {
        format!(
            "this HIP cannot load the generic code of {kernel}; build it for one processor, or use ROCm 7"
        )
    } else {
        with_registry(|it| {
            for binary in it.amd.fat_binaries.values_mut() {
                binary.is_unloadable |= binary.kernels.iter().any(|(own, _)| *own == stub);
            }
        });
        format!(
            "HIP cannot load the code of {kernel} (error {status}). Is it damaged, or stripped of its \
             symbol table? AMD_LOG_LEVEL=1 shows more"
        )
    })
}

/// # Safety
/// `address` is null or that of an image that HIP was given, and which outlives the result.
#[allow(unsafe_code, reason = "reads the program's image")]
unsafe fn image_at<'a>(address: usize) -> Option<&'a [u8]> {
    // SAFETY: an image is as long as its headers claim. HIP trusts them too.
    let first = |length| unsafe { std::slice::from_raw_parts(address as *const u8, length) };
    (address != 0).then(|| fatbin::image(first))?
}

fn needs_copy(image: &[u8]) -> bool {
    if fatbin::needs_hip_7(image) && is_hip_6() {
        return true;
    }
    let (start, mut is_lost) = (image.as_ptr() as u64, false);
    LoadedFile::visit_all(|file| {
        if file.holds(&(start..start + 1)) {
            let has_space = |path: &OsStr| path.as_bytes().iter().any(u8::is_ascii_whitespace);
            is_lost = file
                .real_path()
                .is_none_or(|path| has_space(path.as_os_str()));
        }
    });
    is_lost
}

fn plain_copy(image: &[u8]) -> Option<Vec<u8>> {
    let mut copy = match fatbin::bundles(image).next()? {
        Ok(bundle) => bundle.into_bytes(),
        Err(_) => fatbin::code_objects(image).ok()?.pop()?.bytes.into_owned(),
    };
    copy.resize(copy.len().max(LEAST_READ), 0);
    Some(copy)
}

fn targets_of(image: &[u8]) -> Vec<Target> {
    match fatbin::targets_of_bundles(image).next() {
        Some(targets) => targets,
        None => {
            let objects = fatbin::code_objects(image).unwrap_or_default();
            objects
                .into_iter()
                .map(|object| Target::new(object.arch))
                .collect()
        }
    }
}

/// `load` takes the address of another image than the program's.
///
/// # Safety
/// As for [`image_at`].
#[allow(unsafe_code, reason = "reads the program's image")]
unsafe fn load_data(
    address: usize,
    call: impl FnOnce() -> Status,
    load: impl FnOnce(usize) -> Status,
) -> Status {
    // SAFETY: passed on from the caller.
    let image = || unsafe { image_at(address) };
    if let Some(lowered) = lowered_module(blaming(DAMAGED, image)) {
        return load(lowered.as_ptr() as usize);
    }
    match blaming(DAMAGED, call) {
        SUCCESS => SUCCESS,
        status => load_again(status, image(), load),
    }
}

/// If it fails, HIP may still manage, or the program may have another module to try.
fn lowered_module(image: Option<&[u8]>) -> Option<Vec<u8>> {
    let note = |error| {
        let obstacle = format!("a module's SPIR-V cannot be compiled: {error:#}");
        with_session(|session| {
            session.reporter.set_obstacle(obstacle);
            Ok(())
        });
    };
    spirv::lower(image?)?.map_err(note).ok()
}

/// After HIP has refused a module's image with `status`.
fn load_again(status: Status, image: Option<&[u8]>, load: impl FnOnce(usize) -> Status) -> Status {
    let image = image.unwrap_or_default();
    let status = plain_copy(image).map_or(status, |copy| {
        blaming(DAMAGED, || load(copy.as_ptr() as usize))
    });
    match status {
        SUCCESS => Hip::clear_error(),
        _ => note_lack_of_code(image),
    }
    status
}

/// For a module that HIP has refused. The program is told, and may well have another to try.
fn note_lack_of_code(image: &[u8]) {
    let built_for = targets_of(image);
    if !built_for.is_empty() && targets::has_devices() && !targets::any_runs(&built_for) {
        with_session(|session| {
            let obstacle = targets::lack_of_code("a module", &built_for);
            session.reporter.set_obstacle(obstacle);
            Ok(())
        });
    }
}

fn is_hip_6() -> bool {
    is_loaded(c"libamdhip64.so.6")
}
