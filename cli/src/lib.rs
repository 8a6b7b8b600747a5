//! The `hipsan` command line: one module for each subcommand, and the parts they have to find.

mod agents;
mod arch;
mod bench;
mod cache;
mod cc;
mod child;
mod cmake;
mod console;
mod doctor;
mod gpu;
mod host_runtimes;
mod instrument;
mod libraries;
mod llvm;
mod offload;
mod passes;
mod process;
mod report;
mod run;
mod sdk;
mod setup;
mod spirv;
mod symbolize;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::console::say;

/// The exit status that says hipsan could not do its job.
const FAILURE: u8 = hipsan_host::outcome::FAILURE_STATUS;

const EXAMPLES: &str = "\
Examples:
  hipsan run app.hip                    Build with checks and run, on a GPU or on the emulator
  hipsan cc -O2 app.hip -o app          Build with checks
  hipsan run --json out.jsonl -- ./app  Run, and save the findings
  hipsan run -- ctest                   Fail if any test had a finding
  hipsan report r.*.jsonl               Merge the findings of many ranks

Exit status: 1 if there was a finding, 2 if hipsan could not do its job, else the program's own.";

const COMPLETIONS_EXAMPLE: &str = "\
Example:
  hipsan completions bash > ~/.local/share/bash-completion/completions/hipsan";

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
    #[command(after_help = cc::HELP)]
    Cc {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run a program and report what its kernels do wrong
    #[command(after_help = run::EXAMPLES)]
    Run(Box<run::Args>),
    /// Merge saved runs, and print each bug once
    #[command(after_help = report::EXAMPLES)]
    Report(report::Args),
    /// Print the path of a toolchain file that makes CMake build with checks
    #[command(after_help = cmake::EXAMPLES)]
    CmakeToolchain,
    /// Build a program with and without checks, and print what they cost each kernel
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Args),
    /// Run the passes on LLVM IR
    #[command(after_help = instrument::EXAMPLES)]
    Instrument(instrument::Args),
    /// Print source locations for addresses in a code object or fat binary
    #[command(after_help = symbolize::EXAMPLES)]
    Symbolize(symbolize::Args),
    /// Fetch clang 22 and a HIP SDK where they are missing
    #[command(after_help = setup::EXAMPLES)]
    Setup(setup::Args),
    /// Say what was found and what is missing, and build and run a kernel
    Doctor,
    /// Print a script that completes hipsan's commands and options in a shell
    #[command(after_help = COMPLETIONS_EXAMPLE)]
    Completions { shell: Shell },
    /// For hipsan's own use
    #[command(hide = true)]
    ListAgents { library: PathBuf },
    #[command(hide = true)]
    EmitSpirv(spirv::EmitArgs),
    #[command(hide = true)]
    LowerSpirv(spirv::LowerArgs),
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let status = parse().and_then(dispatch).unwrap_or_else(|error| {
        say!("error: {error:#}");
        ExitCode::from(FAILURE)
    });
    child::follow_interrupted_child();
    status
}

fn parse() -> Result<Command> {
    let mut args: Vec<_> = env::args_os().collect();
    match args.get(1).and_then(|subcommand| subcommand.to_str()) {
        Some("cc") if args.len() == 3 && (args[2] == "--help" || args[2] == "-h") => {}
        // All that follows is the compiler's, `--` too.
        Some("cc") => {
            return Ok(Command::Cc {
                args: args.split_off(2),
            });
        }
        Some("run") => drop(args.splice(2..2, run::flags_from_env()?)),
        // No subcommand has either character in its name.
        Some(file) if file.contains(['.', '/']) && !file.starts_with('-') => {
            bail!("`{file}` is not a command; to check it, write `hipsan run {file}`")
        }
        _ => {}
    }
    Ok(Cli::parse_from(args).command)
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Cc { args } => cc::compile(args).map(process::exit_code),
        Command::Run(args) => run::run(*args),
        Command::Report(args) => report::run(&args),
        Command::CmakeToolchain => {
            console::print_path(&cmake::toolchain()?).map(|()| ExitCode::SUCCESS)
        }
        Command::Bench(args) => bench::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Instrument(args) => instrument::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Symbolize(args) => symbolize::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Setup(args) => setup::run(&args).map(|()| ExitCode::SUCCESS),
        Command::ListAgents { library } => agents::list(&library).map(|()| ExitCode::SUCCESS),
        Command::EmitSpirv(args) => spirv::emit(&args).map(|()| ExitCode::SUCCESS),
        Command::LowerSpirv(args) => spirv::lower(args).map(|()| ExitCode::SUCCESS),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hipsan", &mut script);
            console::print(script).map(|()| ExitCode::SUCCESS)
        }
    }
}
