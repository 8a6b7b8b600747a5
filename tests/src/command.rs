//! Finds the `hipsan` command that was built with the tests.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

/// A test is `target/release/deps/NAME-HASH`, and the command is `target/release/hipsan`.
pub fn hipsan_path() -> Result<PathBuf> {
    let test = env::current_exe()?;
    let path = test
        .ancestors()
        .nth(2)
        .context("the test is not in a target folder")?
        .join("hipsan");
    ensure!(
        path.exists(),
        "{} is missing; `./x test` builds it first",
        path.display()
    );
    Ok(path)
}
