//! The GPU code that a program hands to HIP: its fat binaries, and the images of its modules.
//!
//! HIP 6 cannot read the newest format of compressed bundles. It also looks up the file that an
//! image lies in, takes the path to end at its first space, and gives up if that is no file. It is
//! given a plain copy on the heap in both cases.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;

use hipsan_host::{Target, demangle, fatbin};

use super::{Hip, LIBRARIES, real};
use crate::amd::targets;
use crate::interpose::{exports, imports, is_loaded};
use crate::loaded::LoadedFile;
use crate::process::{lock, with_session};
use crate::vendor::{SUCCESS, Status, Vendor};

/// "HIPF"
const WRAPPER_MAGIC: u32 = 0x4849_5046;
/// HIP reads this much of an image, however short it is.
const LEAST_READ: usize = 4096;

/// What the compiler registers for each translation unit.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    image: usize,
    unused: usize,
}

struct FatBinary {
    image: usize,
    /// What HIP was given instead, which it reads until the binary is unregistered.
    _copy: Option<Box<(Wrapper, Vec<u8>)>>,
    /// The address of each kernel's stub on the host, and of its name.
    kernels: Vec<(u64, usize)>,
}

/// By HIP's handle.
static FAT_BINARIES: Mutex<BTreeMap<u64, FatBinary>> = Mutex::new(BTreeMap::new());

mod next {
    use super::{LIBRARIES, Wrapper, c_char, imports};

    imports! {
        from LIBRARIES;
        fn __hipRegisterFatBinary(wrapper: *const Wrapper) -> u64;
        fn __hipRegisterFunction(
            binary: u64, stub: u64, function: u64, name: *const c_char, limit: u32,
            thread: u64, block: u64, block_size: u64, grid_size: u64, wave_size: u64,
        );
    }
}

exports! {
    fn __hipRegisterFatBinary(wrapper: &Wrapper) -> u64 {
        if wrapper.magic != WRAPPER_MAGIC {
            return next::__hipRegisterFatBinary(wrapper);
        }
        let copy = image_at(wrapper.image).filter(|image| needs_copy(image)).and_then(plain_copy);
        let copy = copy.map(|bytes| Box::new((Wrapper { image: bytes.as_ptr() as usize, ..*wrapper }, bytes)));
        let handle = next::__hipRegisterFatBinary(copy.as_ref().map_or(wrapper, |copy| &copy.0));
        let binary = FatBinary { image: wrapper.image, _copy: copy, kernels: Vec::new() };
        lock(&FAT_BINARIES).entry(handle).or_insert(binary);
        handle
    }

    fn __hipRegisterFunction(
        binary: u64, stub: u64, function: u64, name: *const c_char, limit: u32,
        thread: u64, block: u64, block_size: u64, grid_size: u64, wave_size: u64,
    ) {
        if let Some(binary) = lock(&FAT_BINARIES).get_mut(&binary) {
            binary.kernels.push((stub, name as usize));
        }
        next::__hipRegisterFunction(binary, stub, function, name, limit, thread, block, block_size, grid_size, wave_size)
    }
}

hooks! {
    fn [hipModuleLoad](module: u64, path: *const c_char) |real| {
        let path_read = (!path.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(path).to_bytes()));
        // What a pipe gives to us, it cannot give to HIP.
        let file = path_read.filter(|path| Path::new(path).is_file()).and_then(|path| fs::read(path).ok());
        let file = file.unwrap_or_default();
        // HIP 6 aborts over a file whose bundle it cannot take its code out of.
        let copy = (is_hip_6() && !file.starts_with(b"\x7fELF")).then(|| plain_copy(&file)).flatten();
        let status = match copy {
            Some(copy) => real::hipModuleLoadData(module, copy.as_ptr() as usize),
            None => real(module, path),
        };
        if status != SUCCESS {
            note_lack_of_code(&file);
        }
        status
    }

    fn [hipModuleLoadData](module: u64, image: usize) |real| {
        match real(module, image) {
            SUCCESS => SUCCESS,
            status => load_again(status, image_at(image), |copy| real(module, copy)),
        }
    }

    fn [hipModuleLoadDataEx](module: u64, image: usize, count: u32, options: u64, values: u64) |real| {
        match real(module, image, count, options, values) {
            SUCCESS => SUCCESS,
            status => load_again(status, image_at(image), |copy| real(module, copy, count, options, values)),
        }
    }
}

/// Call it once HIP has let go of the binary.
pub(super) fn forget_fat_binary(handle: u64) {
    lock(&FAT_BINARIES).remove(&handle);
}

/// For a launch that HIP has refused. If that is for want of a device, or of code that it can load
/// for one of the program's kernels, reports a failure to check, and returns true.
pub(super) fn report_lack_of_code(stub: u64, status: Status) -> bool {
    /// `hipErrorInvalidDeviceFunction`, `InvalidImage`, `NoBinaryForGpu` and `InvalidKernelFile`.
    const NO_CODE: [Status; 4] = [98, 200, 209, 218];
    const NO_DEVICE: Status = 100;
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

/// `None` if `stub` is no kernel of the program's.
fn why_not_loaded(stub: u64, status: Status) -> Option<String> {
    let found = lock(&FAT_BINARIES).values().find_map(|binary| {
        let &(_, name) = binary.kernels.iter().find(|(own, _)| *own == stub)?;
        // SAFETY: both lie in a file that stays loaded until its binary has been forgotten.
        let (name, image) = unsafe { (CStr::from_ptr(name as *const _), image_at(binary.image)) };
        Some((
            demangle(&name.to_string_lossy()),
            targets_of(image.unwrap_or_default()),
        ))
    });
    let (kernel, built_for) = found?;
    let is_generic = |target: &Target| target.processor().ends_with("-generic");
    Some(if !built_for.is_empty() && !targets::any_runs(&built_for) {
        targets::lack_of_code(&kernel, &built_for)
    } else if built_for.iter().any(is_generic) && is_hip_6() {
        format!(
            "this HIP cannot load the generic code of {kernel}; build it for one processor, or use ROCm 7"
        )
    } else {
        format!("HIP cannot load the code of {kernel} (error {status}); AMD_LOG_LEVEL=1 shows why")
    })
}

/// # Safety
/// `address` is null or that of an image that HIP was given, and which outlives the result.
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
    match fatbin::bundles(image).next() {
        Some(Ok(bundle)) => bundle.targets().cloned().collect(),
        _ => {
            let objects = fatbin::code_objects(image).unwrap_or_default();
            objects
                .into_iter()
                .map(|object| Target::new(object.arch))
                .collect()
        }
    }
}

/// After HIP has refused a module's image with `status`.
fn load_again(status: Status, image: Option<&[u8]>, load: impl FnOnce(usize) -> Status) -> Status {
    let image = image.unwrap_or_default();
    let status = plain_copy(image).map_or(status, |copy| load(copy.as_ptr() as usize));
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
