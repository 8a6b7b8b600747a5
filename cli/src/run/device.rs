//! Decides what a program's kernels run on.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use hipsan_host::{MappedFile, fatbin};

use crate::arch::{self, Arch, Vendor};
use crate::gpu;
use crate::libraries::Library;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Choice {
    /// A GPU if there is one that can run the program, else the emulator
    Auto,
    Gpu,
    Emulator,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Device {
    Gpu(Vendor),
    /// With no architecture, each process gets one that its own code runs on.
    Emulator(Option<Arch>),
}

/// The GPU code in a program.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Code {
    /// A script or a test driver has none, though its children may.
    Unknown,
    Amd(Vec<Arch>),
    Nvidia,
}

impl Code {
    pub(super) fn of(program: &Path) -> Self {
        let Ok(file) = MappedFile::open(program) else {
            return Self::Unknown;
        };
        if fatbin::has_nvidia_code(&file) {
            return Self::Nvidia;
        }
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
        archs
            .extend(fatbin::spirv_target(&file).and_then(|it| it.to_string().parse::<Arch>().ok()));
        if archs.is_empty() {
            Self::Unknown
        } else {
            Self::Amd(archs)
        }
    }

    fn may_run_on(&self, arch: &Arch) -> bool {
        match self {
            Self::Unknown => true,
            Self::Amd(own) => own.iter().any(|own| own.runs_on(arch)),
            Self::Nvidia => arch.vendor() == Vendor::Nvidia,
        }
    }
}

/// The GPUs that this process can use.
#[derive(Default)]
pub(super) struct Machine {
    amd: Vec<Arch>,
    has_nvidia_gpu: bool,
    has_nvidia_runtime: bool,
}

impl Machine {
    pub(super) fn detect() -> Self {
        Self {
            amd: gpu::usable_amd_architectures(),
            has_nvidia_gpu: gpu::nvidia_is_present(),
            has_nvidia_runtime: Library::CudaRuntime.find().is_ok(),
        }
    }

    pub(super) fn choose(
        &self,
        choice: Choice,
        wanted: Option<&Arch>,
        code: &Code,
    ) -> Result<Device> {
        if let Some(arch) = wanted.filter(|arch| !code.may_run_on(arch)) {
            bail!("the program has no code for {arch}; build it with --offload-arch={arch}");
        }
        if *code == Code::Nvidia || wanted.is_some_and(|arch| arch.vendor() == Vendor::Nvidia) {
            return self.nvidia(choice);
        }
        let suits =
            |gpu: &Arch| code.may_run_on(gpu) && wanted.is_none_or(|arch| arch.runs_on(gpu));
        let nvidia_may_do = self.has_nvidia_gpu
            && self.has_nvidia_runtime
            && *code == Code::Unknown
            && wanted.is_none();
        match choice {
            Choice::Gpu if !self.amd.is_empty() => Ok(Device::Gpu(Vendor::Amd)),
            Choice::Auto if self.amd.iter().any(suits) => Ok(Device::Gpu(Vendor::Amd)),
            Choice::Gpu | Choice::Auto if nvidia_may_do => Ok(Device::Gpu(Vendor::Nvidia)),
            Choice::Gpu => {
                bail!("there is no usable AMD GPU; see `hipsan doctor`, or use --device emulator")
            }
            Choice::Auto | Choice::Emulator => emulated(wanted, code).map(Device::Emulator),
        }
    }

    fn nvidia(&self, choice: Choice) -> Result<Device> {
        let advice = format!(
            "build it with --offload-arch={} for the emulator",
            Arch::fallback()
        );
        ensure!(
            choice != Choice::Emulator,
            "NVIDIA code cannot be emulated; {advice}"
        );
        ensure!(
            self.has_nvidia_gpu,
            "there is no NVIDIA GPU; run the program on a machine that has one, or {advice}"
        );
        Ok(Device::Gpu(Vendor::Nvidia))
    }
}

fn emulated(wanted: Option<&Arch>, code: &Code) -> Result<Option<Arch>> {
    let known = arch::list_emulated(|_| true);
    if let Some(arch) = wanted {
        ensure!(
            arch.row().is_some(),
            "the emulator has no {arch}; give --arch one of: {known}"
        );
    } else if let Code::Amd(archs) = code {
        ensure!(
            Arch::emulated().any(|arch| code.may_run_on(&arch)),
            "the program was built for {}, and the emulator has only {known}; build it with \
             --offload-arch={}",
            arch::list(archs),
            Arch::fallback()
        );
    }
    Ok(wanted.cloned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMD: Device = Device::Gpu(Vendor::Amd);
    const NVIDIA: Device = Device::Gpu(Vendor::Nvidia);

    fn archs(names: &[&str]) -> Vec<Arch> {
        names.iter().map(|name| name.parse().unwrap()).collect()
    }

    fn emulator() -> Device {
        Device::Emulator(None)
    }

    #[test]
    fn auto_takes_an_amd_gpu_only_if_the_program_has_code_for_it() {
        let machine = Machine {
            amd: archs(&["gfx90a"]),
            ..Machine::default()
        };
        let choose = |choice, code| machine.choose(choice, None, &code).unwrap();
        let both = || Code::Amd(archs(&["gfx90a", "gfx942"]));
        assert_eq!(choose(Choice::Auto, both()), AMD);
        assert_eq!(choose(Choice::Auto, Code::Unknown), AMD);
        assert_eq!(
            choose(Choice::Auto, Code::Amd(archs(&["gfx942"]))),
            emulator()
        );
        assert_eq!(
            choose(Choice::Auto, Code::Amd(archs(&["gfx11-generic"]))),
            emulator()
        );
        assert_eq!(choose(Choice::Emulator, both()), emulator());
    }

    #[test]
    fn generic_code_runs_on_a_gpu_of_its_family() {
        let machine = Machine {
            amd: archs(&["gfx1151"]),
            ..Machine::default()
        };
        let code = Code::Amd(archs(&["gfx11-generic"]));
        assert_eq!(machine.choose(Choice::Auto, None, &code).unwrap(), AMD);
        let generic = "gfx11-generic".parse().unwrap();
        assert_eq!(
            machine
                .choose(Choice::Auto, Some(&generic), &Code::Unknown)
                .unwrap(),
            AMD
        );
    }

    #[test]
    fn an_nvidia_gpu_is_the_default_only_once_hipsan_is_built_for_it() {
        let mut machine = Machine {
            has_nvidia_gpu: true,
            ..Machine::default()
        };
        assert_eq!(
            machine.choose(Choice::Auto, None, &Code::Unknown).unwrap(),
            emulator()
        );
        assert_eq!(
            machine.choose(Choice::Auto, None, &Code::Nvidia).unwrap(),
            NVIDIA
        );
        machine.has_nvidia_runtime = true;
        assert_eq!(
            machine.choose(Choice::Auto, None, &Code::Unknown).unwrap(),
            NVIDIA
        );
        let amd_code = Code::Amd(archs(&["gfx942"]));
        assert_eq!(
            machine.choose(Choice::Auto, None, &amd_code).unwrap(),
            emulator()
        );
    }

    #[test]
    fn an_absent_gpu_is_named() {
        let error = |choice, code| Machine::default().choose(choice, None, &code).unwrap_err();
        assert!(
            error(Choice::Gpu, Code::Unknown)
                .to_string()
                .contains("no usable AMD GPU")
        );
        assert!(
            error(Choice::Auto, Code::Nvidia)
                .to_string()
                .contains("no NVIDIA GPU")
        );
    }
}
