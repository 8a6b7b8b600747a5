//! What the user asks of the emulator, and the models of GPU that this leaves to choose from.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use hipsan_abi::gpus::{Arch, UnknownArch};
use hipsan_machine::Layout;

use crate::clock::Clock;

const MAX_GPUS: u32 = 16;

pub(crate) struct Settings {
    /// At least one. The first is the default.
    pub(crate) models: Vec<Model>,
    pub(crate) gpus: u32,
    pub(crate) layout: Layout,
    /// How long one kernel may run.
    pub(crate) time_limit: Option<Duration>,
    pub(crate) statistics: Option<PathBuf>,
    pub(crate) clock: Clock,
}

impl Settings {
    /// Takes them from the variables of an environment. An error is a message for the user.
    pub(crate) fn read(variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, String> {
        let given = |name| variable(name).filter(|value| !value.is_empty());
        let text = |name| given(name).map(|value| value.to_string_lossy().into_owned());
        let xnack = text("HSA_XNACK").map(|value| value == "1");
        let archs = text("HIPSAN_EMULATOR_ARCH").map_or(Ok(Arch::ALL.into()), archs_named)?;
        let layout = text("HIPSAN_EMULATOR_LAYOUT").map_or(Ok(Layout::default()), |it| it.parse());
        Ok(Self {
            models: archs
                .into_iter()
                .flat_map(|arch| Model::all(arch, xnack))
                .collect(),
            gpus: text("HIPSAN_EMULATOR_GPUS").map_or(Ok(1), gpu_count)?,
            layout: layout.map_err(|error| format!("HIPSAN_EMULATOR_LAYOUT: {error}"))?,
            time_limit: text("HIPSAN_EMULATOR_TIMEOUT")
                .map(time_limit)
                .transpose()?,
            statistics: given("HIPSAN_EMULATOR_STATS").and_then(|it| std::path::absolute(it).ok()),
            clock: text("HIPSAN_EMULATOR_CLOCK").map_or(Ok(Clock::Real), |it| it.parse())?,
        })
    }
}

/// A generic target names its whole family.
fn archs_named(name: String) -> Result<Vec<Arch>, String> {
    let archs = Vec::from_iter(Arch::running(&name));
    match archs.is_empty() {
        true => Err(format!("cannot emulate `{name}`; {UnknownArch}")),
        false => Ok(archs),
    }
}

fn gpu_count(text: String) -> Result<u32, String> {
    let count = text.parse().ok().filter(|it| (1..=MAX_GPUS).contains(it));
    count.ok_or_else(|| format!("cannot emulate `{text}` GPUs; ask for 1 to {MAX_GPUS}"))
}

fn time_limit(text: String) -> Result<Duration, String> {
    let seconds = text.parse().ok();
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.ok_or_else(|| format!("`{text}` is not a time limit; give a number of seconds"))
}

/// An architecture, with the features that its target id has.
#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub(crate) arch: Arch,
    /// Whether kernels reach pageable host memory.
    pub(crate) has_xnack: bool,
    /// It changes nothing but the code objects that HIP accepts.
    pub(crate) has_ecc: bool,
}

impl Model {
    fn all(arch: Arch, xnack: Option<bool>) -> impl Iterator<Item = Self> {
        let exists = move |model: &Self| match arch.features().has_xnack_and_ecc {
            true => xnack.is_none_or(|wanted| wanted == model.has_xnack),
            false => !model.has_xnack && !model.has_ecc,
        };
        [(false, true), (true, true), (false, false), (true, false)]
            .map(|(has_xnack, has_ecc)| Self {
                arch,
                has_xnack,
                has_ecc,
            })
            .into_iter()
            .filter(exists)
    }

    /// What follows the processor in its target id: ECC and then XNACK, where it has them.
    pub(crate) fn suffixes(self) -> [&'static str; 2] {
        match self.arch.features().has_xnack_and_ecc {
            true => [
                if self.has_ecc {
                    ":sramecc+"
                } else {
                    ":sramecc-"
                },
                if self.has_xnack { ":xnack+" } else { ":xnack-" },
            ],
            false => ["", ""],
        }
    }

    /// The names of its instruction sets: its own, and that of its generic target.
    pub(crate) fn isas(self) -> impl Iterator<Item = String> {
        let suffix = self.suffixes().concat();
        self.arch
            .processors()
            .map(move |it| format!("{ISA_PREFIX}{}{suffix}", it.name))
    }
}

/// What the name of an instruction set has before the target id.
pub(crate) const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// Its target id.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.arch, self.suffixes().concat())
    }
}
