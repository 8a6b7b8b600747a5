//! Reads a hipcc or clang++ command line: takes out what is ours, and notes what it asks for.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::arch::Arch;
use crate::gpu;
use crate::passes::{self, LdsMode, Pass};

/// Flags whose value is the next argument, which must not be taken for an input or a flag.
#[rustfmt::skip]
const TAKES_VALUE: &[&str] = &[
    "-o", "--output", "-I", "-D", "-U", "-L", "-l", "-B", "-T", "-u", "-z", "-e", "-rpath",
    "-MF", "-MT", "-MQ", "-MJ", "-include", "-include-pch", "-imacros", "-isystem", "-iquote",
    "-idirafter", "-isysroot", "-iprefix", "-iwithprefix", "-iwithprefixbefore", "-isystem-after",
    "-cxx-isystem", "-ivfsoverlay", "--sysroot", "--config", "--param", "-target", "-mllvm",
    "-dumpdir", "-resource-dir", "-working-directory", "--serialize-diagnostics",
];

/// Flags after which no host link happens.
#[rustfmt::skip]
const STOPS_BEFORE_LINKING: &[&str] = &[
    "-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only", "--precompile", "--analyze",
    "--emit-static-lib", "--cuda-device-only", "--offload-device-only",
];

/// hipcc compiles all of these as HIP, whatever their name suggests.
const GPU_SOURCES: &[&str] = &["hip", "cu", "cpp", "cc", "cxx", "c++", "C"];

#[derive(Debug)]
pub(super) enum Arg {
    /// A flag, or a flag's value.
    Flag(OsString),
    Input(OsString, Language),
}

#[derive(Clone, Debug)]
pub(super) enum Language {
    /// HIP or CUDA, whichever the architecture calls for.
    Gpu,
    /// A value for `-x`, where `none` lets clang decide.
    Named(String),
}

#[derive(Debug)]
pub(super) struct Request {
    /// What clang is to see of the user's arguments, in order.
    pub(super) args: Vec<Arg>,
    pub(super) archs: Vec<Arch>,
    pub(super) checked: bool,
    pub(super) passes: Vec<Pass>,
    pub(super) lds: LdsMode,
    pub(super) relocatable_device_code: bool,
    pub(super) has_full_debug_info: bool,
    pub(super) has_optimization_level: bool,
    has_inputs: bool,
    stops_before_linking: bool,
    /// The user's `-x` that is in force.
    language: Option<Language>,
}

impl Request {
    pub(super) fn parse(args: Vec<OsString>) -> Result<Self> {
        let mut request = Self {
            args: Vec::new(),
            archs: Vec::new(),
            checked: true,
            passes: Pass::ALL.into(),
            lds: LdsMode::default(),
            relocatable_device_code: false,
            has_full_debug_info: false,
            has_optimization_level: false,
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
                request.add_flag_with_value(&text, value)?;
            } else if !request.take_own_flag(&text)? {
                request.note_flag(&text);
                request.args.push(Arg::Flag(arg));
            }
        }
        Ok(request)
    }

    /// False for queries such as `--version`, where a library of ours would start a link.
    pub(super) fn links(&self) -> bool {
        self.has_inputs && !self.stops_before_linking
    }

    pub(super) fn has_flag_starting_with(&self, start: &str) -> bool {
        self.args.iter().any(|arg| {
            matches!(arg, Arg::Flag(flag) if flag.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    }

    fn add_input(&mut self, path: OsString) {
        self.has_inputs = true;
        let language = self
            .language
            .clone()
            .unwrap_or_else(|| match Path::new(&path) {
                path if is_gpu_source(path) => Language::Gpu,
                // clang++ would take it for C++.
                path if path.extension() == Some("c".as_ref()) => Language::Named("c".into()),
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

    fn add_flag_with_value(&mut self, flag: &str, value: OsString) -> Result<()> {
        match flag {
            "--offload-arch" => self.add_archs(&value.to_string_lossy())?,
            "-x" => self.set_language(&value.to_string_lossy()),
            _ => {
                self.has_inputs |= flag == "-l";
                self.args.extend([Arg::Flag(flag.into()), Arg::Flag(value)]);
            }
        }
        Ok(())
    }

    /// Handles a flag that clang must not see as it stands. Returns whether `flag` is one.
    fn take_own_flag(&mut self, flag: &str) -> Result<bool> {
        let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
        match name {
            "-fhipsan" => self.checked = true,
            "-fno-hipsan" => self.checked = false,
            "-fhipsan-lds" => self.lds = passes::parse(name, value)?,
            "-fhipsan-passes" => {
                let names = value.split(',');
                self.passes = names
                    .map(|pass| passes::parse(name, pass))
                    .collect::<Result<_>>()?;
            }
            "--offload-arch" | "--amdgpu-target" | "--cuda-gpu-arch" => self.add_archs(value)?,
            "--genco" => {
                self.stops_before_linking = true;
                self.pass_on(["--cuda-device-only"]);
            }
            // The host may have its own sanitizers. With `-fno-gpu-sanitize` clang 22 would drop
            // the optimisation level, the macros and our plugin from the device's compilation.
            "-fsanitize" if value.split(',').any(|sanitizer| sanitizer == "address") => {
                self.pass_on(["-Xarch_host", flag]);
            }
            "-fno-gpu-sanitize" => {}
            _ if flag.starts_with("-x") => self.set_language(&flag[2..]),
            _ if name.starts_with("-fhipsan") || name.starts_with("-fno-hipsan") => bail!(
                "unknown option {flag}; hipsan's are -fno-hipsan, -fhipsan-lds=native|heap and \
                 -fhipsan-passes=LIST"
            ),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn note_flag(&mut self, flag: &str) {
        match flag {
            "-fgpu-rdc" => self.relocatable_device_code = true,
            "-fno-gpu-rdc" => self.relocatable_device_code = false,
            "-g" | "-g2" | "-g3" | "-ggdb" | "-ggdb2" | "-ggdb3" => self.has_full_debug_info = true,
            "-g0" | "-g1" | "-ggdb0" | "-ggdb1" | "-gmlt" => self.has_full_debug_info = false,
            _ if flag.starts_with("-gline-") => self.has_full_debug_info = false,
            _ if flag.starts_with("-O") => self.has_optimization_level = true,
            _ if flag.starts_with("-l") => self.has_inputs = true,
            _ => self.stops_before_linking |= STOPS_BEFORE_LINKING.contains(&flag),
        }
    }

    fn add_archs(&mut self, list: &str) -> Result<()> {
        for name in list.split(',') {
            let archs = match name {
                "native" => gpu::usable_architectures(),
                _ => vec![name.parse()?],
            };
            ensure!(
                !archs.is_empty(),
                "--offload-arch=native found no GPU; name an architecture, such as gfx942"
            );
            for arch in archs {
                if !self.archs.contains(&arch) {
                    self.archs.push(arch);
                }
            }
        }
        Ok(())
    }

    fn pass_on<const N: usize>(&mut self, flags: [&str; N]) {
        self.args.extend(flags.map(|flag| Arg::Flag(flag.into())));
    }
}

fn takes_value(flag: &str) -> bool {
    // -Xclang, -Xlinker, -Xarch_device, -Xoffload-linker and so on.
    let forwards = flag.starts_with("-X") && !flag.contains('=');
    forwards || matches!(flag, "-x" | "--offload-arch") || TAKES_VALUE.contains(&flag)
}

pub(crate) fn is_gpu_source(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| GPU_SOURCES.contains(&extension))
}
