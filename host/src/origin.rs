//! The paths of source files: their spelling, and which of them are the user's own.
//!
//! Debug information does not mark system headers and an SDK can be anywhere, so that goes by path.

use std::path::{Component, Path, PathBuf};

use crate::{Finding, Frame};

const GPU_RUNTIME_HEADERS: &[&str] = &[
    "/hipsan.h",
    "/include/hip/",
    "/include/cuda_",
    "/include/crt/",
    "/include/device_atomic_functions.h",
    "/include/sm_20_",
    "/include/sm_30_",
    "/include/sm_32_",
    "/include/sm_60_",
    "/include/sm_61_",
    "/include/cooperative_groups",
    "-linux/include/",
];
const LIBRARY_HEADERS: &[&str] = &[
    "/usr/include/",
    "/lib/clang/",
    "/include/c++/",
    "/include/cub/",
    "/cupy/_core/include/",
    "/include/hipcub/",
    "/include/hiprand/",
    "/include/rocprim/",
    "/include/rocrand/",
    "/include/rocwmma/",
    "/include/thrust/",
    // Projects keep their own copies of these, so only the last parts of the path are known.
    "/desul/atomics/",
    "/experimental/__p0009_bits/",
    "/experimental/__p2630_bits/",
    "/include/gtest/",
    "/googletest/src/",
    "/src/catch2/",
];
/// The names of ROCm's libraries that have kernels, between `lib` and `.so`.
#[rustfmt::skip]
const ROCM_LIBRARIES: &[&str] = &[
    "MIOpen", "hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver", "hipsparse", "hipsparselt",
    "hiptensor", "migraphx_device", "migraphx_gpu", "rccl", "rocalution_hip", "rocblas", "rocfft",
    "rocrand", "rocsolver", "rocsparse", "rpp",
];

/// How the names of Kokkos's files begin.
const KOKKOS: &str = "Kokkos_";

fn is_under(frame: &Frame, folders: &[&str]) -> bool {
    let file = frame.file.as_deref().unwrap_or_default();
    folders.iter().any(|folder| file.contains(folder))
}

pub(crate) fn is_in_gpu_runtime_header(frame: &Frame) -> bool {
    is_under(frame, GPU_RUNTIME_HEADERS)
}

/// Whether the frame's source is that of the system, the SDK or a well-known C++ library.
pub(crate) fn is_in_library_source(frame: &Frame) -> bool {
    let name = frame
        .file
        .as_deref()
        .and_then(|file| file.rsplit('/').next());
    is_in_gpu_runtime_header(frame)
        || is_under(frame, LIBRARY_HEADERS)
        || name.is_some_and(|it| it.starts_with(KOKKOS))
}

/// The installed package, or `python` for the interpreter's own files, that holds a frame's source.
pub(crate) fn python_package(frame: &Frame) -> Option<&str> {
    let file = frame.file.as_deref()?;
    for folder in ["/site-packages/", "/dist-packages/"] {
        if let Some((_, inside)) = file.rsplit_once(folder) {
            return inside.split('/').next();
        }
    }
    let mut parts = file.rsplit('/');
    let (name, folder, above) = (parts.next()?, parts.next(), parts.next());
    // That is where `hipsan run` puts our package.
    if folder == Some("hipsan") && name.ends_with(".py") && above?.starts_with("python") {
        return folder;
    }
    let is_standard = ["/lib/python3.", "/lib64/python3."]
        .iter()
        .any(|it| file.contains(it));
    // pip writes such a script for each command of a package.
    let is_launcher = folder == Some("bin") && !name.contains('.');
    (is_standard || is_launcher || file.starts_with("<frozen ")).then_some("python")
}

/// The index of the innermost frame that is known to lie in the user's own source.
pub fn first_user_frame(stack: &[Frame]) -> Option<usize> {
    stack.iter().position(|frame| {
        frame.file.is_some() && !is_in_library_source(frame) && python_package(frame).is_none()
    })
}

/// Whether a file of this name is one of ROCm's libraries that have kernels. A wheel may have added a hash.
pub fn is_rocm_library(file_name: &str) -> bool {
    let stem = file_name.split(['.', '-']).next();
    let stem = stem.and_then(|stem| stem.strip_prefix("lib"));
    stem.is_some_and(|stem| ROCM_LIBRARIES.contains(&stem))
}

/// The file name of the library of ROCm's that the frame is in.
pub(crate) fn prebuilt_library(frame: &Frame) -> Option<&str> {
    let file = frame.module.as_deref()?.rsplit('/').next()?;
    is_rocm_library(file).then_some(file)
}

/// The user's line, if the kernel was launched by a library of ROCm's that it called.
pub(crate) fn library_call(finding: &Finding) -> Option<&Frame> {
    prebuilt_library(finding.launched.first()?)?;
    finding.launched.get(first_user_frame(&finding.launched)?)
}

/// Removes `.`, and `..` where the file system can say what it means.
pub(crate) fn tidy_path(path: &str) -> String {
    let path: PathBuf = Path::new(path).components().collect();
    let climbs = path.components().any(|part| part == Component::ParentDir);
    let resolved = climbs.then(|| path.canonicalize().ok()).flatten();
    resolved.unwrap_or(path).to_string_lossy().into_owned()
}

/// One file has many spellings, such as `build/../src/a.h`. It need not exist on this machine.
pub(crate) fn without_dots(file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        match (part, path.file_name()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(_)) => drop(path.pop()),
            _ => path.push(part),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cudas_atomics_are_not_the_users_code() {
        let frame = |file: &str| Frame {
            file: Some(file.to_owned()),
            ..Frame::default()
        };
        for header in ["device_atomic_functions.hpp", "sm_60_atomic_functions.hpp"] {
            let stack = [
                frame(&format!("/opt/cuda/include/{header}")),
                frame("/src/app.cu"),
            ];
            assert_eq!(first_user_frame(&stack), Some(1));
        }
    }
}
