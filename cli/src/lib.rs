//! The `hipsan` command line: one module for each subcommand, and the parts they have to find.

mod arch;
mod cache;
mod cc;
mod doctor;
mod gpu;
mod instrument;
mod libraries;
mod llvm;
mod passes;
mod process;
mod run;
mod sdk;
mod setup;
mod symbolize;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// The exit status that says hipsan could not do its job.
const FAILURE: u8 = hipsan_host::outcome::FAILURE_STATUS;

const EXAMPLES: &str = "\
Examples:
  hipsan run app.hip                    Build with checks and run, on a GPU or on the emulator
  hipsan cc -O2 app.hip -o app          Build with checks
  hipsan run --json out.jsonl -- ./app  Run, and save the findings
  hipsan run -- ctest                   Fail if any test had a finding

Exit status: 1 if there was a finding, 2 if hipsan could not do its job, else the program's own.";

/// Finds memory errors, traps and races in HIP kernels.
#[derive(Parser)]
#[command(name = "hipsan", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile and link with checks, in place of hipcc or clang++
    Cc {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run a program and report what its kernels do wrong
    Run(Box<run::Args>),
    /// Run the passes on LLVM IR
    Instrument(instrument::Args),
    /// Print source locations for addresses in a code object or fat binary
    Symbolize(symbolize::Args),
    /// Fetch a HIP SDK where there is none
    Setup(setup::Args),
    /// Say what was found and what is missing
    Doctor,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    parse().and_then(dispatch).unwrap_or_else(|error| {
        eprintln!("hipsan: error: {error:#}");
        ExitCode::from(FAILURE)
    })
}

fn parse() -> Result<Command> {
    let mut args: Vec<_> = env::args_os().collect();
    match args.get(1).and_then(|subcommand| subcommand.to_str()) {
        // All that follows is the compiler's, `--help` and `--` too.
        Some("cc") => {
            return Ok(Command::Cc {
                args: args.split_off(2),
            });
        }
        Some("run") => drop(args.splice(2..2, run::flags_from_env()?)),
        _ => {}
    }
    Ok(Cli::parse_from(args).command)
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Cc { args } => cc::compile(args).map(process::exit_code),
        Command::Run(args) => run::run(*args),
        Command::Instrument(args) => instrument::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Symbolize(args) => symbolize::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Setup(args) => setup::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Doctor => Ok(doctor::run()),
    }
}
