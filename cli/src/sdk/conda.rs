//! Installs conda-forge packages into a folder of their own.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dependencies {
    Install,
    Skip,
}

pub(super) fn create(prefix: &Path, packages: &[&str], dependencies: Dependencies) -> Result<()> {
    let tool = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| process::which(name.as_ref()))
        .context("micromamba is not on PATH; install it and try again")?;
    let mut command = Command::new(&tool);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
    ]);
    command.arg("--prefix").arg(prefix).args(packages);
    if dependencies == Dependencies::Skip {
        command.arg("--no-deps");
    }
    // Progress bars are for a terminal; in a log they are noise.
    if !io::stderr().is_terminal() {
        return process::capture(&mut command).map(drop);
    }
    let status = command.stdin(Stdio::null()).stdout(io::stderr()).status()?;
    ensure!(status.success(), "{} failed ({status})", tool.display());
    Ok(())
}
