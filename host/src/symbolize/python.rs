//! Chooses the frames of a Python program's stack that help its author.

use std::path::Path;

use crate::Frame;
use crate::origin::python_package;

/// How the file names of the libraries begin that only carry a call from Python to C.
const BRIDGES: &[&str] = &[
    "libffi",
    "_ctypes.",
    "_cffi_backend.",
    "hip_utils.",
    "__triton_launcher.",
];

/// Packages whose frames say nothing: Triton's are the same for every launch.
const PLUMBING: [&str; 3] = ["hipsan", "python", "triton"];

/// What a thread of a Python interpreter was running.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PythonStack {
    /// Some address in the interpreter's code.
    pub interpreter: u64,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

impl PythonStack {
    /// The user's own frames, and each by which a library was entered from there on.
    pub(super) fn telling_frames(&self) -> Vec<Frame> {
        let frames = self.frames.iter().map(|it| (it, python_package(it)));
        let frames = Vec::from_iter(
            frames.filter(|&(_, package)| !package.is_some_and(|it| PLUMBING.contains(&it))),
        );
        // A program that is itself installed has no frame that could be told from a library's.
        let Some(outermost) = frames.iter().rposition(|(_, package)| package.is_none()) else {
            return frames.into_iter().map(|(it, _)| it.clone()).collect();
        };
        let is_telling = |&index: &usize| {
            let package = frames[index].1;
            package.is_none() || package != frames[index + 1].1
        };
        let kept = (0..=outermost).filter(is_telling);
        kept.map(|index| frames[index].0.clone()).collect()
    }
}

/// Whether the C frames in this library say nothing that the Python frames do not.
pub(super) fn is_bridge(library: &str) -> bool {
    let name = Path::new(library).file_name().unwrap_or_default();
    let name = name.to_string_lossy();
    let is_installed_extension = library.contains("-packages/") && name.contains(".cpython-");
    is_installed_extension || BRIDGES.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: &str = "/env/lib/python3.12/site-packages";

    /// Takes and gives files, innermost first.
    fn telling(files: &[&str]) -> Vec<String> {
        let frame = |file: &&str| Frame {
            file: Some(file.replace("SITE", SITE)),
            ..Frame::default()
        };
        let stack = PythonStack {
            interpreter: 0,
            frames: files.iter().map(frame).collect(),
        };
        let files = stack.telling_frames().into_iter().flat_map(|it| it.file);
        files.map(|file| file.replace(SITE, "SITE")).collect()
    }

    #[test]
    fn a_library_shows_as_the_frame_that_entered_it() {
        let files = [
            "/cache/python-0123/hipsan/arrays.py",
            "SITE/cupy/cuda/memory.py",
            "SITE/cupy/basic.py",
            "SITE/attention/kernels.py",
            "SITE/attention/__init__.py",
            "/home/hipsan/model.py",
            "/home/hipsan/test_model.py",
            "SITE/_pytest/python.py",
            "SITE/pluggy/_hooks.py",
            "/usr/lib/python3.12/threading.py",
            "<frozen runpy>",
            "/env/bin/pytest",
        ];
        assert_eq!(telling(&files), [2, 4, 5, 6].map(|index| files[index]));
    }

    #[test]
    fn an_installed_program_keeps_its_frames() {
        let files = ["SITE/app/kernels.py", "SITE/app/main.py", "/env/bin/app"];
        assert_eq!(telling(&files), files[..2]);
    }

    #[test]
    fn the_users_own_extension_is_no_bridge() {
        let extension = "ops.cpython-312-x86_64-linux-gnu.so";
        assert!(is_bridge(&format!("{SITE}/cupy/{extension}")));
        assert!(!is_bridge(&format!("/home/project/{extension}")));
        assert!(!is_bridge(&format!("{SITE}/torch/lib/librocblas.so")));
    }
}
