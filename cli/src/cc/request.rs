//! Reads a hipcc or clang++ command line: takes out what is ours, and notes what it asks for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use super::archs::take_architectures;
use super::flag_values::takes_value;
use super::host_flags::{is_for_the_host, is_sanitizer_flag};
use crate::arch::Arch;
use crate::gpu;
use crate::passes::{self, LdsMode, Pass, Settings};

/// Flags after which no host link happens.
#[rustfmt::skip]
const STOPS_BEFORE_LINKING: &[&str] = &[
    "-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only", "--precompile", "--analyze",
    "--emit-static-lib", "--cuda-device-only", "--offload-device-only",
];

const GPU_SOURCES: &[&str] = &["hip", "cu"];
const CPP_SOURCES: &[&str] = &["cpp", "cc", "cxx", "c++", "C"];

/// Whose habits to follow where the two differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Driver {
    /// Compiles C++ files as HIP, whatever their name suggests.
    Hipcc,
    Clang,
}

#[derive(Debug)]
pub(super) enum Arg {
    Flag(OsString),
    /// The argument after a flag that takes one.
    Value(OsString),
    Input(OsString, Language),
}

#[derive(Clone, Debug)]
pub(super) enum Language {
    /// HIP or CUDA, whichever the architecture calls for.
    Gpu,
    /// C++ that may hold kernels if the driver is hipcc.
    ByDriver,
    /// A value for `-x`, where `none` lets clang decide.
    Named(String),
}

#[derive(Debug)]
pub(super) struct Request {
    /// What clang is to see of the user's arguments, in order.
    pub(super) args: Vec<Arg>,
    /// At least one.
    pub(super) archs: Vec<Arch>,
    pub(super) names_architecture: bool,
    pub(super) checked: bool,
    pub(super) passes: Vec<Pass>,
    pub(super) lds: LdsMode,
    pub(super) relocatable_device_code: bool,
    pub(super) has_full_debug_info: bool,
    pub(super) has_optimization_level: bool,
    /// With LLVM's own runtime.
    pub(super) uses_openmp: bool,
    /// For the GPU, its `target` regions. `hipsan cc` settles it.
    pub(super) is_offloading: bool,
    pub(super) driver: Driver,
    has_inputs: bool,
    stops_before_linking: bool,
    /// The user's `-x` that is in force.
    language: Option<Language>,
}

impl Request {
    pub(super) fn parse(args: Vec<OsString>) -> Result<Self> {
        let (mut archs, args) = take_architectures(args)?;
        let names_architecture = !archs.is_empty();
        if !names_architecture {
            archs = gpu::default_architectures();
        }
        let mut request = Self {
            args: Vec::new(),
            archs,
            names_architecture,
            checked: true,
            passes: Pass::ALL.into(),
            lds: LdsMode::default(),
            relocatable_device_code: false,
            has_full_debug_info: false,
            has_optimization_level: false,
            uses_openmp: false,
            is_offloading: false,
            driver: Driver::Hipcc,
            has_inputs: false,
            stops_before_linking: false,
            language: None,
        };
        let mut args = args.into_iter();
        while let Some(arg) = args.next() {
            let text = arg.to_string_lossy().into_owned();
            if text == "-" || !text.starts_with('-') {
                request.add_input(arg);
            } else if takes_value(&text) {
                let value = args
                    .next()
                    .with_context(|| format!("{text} needs a value"))?;
                request.add_flag_with_value(&text, value);
            } else if !request.take_own_flag(&text)? {
                request.note_flag(&text);
                if is_for_the_host(&text) {
                    request.args.push(Arg::Flag("-Xarch_host".into()));
                }
                request.args.push(Arg::Flag(arg));
            }
        }
        request.place_sanitizers();
        Ok(request)
    }

