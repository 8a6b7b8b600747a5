//! Builds one variant of the program, and times the device's share of that.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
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
    /// The user's, without the architecture.
    args: Vec<OsString>,
}

impl Recipe {
    pub(super) fn new(given: &[OsString]) -> Result<Self> {
        let (archs, args) = cc::take_architectures(cc::expand_response_files(given.to_vec())?)?;
        for flag in ["-o", "-c", "-S", "-E", "--genco", "-fno-hipsan"] {
            ensure!(
                !args.contains(&flag.into()),
                "bench builds and runs whole programs of its own; leave out {flag}"
            );
        }
        ensure!(
            archs.len() <= 1,
            "bench measures one architecture at a time, and was given {}",
            arch::list(&archs)
        );
        let arch = archs.into_iter().chain(gpu::usable_architectures()).next();
        Ok(Self {
            arch: arch.unwrap_or_else(Arch::fallback),
            args,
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

    /// Returns the milliseconds of processor time that went into device code.
    pub(super) fn build_unless_kept(
        &self,
        variant: Variant,
        device: Device,
        program: &Path,
    ) -> Result<f64> {
        // A finished build leaves its recipe, and then its time.
        let note = program.with_extension("built");
        let recipe = format!("{} {:?}\n", self.arch, self.args);
        let kept = fs::read_to_string(&note).ok().filter(|_| program.exists());
        if let Some(time) = kept.and_then(|kept| kept.strip_prefix(&recipe)?.parse().ok()) {
            say!("running {}, as it was built before", program.display());
            return Ok(time);
        }
        say!("building and running the {variant} program");
        let write = |text: String| {
            fs::write(&note, text).with_context(|| format!("cannot write {}", note.display()))
        };
        write(String::new())?;
        let time = self.build(variant, device, program)?;
        write(format!("{recipe}{time}"))?;
        Ok(time)
    }

    fn build(&self, variant: Variant, device: Device, program: &Path) -> Result<f64> {
        let mut args = self.args.clone();
        args.extend(self.flags(variant)?);
        if device == Device::Gpu {
            args.extend(timer_flags(&program.with_extension("cpp"))?);
        }
        let report = program.with_extension("jobs");
        // clang appends to it.
        fs::write(&report, "")?;
        args.extend([
            "-o".into(),
            program.into(),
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

/// Links the timer into the program, in front of HIP's launch calls.
fn timer_flags(source: &Path) -> Result<Vec<OsString>> {
    fs::write(source, TIMER).with_context(|| format!("cannot write {}", source.display()))?;
    let calls = [
        "hipLaunchKernel",
        "hipLaunchKernel_spt",
        "hipLaunchCooperativeKernel",
    ];
    let wraps = calls.map(|call| format!("-Wl,--wrap={call}").into());
    Ok([vec!["-xc++".into(), source.into()], wraps.into()].concat())
}

/// `listing` has a line for each of clang's jobs, and `times` has a line that ends in its total
/// microseconds, its user time and its memory.
fn device_milliseconds(listing: &str, times: &str) -> f64 {
    let is_for_device = |job: &str| {
        ["\"-fcuda-is-device\"", "\"elf64_amdgpu\""]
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
