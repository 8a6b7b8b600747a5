//! `hipsan setup`: fetches the parts of the SDK that are missing.

use anyhow::Result;

use crate::sdk::Rocm;

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_args: &Args) -> Result<()> {
    let rocm = Rocm::set_up()?;
    println!("HIP is ready: {}", rocm.runtime().display());
    Ok(())
}
