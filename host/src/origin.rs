//! Tells the user's source files from those of the system and the SDK.
//!
//! Debug information does not mark system headers and an SDK can be anywhere, so this goes by path.

use crate::Frame;

const GPU_RUNTIME_HEADERS: &[&str] = &[
    "/include/hip/",
    "/include/cuda_",
    "/include/crt/",
    "-linux/include/",
];
const LIBRARY_HEADERS: &[&str] = &[
    "/usr/include/",
    "/lib/clang/",
    "/include/c++/",
    "/include/cub/",
    "/include/hipcub/",
    "/include/rocprim/",
    "/include/thrust/",
];

fn is_under(frame: &Frame, folders: &[&str]) -> bool {
    let file = frame.file.as_deref().unwrap_or_default();
    folders.iter().any(|folder| file.contains(folder))
}

pub(crate) fn is_in_gpu_runtime_header(frame: &Frame) -> bool {
    is_under(frame, GPU_RUNTIME_HEADERS)
}

/// The index of the innermost frame that is known to lie in the user's own source.
pub(crate) fn first_user_frame(stack: &[Frame]) -> Option<usize> {
    stack.iter().position(|frame| {
        frame.file.is_some()
            && !is_in_gpu_runtime_header(frame)
            && !is_under(frame, LIBRARY_HEADERS)
    })
}
