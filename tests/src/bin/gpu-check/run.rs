//! Runs a pack on the machine with the GPU.

use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::machine::Machine;
use crate::{Selection, programs, timing, vendor};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many test programs to run at once. Each may take 3 GiB of device memory
    #[arg(short, long, default_value_t = 1)]
    jobs: usize,
    /// The seconds after which a program counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    time_limit: u32,
    /// A command to start each program through, such as `hipsan run --device emulator --`
    #[arg(
        long,
        value_name = "COMMAND",
        default_value = "",
        hide_default_value = true
    )]
    through: String,
    #[command(flatten)]
    timing: timing::Args,
    #[command(flatten)]
    selection: Selection,
}

/// False if a program failed.
pub(crate) fn run(args: &Args) -> Result<bool> {
    let this = env::current_exe()?;
    let pack = this.ancestors().nth(2).unwrap_or(&this).to_owned();
    let arch = fs::read_to_string(pack.join("arch"))
        .context("this is not a pack; `./x gpu-check` makes one")?;
    let prefix = shlex::split(&args.through).context("a quote is not closed in --through")?;
    let machine = Machine {
        pack,
        vendor: vendor(&arch),
        time_limit: args.time_limit,
        prefix,
    };
    let mut verdicts = programs::run(&machine, &args.selection, args.jobs)?;
    verdicts.extend(timing::run(&machine, &args.selection, &args.timing)?);
    ensure!(!verdicts.is_empty(), "the pack has no program of that name");
    Ok(verdicts.into_iter().all(|passed| passed))
}
