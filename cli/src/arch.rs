//! GPU architecture names.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use hipsan_abi::gpus;
use hipsan_host::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    Amd,
    Nvidia,
}

/// A processor with optional target features, as in `gfx942:xnack-` or `sm_90`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Arch(String);

impl Arch {
    /// What to build for and emulate when nothing says otherwise.
    pub(crate) fn fallback() -> Self {
        Self(gpus::Arch::ALL[0].to_string())
    }

    pub(crate) fn emulated() -> impl Iterator<Item = Self> {
        gpus::Arch::ALL.iter().map(|arch| Self(arch.to_string()))
    }

    /// Whether code that was built for this runs on `device`.
    pub(crate) fn runs_on(&self, device: &Self) -> bool {
        Target::new(&self.0).runs_on(&Target::new(&device.0))
    }

    /// The name without target features.
    pub(crate) fn processor(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(name, _)| name)
    }

    pub(crate) fn vendor(&self) -> Vendor {
        if self.0.starts_with("sm_") {
            Vendor::Nvidia
        } else {
            Vendor::Amd
        }
    }

    pub(crate) fn is_spirv(&self) -> bool {
        Target::new(&self.0).is_spirv()
    }

    pub(crate) fn has_xnack(&self) -> bool {
        self.xnack() == Some(true)
    }

    /// `None` if the name leaves it open.
    pub(crate) fn xnack(&self) -> Option<bool> {
        let mut features = self.0.split(':');
        features.find_map(|feature| Some(feature.strip_prefix("xnack")? == "+"))
    }

    /// The emulator's row for it, or for the first GPU of its family if it is a generic target.
    pub(crate) fn row(&self) -> Option<&'static gpus::Row> {
        gpus::Arch::running(self.processor())
            .next()
            .map(gpus::Arch::row)
    }

    /// Beyond the emulator's table, gfx10 and later run waves of 32 lanes, and older GPUs of 64.
    pub(crate) fn wavefront_size(&self) -> u32 {
        let by_name = if self.0.starts_with("gfx1") { 32 } else { 64 };
        self.row().map_or(by_name, |row| row.features.wave_size)
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if !name.starts_with("gfx") && !name.starts_with("sm_") && !Target::new(name).is_spirv() {
            bail!("unknown architecture `{name}`; give a name such as gfx942 or sm_90");
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The names, separated by commas.
pub(crate) fn list(archs: &[Arch]) -> String {
    let names: Vec<_> = archs.iter().map(Arch::to_string).collect();
    names.join(", ")
}

/// The names of the emulated GPUs that have some feature, from the oldest on.
pub(crate) fn list_emulated(is_wanted: impl Fn(&gpus::Features) -> bool) -> String {
    let wanted = gpus::Arch::ALL.iter().filter(|it| is_wanted(it.features()));
    let mut names = Vec::from_iter(wanted.map(|arch| arch.name()));
    names.sort_by_key(|name| (name.len(), *name));
    names.join(", ")
}
