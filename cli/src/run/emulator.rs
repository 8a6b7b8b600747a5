//! The options of `hipsan run` that only the emulator has.

use std::fs::File;
use std::path::{self, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hipsan_host::Options;

#[derive(clap::Args)]
#[command(next_help_heading = "Emulator")]
pub(super) struct EmulatorOptions {
    /// Write what each kernel executed to FILE, one JSON line a kernel
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// How many GPUs to emulate [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    gpus: Option<u8>,
    /// End the run when a kernel takes longer than this, and say where its waves are
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds above 0, such as 30 or 0.5")
}

impl EmulatorOptions {
    /// For a run on a GPU, which would ignore them in silence.
    pub(super) fn refuse(&self, options: &Options) -> Result<()> {
        options.refuse_emulator_checks()?;
        let given = [
            ("--stats", self.stats.is_some()),
            ("--gpus", self.gpus.is_some()),
            ("--timeout", self.timeout.is_some()),
        ];
        if let Some((flag, _)) = given.iter().find(|(_, is_given)| *is_given) {
            bail!("{flag} does not work on a real GPU; leave it out, or use --device emulator");
        }
        Ok(())
    }

    pub(super) fn pass_to(&self, command: &mut Command) -> Result<()> {
        if let Some(stats) = &self.stats {
            // A run with no launch must not leave an earlier run's figures.
            File::create(stats).with_context(|| format!("cannot write {}", stats.display()))?;
            command.env("HIPSAN_EMULATOR_STATS", path::absolute(stats)?);
        }
        if let Some(gpus) = self.gpus {
            command.env("HIPSAN_EMULATOR_GPUS", gpus.to_string());
        }
        if let Some(timeout) = self.timeout {
            command.env("HIPSAN_EMULATOR_TIMEOUT", timeout.as_secs_f64().to_string());
        }
        Ok(())
    }
}
