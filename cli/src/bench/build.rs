//! Builds one variant of the program, and times the device's share of that.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::results::{Device, Variant};
use crate::arch::{self, Arch};
use crate::console::say;
use crate::process::{joined, own_executable};
use crate::{cc, child, gpu, sdk};

const TIMER: &str = include_str!("timer.cpp");

pub(super) struct Recipe {
    pub(super) arch: Arch,
    /// The user's arguments, without the architecture.
    program: Vec<OsString>,
    module: Option<Vec<OsString>>,
}

pub(super) struct Built {
    pub(super) program: PathBuf,
    pub(super) module: Option<PathBuf>,
    /// Processor time.
    pub(super) device_compile_ms: f64,
}

impl Recipe {
    pub(super) fn new(program: &[OsString], module: Option<&[OsString]>) -> Result<Self> {
        let mut archs = Vec::new();
        let mut take = |given: &[OsString]| {
            let (named, args) = cc::take_architectures(cc::expand_response_files(given.to_vec())?)?;
            for flag in ["-o", "-c", "-S", "-E", "--genco", "-fno-hipsan"] {
                ensure!(
                    !args.contains(&flag.into()),
                    "bench builds and runs whole programs of its own; leave out {flag}"
                );
            }
            archs.extend(named);
            Ok(args)
        };
        let (program, module) = (take(program)?, module.map(take).transpose()?);
        archs.dedup();
        ensure!(
            archs.len() <= 1,
            "bench measures one architecture at a time, and was given {}",
            arch::list(&archs)
        );
        let arch = archs.into_iter().chain(gpu::usable_architectures()).next();
        Ok(Self {
            arch: arch.unwrap_or_else(Arch::fallback),
            program,
            module,
        })
    }

    pub(super) fn require_asan_support(&self) -> Result<()> {
        // It needs XNACK.
        let processor = self.arch.processor();
        ensure!(
            self.arch
                .row()
                .is_some_and(|row| row.features.has_xnack_and_ecc),
            "ROCm's ASan does not support {processor}; it has {}",
            arch::list_emulated(|features| features.has_xnack_and_ecc)
        );
        Ok(())
    }

    /// Builds it in `folder`, unless an earlier call has.
    pub(super) fn build(&self, variant: Variant, device: Device, folder: &Path) -> Result<Built> {
        let program = folder.join(variant.to_string());
        let module = self.module.as_ref().map(|_| program.with_extension("co"));
        // A finished build leaves its recipe, and then its time.
        let note = program.with_extension("built");
        let recipe = format!(
            "{} {device:?} {:?} {:?}\n",
            self.arch, self.program, self.module
        );
        let kept = fs::read_to_string(&note).ok().filter(|_| program.exists());
        let kept = kept.and_then(|kept| kept.strip_prefix(&recipe)?.parse().ok());
        let device_compile_ms = if let Some(time) = kept {
            say!("running {}, as it was built before", program.display());
            time
        } else {
            say!("building and running the {variant} program");
            write(&note, "")?;
            let mut args = self.program.clone();
            if device == Device::Gpu {
                let timer = folder.join("timer.cpp");
                write(&timer, TIMER)?;
                args.extend(["-xc++".into(), timer.into()]);
            }
            let mut time = self.compile(variant, args, &program)?;
            if let Some((args, module)) = self.module.as_deref().zip(module.as_deref()) {
                time += self.compile(variant, [args, &["--genco".into()]].concat(), module)?;
            }
            write(&note, &format!("{recipe}{time}"))?;
            time
        };
        Ok(Built {
            program,
            module,
            device_compile_ms,
        })
    }

    /// Returns the milliseconds of processor time that went into device code.
    fn compile(&self, variant: Variant, mut args: Vec<OsString>, output: &Path) -> Result<f64> {
        let report = output.with_extension("jobs");
        // clang appends to it.
        write(&report, "")?;
        args.extend(self.flags(variant)?);
        args.extend([
            "-o".into(),
            output.into(),
            joined("-fproc-stat-report=", &report),
        ]);
        let compiler = || -> Result<Command> {
            let mut command = Command::new(own_executable()?);
            command.arg("cc").args(&args).stdin(Stdio::null());
            Ok(command)
        };
        ensure!(
            child::run(&mut compiler()?)?.success(),
            "the {variant} program did not build"
        );
        let listing = compiler()?.arg("-###").output()?.stderr;
        let times = fs::read_to_string(&report).context("clang did not report its times")?;
        Ok(device_milliseconds(
            &String::from_utf8_lossy(&listing),
            &times,
        ))
    }

    fn flags(&self, variant: Variant) -> Result<Vec<OsString>> {
        let arch = |name: &str| joined("--offload-arch=", name);
        let processor = self.arch.processor();
        Ok(match variant {
            Variant::Plain => vec![arch(&self.arch.to_string()), "-fno-hipsan".into()],
            Variant::Checked => vec![arch(&self.arch.to_string())],
            Variant::Asan => {
                vec![
                    arch(&format!("{processor}:xnack+")),
                    "-fno-hipsan".into(),
                    "-fsanitize=address".into(),
                    joined("--rocm-device-lib-path=", sdk::asan_device_libraries()?),
                ]
            }
        })
    }
}

fn write(file: &Path, text: &str) -> Result<()> {
    fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

/// `listing` has a line for each of clang's jobs, and `times` has a line that ends in its total
/// microseconds, its user time and its memory.
fn device_milliseconds(listing: &str, times: &str) -> f64 {
    let is_for_device = |job: &str| {
        // The last links OpenMP's device code, and then the host's, which is quick.
        [
            "\"-fcuda-is-device\"",
            "\"elf64_amdgpu\"",
            "\"-fopenmp-is-target-device\"",
            "clang-linker-wrapper\"",
        ]
        .iter()
        .any(|flag| job.contains(flag))
    };
    let jobs = listing.lines().filter(|line| line.starts_with(" \""));
    let microseconds: u64 = jobs
        .zip(times.lines())
        .filter(|(job, _)| is_for_device(job))
        .filter_map(|(_, time)| time.rsplit(',').nth(2)?.parse::<u64>().ok())
        .sum();
    microseconds as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_devices_jobs_count() {
        let listing = "clang version 22\n \"clang\" \"-fcuda-is-device\"\n \
                       \"lld\" \"elf64_amdgpu\"\n \"clang\" \"-cc1\"\n";
        let times =
            "\"clang\",\"a,b\",2000,1,1\n\"lld\",\"a,b\",500,1,1\n\"clang\",\"a,b\",9000,1,1\n";
        assert_eq!(device_milliseconds(listing, times), 2.5);
    }
}
