//! Starts one of a pack's programs on the machine with the GPU.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hipsan_tests::{Run, Vendor, with_time_limit};

pub(crate) struct Machine {
    pub(crate) pack: PathBuf,
    pub(crate) vendor: Vendor,
    pub(crate) time_limit: u32,
    /// Goes before every program's own command line.
    pub(crate) prefix: Vec<String>,
}

impl Machine {
    /// Runs a command line with the pack's libraries, and these flags of `hipsan run`.
    pub(crate) fn execute(&self, words: &[&Path], flags: &[String]) -> Result<Run> {
        let mut libraries = vec![self.pack.join("lib")];
        libraries.extend(
            env::var_os("LD_LIBRARY_PATH")
                .iter()
                .flat_map(env::split_paths),
        );
        if self.vendor == Vendor::Amd {
            let rocm = env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
            libraries.push(Path::new(&rocm).join("lib"));
        }
        let mut command = with_time_limit(&self.time_limit.to_string());
        command
            .args(&self.prefix)
            .args(words)
            .env("LD_LIBRARY_PATH", env::join_paths(libraries)?);
        Run::directly(&mut command, flags)
    }
}
