//! Turns this process's return addresses into the stack that its author would recognise.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Symbolizer;
use super::python::{self, PythonStack};
use crate::origin::is_in_gpu_runtime_header;
use crate::{Frame, MappedFile};

/// How the file names of the libraries between the user's call and us begin.
const RUNTIME_LIBRARIES: &[&str] = &[
    "libhipsan_",
    "libamdhip64",
    "libhsa-runtime64",
    "libomptarget",
    "libcudart",
    "libcuda.",
];

/// Reads a module's debug information when an address first falls into it.
#[derive(Default)]
pub struct Process {
    /// By path; `None` for a file that could not be read.
    modules: Mutex<HashMap<String, Option<Symbolizer>>>,
}

impl Process {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes return addresses, innermost first. The frames of the GPU runtime and those below
    /// `main` are left out, so the first frame is the user's line.
    pub fn frames(&self, return_addresses: &[u64]) -> Vec<Frame> {
        trim(self.all_frames(return_addresses))
    }

    /// The same for a thread of a Python interpreter, whose own C frames give way to Python's.
    pub fn frames_with_python(&self, return_addresses: &[u64], python: &PythonStack) -> Vec<Frame> {
        let maps = read_maps();
        let mappings: Vec<_> = maps.lines().filter_map(Mapping::parse).collect();
        let library = |address: u64| Some(Mapping::find(&mappings, address)?.path);
        let interpreter = library(python.interpreter);
        let inner = return_addresses
            .iter()
            .take_while(|&&address| interpreter.is_none() || library(address) != interpreter)
            .filter(|&&address| !library(address).is_some_and(python::is_bridge));
        let mut frames = trim(self.frames_among(&mappings, &Vec::from_iter(inner.copied())));
        frames.extend(python.telling_frames());
        frames
    }

    /// The function that called the GPU runtime's library, even one in that runtime's headers.
    pub fn caller(&self, return_addresses: &[u64]) -> Option<Frame> {
        self.all_frames(return_addresses).into_iter().next()
    }

    fn all_frames(&self, return_addresses: &[u64]) -> Vec<Frame> {
        let maps = read_maps();
        let mappings: Vec<_> = maps.lines().filter_map(Mapping::parse).collect();
        self.frames_among(&mappings, return_addresses)
    }

    fn frames_among(&self, mappings: &[Mapping<'_>], return_addresses: &[u64]) -> Vec<Frame> {
        let mut frames = Vec::new();
        // A return address may already belong to the line after the call.
        for call in return_addresses
            .iter()
            .filter_map(|address| address.checked_sub(1))
        {
            match Mapping::find(mappings, call) {
                Some(mapping) if is_library(mapping.path, RUNTIME_LIBRARIES) => {}
                Some(mapping) => frames.extend(self.frames_in(mapping, call)),
                None => frames.push(Frame {
                    offset: Some(call),
                    ..Frame::default()
                }),
            }
        }
        frames
    }

    fn frames_in(&self, mapping: &Mapping<'_>, address: u64) -> Vec<Frame> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        let module = modules.entry(mapping.path.to_owned()).or_insert_with(|| {
            Symbolizer::new(&*MappedFile::open(mapping.path.as_ref()).ok()?).ok()
        });
        let file_offset = mapping
            .file_offset
            .wrapping_add(address - mapping.addresses.start);
        let mut frames = module
            .as_ref()
            .and_then(|module| Some(module.frames(module.address_of_file_offset(file_offset)?)))
            .unwrap_or_else(|| {
                vec![Frame {
                    offset: Some(file_offset),
                    ..Frame::default()
                }]
            });
        for frame in frames.iter_mut().filter(|frame| frame.offset.is_some()) {
            frame.module = Some(mapping.path.to_owned());
        }
        frames
    }
}

/// Read anew each time, since libraries come and go.
fn read_maps() -> String {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).into_owned()
}

/// Drops launch stubs, the wrappers in HIP's headers, and the code that starts a process or thread.
fn trim(mut frames: Vec<Frame>) -> Vec<Frame> {
    frames.retain(|frame| {
        let is_stub = frame
            .function
            .as_ref()
            .is_some_and(|name| name.contains("__device_stub__"));
        // The host's AddressSanitizer stands between the runtime and `backtrace`.
        let is_interceptor = frame
            .function
            .as_ref()
            .is_some_and(|name| name.ends_with("__interceptor_backtrace"));
        !is_stub && !is_interceptor && !is_in_gpu_runtime_header(frame)
    });
    if let Some(main) = frames
        .iter()
        .position(|frame| frame.function.as_deref() == Some("main"))
    {
        frames.truncate(main + 1);
    }
    let starts_thread = |frame: &mut Frame| {
        frame
            .module
            .as_ref()
            .is_some_and(|path| is_library(path, &["libc.so", "libstdc++.so"]))
    };
    while frames.pop_if(starts_thread).is_some() {}
    frames
}

fn is_library(path: &str, prefixes: &[&str]) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// A line of /proc/self/maps that maps a file.
struct Mapping<'a> {
    addresses: Range<u64>,
    file_offset: u64,
    path: &'a str,
}

impl<'a> Mapping<'a> {
    fn find(all: &[Self], address: u64) -> Option<&Self> {
        all.iter().find(|it| it.addresses.contains(&address))
    }

    /// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
    fn parse(line: &'a str) -> Option<Self> {
        let hexadecimal = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let file_offset = hexadecimal(fields.nth(1)?)?;
        let path = fields.nth(2)?.trim_start();
        let addresses = hexadecimal(start)?..hexadecimal(end)?;
        path.starts_with('/').then_some(Self {
            addresses,
            file_offset,
            path,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_file(function: &str, file: &str) -> Frame {
        Frame {
            function: Some(function.into()),
            file: Some(file.into()),
            ..Frame::default()
        }
    }

    fn in_module(module: &str) -> Frame {
        Frame {
            module: Some(module.into()),
            ..Frame::default()
        }
    }

    #[test]
    fn only_the_users_frames_remain() {
        let users = [
            in_file("launch()", "/app.hip"),
            in_module("/lib/libc.so.6"),
            in_file("main", "/app.hip"),
        ];
        let above = [
            in_file(
                "hipMalloc<float>",
                "/opt/rocm/include/hip/hip_runtime_api.h",
            ),
            in_file("__device_stub__scale(float*)", "/app.hip"),
        ];
        let below = [in_module("/lib/libc.so.6"), in_module("/app")];
        assert_eq!(trim([&above[..], &users, &below].concat()), users);

        let worker = in_file("work()", "/app.hip");
        let thread = vec![
            worker.clone(),
            in_module("/lib/libstdc++.so.6"),
            in_module("/lib/libc.so.6"),
        ];
        assert_eq!(trim(thread), [worker]);
    }

    #[test]
    fn mapped_paths_may_hold_spaces() {
        let mapping =
            Mapping::parse("7f00-7f80 r-xp 00002000 08:01 42        /my libs/libamdhip64.so.6")
                .unwrap();
        assert_eq!(
            (mapping.addresses, mapping.file_offset),
            (0x7f00..0x7f80, 0x2000)
        );
        assert_eq!(mapping.path, "/my libs/libamdhip64.so.6");
        assert!(is_library(mapping.path, RUNTIME_LIBRARIES));
        assert!(Mapping::parse("7f00-7f80 rw-p 00000000 00:00 0          [stack]").is_none());
    }
}
