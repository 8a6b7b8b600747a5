//! Decides what a program's kernels run on.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use hipsan_host::fatbin;

use crate::arch::{self, Arch};
use crate::gpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Choice {
    /// A GPU if there is one that can run the program, else the emulator
    Auto,
    Gpu,
    Emulator,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Device {
    AmdGpu,
    Emulator(Arch),
}

/// The GPU code in a program. A script or a test driver has none, though its children may.
#[derive(Default)]
pub(super) struct Code {
    archs: Vec<Arch>,
}

impl Code {
    pub(super) fn of(program: &Path) -> Self {
        let file = fs::read(program).unwrap_or_default();
        let mut archs = Vec::new();
        for object in fatbin::code_objects(&file).unwrap_or_default() {
            archs.extend(
                object
                    .arch
                    .parse()
                    .ok()
                    .filter(|arch| !archs.contains(arch)),
            );
        }
        Self { archs }
    }

    fn may_run_on(&self, arch: &Arch) -> bool {
        self.archs.is_empty()
            || self
                .archs
                .iter()
                .any(|own| own.processor() == arch.processor())
    }
}

/// The GPUs that this process can use.
pub(super) struct Machine {
    amd: Vec<Arch>,
}

impl Machine {
    pub(super) fn detect() -> Self {
        Self {
            amd: if gpu::amd_is_usable() {
                gpu::amd_architectures()
            } else {
                Vec::new()
            },
        }
    }

    pub(super) fn choose(
        &self,
        choice: Choice,
        wanted: Option<&Arch>,
        code: &Code,
    ) -> Result<Device> {
        let suits = |gpu: &Arch| {
            code.may_run_on(gpu) && wanted.is_none_or(|arch| arch.processor() == gpu.processor())
        };
        match choice {
            Choice::Gpu if self.amd.is_empty() => {
                bail!("there is no usable AMD GPU; see `hipsan doctor`, or use --device emulator")
            }
            Choice::Gpu => Ok(Device::AmdGpu),
            Choice::Auto if self.amd.iter().any(suits) => Ok(Device::AmdGpu),
            Choice::Auto | Choice::Emulator => emulated(wanted, code).map(Device::Emulator),
        }
    }
}

fn emulated(wanted: Option<&Arch>, code: &Code) -> Result<Arch> {
    let known = arch::EMULATED.join(", ");
    let built = arch::list(&code.archs);
    if let Some(arch) = wanted {
        ensure!(
            arch.is_emulated(),
            "the emulator has no {arch}; give --arch one of: {known}"
        );
        ensure!(
            code.may_run_on(arch),
            "the program was built for {built}; build it with --offload-arch={arch}"
        );
        return Ok(arch.clone());
    }
    if code.archs.is_empty() {
        return Ok(Arch::fallback());
    }
    code.archs.iter().find(|arch| arch.is_emulated()).cloned().with_context(|| {
        format!(
            "the program was built for {built}, and the emulator has only {known}; build it with \
             --offload-arch={}",
            Arch::fallback()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archs(names: &[&str]) -> Vec<Arch> {
        names.iter().map(|name| name.parse().unwrap()).collect()
    }

    fn choose(gpus: &[&str], choice: Choice, built: &[&str]) -> Result<Device> {
        let code = Code {
            archs: archs(built),
        };
        Machine { amd: archs(gpus) }.choose(choice, None, &code)
    }

    #[test]
    fn auto_takes_a_gpu_only_if_the_program_has_code_for_it() {
        let emulator = Device::Emulator(Arch::fallback());
        let on_gfx90a = |choice, built| choose(&["gfx90a"], choice, built).unwrap();
        assert_eq!(
            on_gfx90a(Choice::Auto, &["gfx942", "gfx90a"]),
            Device::AmdGpu
        );
        assert_eq!(on_gfx90a(Choice::Auto, &[]), Device::AmdGpu);
        assert_eq!(on_gfx90a(Choice::Auto, &["gfx942"]), emulator);
        assert_eq!(on_gfx90a(Choice::Emulator, &["gfx90a", "gfx942"]), emulator);
    }

    #[test]
    fn asking_for_an_absent_gpu_is_an_error() {
        let error = choose(&[], Choice::Gpu, &["gfx942"]).unwrap_err();
        assert!(error.to_string().contains("--device emulator"), "{error}");
    }
}
