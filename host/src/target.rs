//! AMD's target ids, such as `gfx942:xnack+`, and which code runs on which device.

use std::fmt;

use hipsan_abi::gpus::Arch;

/// The generic targets of GPUs that are too old for the emulator's table, with the processors that
/// run their code. From LLVM's *User Guide for AMDGPU Backend*.
#[rustfmt::skip]
const OLD_FAMILIES: [(&str, &[&str]); 2] = [
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
];

/// HIP compiles such code for whatever device it finds.
const SPIRV: &str = "amdgcnspirv";

/// A processor, and the features that are fixed: code that leaves one out runs with either setting.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target(String);

impl Target {
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// The id in a longer name, such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack+`.
    pub fn named_in(text: &[u8]) -> Option<Self> {
        let rest = &text[memchr::memmem::find(text, b"-amd-amdhsa-")?..];
        if rest.ends_with(SPIRV.as_bytes()) {
            return Some(Self::new(SPIRV));
        }
        let id = rest[memchr::memmem::find(rest, b"gfx")?..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"-:+".contains(byte));
        Some(Self(id.map(|&byte| char::from(byte)).collect()))
    }

    pub fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    pub fn is_spirv(&self) -> bool {
        self.0 == SPIRV
    }

    /// Whether code for this target runs on `device`. A feature that either leaves out is no obstacle.
    pub fn runs_on(&self, device: &Self) -> bool {
        let (own, other) = (self.processor(), device.processor());
        let is_in_family = Arch::running(own).any(|arch| arch.name() == other)
            || OLD_FAMILIES
                .iter()
                .any(|(generic, members)| *generic == own && members.contains(&other));
        let is_opposed =
            |(name, is_on): (&str, bool)| device.features().any(|it| it == (name, !is_on));
        (own == other || own == SPIRV || is_in_family) && !self.features().any(is_opposed)
    }

    fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        let features = self.0.split(':').skip(1);
        features.map(|feature| (feature.trim_end_matches(['+', '-']), feature.ends_with('+')))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_on_its_processor_or_family_unless_a_feature_is_opposed() {
        let runs = |code, device| Target::new(code).runs_on(&Target::new(device));
        let device = "gfx942:sramecc+:xnack-";
        for code in ["gfx942", "gfx942:xnack-", device, "gfx9-4-generic", SPIRV] {
            assert!(runs(code, device), "{code}");
        }
        for code in [
            "gfx90a",
            "gfx942:xnack+",
            "gfx942:sramecc-:xnack-",
            "gfx9-generic",
            "gfx9-4-generic:xnack+",
        ] {
            assert!(!runs(code, device), "{code}");
        }
        assert!(runs("gfx11-generic", "gfx1151") && runs("gfx90a:xnack+", "gfx90a"));
        assert!(!runs("gfx1100", "gfx1101"));
    }

    #[test]
    fn an_id_is_found_in_the_name_of_a_bundles_entry() {
        let named = |name: &str| Target::named_in(name.as_bytes()).map(|id| id.to_string());
        let id = "gfx9-4-generic:xnack+";
        assert_eq!(
            named(&format!("hipv4-amdgcn-amd-amdhsa--{id}")).unwrap(),
            id
        );
        assert_eq!(named("hip-spirv64-amd-amdhsa--amdgcnspirv").unwrap(), SPIRV);
        assert_eq!(named("host-x86_64-unknown-linux-gnu-"), None);
    }
}