    /// The value of `-x` for an input, or `None` if it may hold kernels.
    pub(super) fn host_language<'a>(&self, language: &'a Language) -> Option<&'a str> {
        match language {
            Language::Named(name) => Some(name),
            Language::ByDriver if self.driver == Driver::Clang => Some("c++"),
            Language::ByDriver | Language::Gpu => None,
        }
    }

    /// ASan is for the host alone, unless this is a plain build for AMD's own device ASan. With
    /// `-fno-gpu-sanitize` clang 22 would drop the optimisation level, the macros and our plugin
    /// from the device's compilation.
    fn place_sanitizers(&mut self) {
        let has_xnack = self.archs.iter().any(Arch::has_xnack);
        let opts_out = self.has_flag_starting_with("-fno-gpu-sanitize");
        if !self.checked && has_xnack && !opts_out {
            return;
        }
        for arg in std::mem::take(&mut self.args) {
            if let Arg::Flag(flag) = &arg {
                if flag == "-fno-gpu-sanitize" {
                    continue;
                }
                let list = flag
                    .to_str()
                    .and_then(|flag| flag.strip_prefix("-fsanitize="));
                let has_asan =
                    list.is_some_and(|list| list.split(',').any(|name| name == "address"));
                // The device gets its share in another way.
                if has_asan || self.checked && flag.to_str().is_some_and(is_sanitizer_flag) {
                    self.args.push(Arg::Flag("-Xarch_host".into()));
                }
            }
            self.args.push(arg);
        }
    }

    /// What follows `start` in the last flag that begins so.
    pub(super) fn value_after(&self, start: &str) -> Option<&OsStr> {
        self.args.iter().rev().find_map(|arg| match arg {
            Arg::Flag(flag) => flag
                .as_bytes()
                .strip_prefix(start.as_bytes())
                .map(OsStr::from_bytes),
            _ => None,
        })
    }

    pub(super) fn settings(&self) -> Settings {
        let level = self
            .value_after("-O")
            .map_or("3".into(), OsStr::to_string_lossy);
        Settings {
            level: format!("-O{level}"),
            passes: self.passes.clone(),
            lds: self.lds,
            has_full_debug_info: self.has_full_debug_info,
        }
    }

    /// False for queries such as `--version`, where a library of ours would start a link.
    pub(super) fn links(&self) -> bool {
        self.has_inputs && !self.stops_before_linking
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = (&Path, &Language)> {
        self.args.iter().filter_map(|arg| match arg {
            Arg::Input(path, language) => Some((Path::new(path), language)),
            Arg::Flag(_) | Arg::Value(_) => None,
        })
    }

    /// Whether there are sources, none of which may hold kernels, and nothing to link.
    pub(super) fn is_for_the_host_alone(&self) -> bool {
        let is_host_code = |(_, it)| self.host_language(it).is_some_and(|it| it != "none");
        self.has_inputs
            && self.stops_before_linking
            && !self.is_offloading
            && self.inputs().all(is_host_code)
    }

    pub(super) fn has_flag_starting_with(&self, start: &str) -> bool {
        self.value_after(start).is_some()
    }

    fn add_input(&mut self, path: OsString) {
        self.has_inputs = true;
        let language = self
            .language
            .clone()
            .unwrap_or_else(|| match Path::new(&path) {
                path if has_extension(path, GPU_SOURCES) => Language::Gpu,
                path if has_extension(path, CPP_SOURCES) => Language::ByDriver,
                // clang++ would take it for C++.
                path if has_extension(path, &["c"]) => Language::Named("c".into()),
                _ => Language::Named("none".into()),
            });
        self.args.push(Arg::Input(path, language));
    }

    fn set_language(&mut self, name: &str) {
        self.language = match name {
            "none" => None,
            "hip" | "cuda" | "cu" => Some(Language::Gpu),
            _ => Some(Language::Named(name.to_owned())),
        };
    }

    fn add_flag_with_value(&mut self, flag: &str, value: OsString) {
        if flag == "-x" {
            return self.set_language(&value.to_string_lossy());
        }
        self.has_inputs |= flag == "-l";
        self.args
            .extend([Arg::Flag(flag.into()), Arg::Value(value)]);
    }

    /// Handles a flag that clang must not see as it stands. Returns whether `flag` is one.
    fn take_own_flag(&mut self, flag: &str) -> Result<bool> {
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        match name {
            "-fhipsan" => self.checked = true,
            "-fno-hipsan" => self.checked = false,
            "-fhipsan-lds" => self.lds = passes::parse(name, value)?,
            "-fhipsan-driver" => self.driver = passes::parse(name, value)?,
            "-fhipsan-passes" => {
                let names = value.split(',');
                self.passes = names
                    .map(|pass| passes::parse(name, pass))
                    .collect::<Result<_>>()?;
            }
            // It is the only way that we write SPIR-V.
            "-use-spirv-backend" => {}
            "--genco" => {
                self.stops_before_linking = true;
                self.args.push(Arg::Flag("--cuda-device-only".into()));
            }
            _ if flag.starts_with("-x") => self.set_language(&flag[2..]),
            _ if name.starts_with("-fhipsan") || name.starts_with("-fno-hipsan") => bail!(
                "unknown option {flag}; hipsan's are -fno-hipsan, -fhipsan-lds=native|heap, \
                 -fhipsan-driver=hipcc|clang and -fhipsan-passes=LIST"
            ),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn note_flag(&mut self, flag: &str) {
        match flag {
            "-fgpu-rdc" | "-fcuda-rdc" => self.relocatable_device_code = true,
            "-fno-gpu-rdc" | "-fno-cuda-rdc" => self.relocatable_device_code = false,
            "-fopenmp" | "-fopenmp=libomp" => self.uses_openmp = true,
            "-fno-openmp" => self.uses_openmp = false,
            "-g" | "-g2" | "-g3" | "-ggdb" | "-ggdb2" | "-ggdb3" => self.has_full_debug_info = true,
            "-g0" | "-g1" | "-ggdb0" | "-ggdb1" | "-gmlt" => self.has_full_debug_info = false,
            _ if flag.starts_with("-gline-") => self.has_full_debug_info = false,
            _ if flag.starts_with("-O") => self.has_optimization_level = true,
            _ if flag.starts_with("-l") => self.has_inputs = true,
            _ => self.stops_before_linking |= STOPS_BEFORE_LINKING.contains(&flag),
        }
    }
}

pub(crate) fn is_gpu_source(path: &Path) -> bool {
    has_extension(path, GPU_SOURCES) || has_extension(path, CPP_SOURCES)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| extensions.contains(&extension))
}
