//! `hipsan run`: runs a program and its children with the runtime loaded, and sums up the outcome.

mod device;
mod emulator;
mod ending;
mod environment;
mod python;
mod search_path;

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use hipsan_host::{Options, Sink, Suppressions, outcome};

use self::device::{Choice, Code, Device, Machine};
use self::emulator::EmulatorOptions;
use self::ending::Ending;
use crate::arch::Arch;
use crate::{cc, child, process};

pub(crate) const EXAMPLES: &str = "\
Examples:
  hipsan run app.hip
  hipsan run --halt-on-error --kernel scale -- ./app input.dat
  hipsan run --require-checked --json findings.jsonl -- ctest -j4
  mpirun -n 4 hipsan run --json 'r.%q{OMPI_COMM_WORLD_RANK}.jsonl' -- ./app

HIPSAN_OPTIONS takes the same flags, except --device, --arch and the emulator's.";

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct Args {
    /// What runs the kernels
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    device: Choice,
    /// The architecture to emulate or build for [default: each process's own]
    #[arg(long)]
    arch: Option<Arch>,
    #[command(flatten)]
    options: Options,
    /// A program, or a source file to build first, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    emulator: EmulatorOptions,
}

/// The flags in `HIPSAN_OPTIONS`. They go before the command line's, which override them.
pub(crate) fn flags_from_env() -> Result<Vec<OsString>> {
    Options::from_env()?;
    let flags = env::var_os(Options::VARIABLE).unwrap_or_default();
    Ok(Options::split(flags.as_bytes())?)
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (name, program_args) = args
        .command
        .split_first()
        .context("name a program to run")?;
    let name = Path::new(name);
    let run_dir = process::temporary_folder()?;
    // Mistakes in the options should not wait for a build.
    if args.device == Choice::Gpu {
        args.emulator.refuse(&args.options)?;
    }
    Suppressions::load(&args.options.suppressions)?;
    let machine = Machine::detect();

    let program = if cc::is_gpu_source(name) {
        let program = run_dir.path().join("program");
        let status = build(name, &program, &args, &machine)?;
        if !status.success() {
            return Ok(process::exit_code(status));
        }
        program
    } else {
        find_program(name)?
    };
    let code = Code::of(&program);
    let device = machine.choose(args.device, args.arch.as_ref(), &code)?;

    let mut command = Command::new(&program);
    command.arg0(name).args(program_args);
    match device {
        Device::Gpu(_) => args.emulator.refuse(&args.options)?,
        Device::Emulator(_) => args.emulator.pass_to(&mut command)?,
    }
    let _spare_folder = environment::set(&mut command, &device, &args.options, run_dir.path())?;
    let _reports = open_reports(&args.options, run_dir.path())?;
    let status =
        child::run(&mut command).with_context(|| format!("cannot run {}", name.display()))?;
    let outcome = outcome::collect(run_dir.path());
    let ending = Ending {
        name,
        code: &code,
        options: &args.options,
        status,
        outcome,
        unshown: outcome::unshown_transcripts(run_dir.path()),
    };
    // This run may itself be one test of an outer `hipsan run`.
    ending.verdict().into_iter().for_each(outcome::record);
    ending.explain();
    Ok(ending.exit_code())
}

/// Empties the report files that can be named here, so that a run in which no process reports
/// leaves no earlier run's findings. While they are open, no other run empties them.
fn open_reports(options: &Options, run_dir: &Path) -> Result<Vec<Sink>> {
    let templates = [&options.json, &options.log_file].into_iter().flatten();
    // A launcher below us may set the variables that are missing here.
    let paths = templates
        .filter(|template| !template.has_process_id())
        .filter_map(|template| template.anchored().expand().ok());
    Ok(paths
        .map(|path| Sink::create(&path, Some(run_dir)))
        .collect::<Result<_, _>>()?)
}

fn build(source: &Path, program: &Path, args: &Args, machine: &Machine) -> Result<ExitStatus> {
    ensure!(
        source.is_file(),
        "cannot find the source file {}",
        source.display()
    );
    let arch = match machine.choose(args.device, args.arch.as_ref(), &Code::Unknown)? {
        Device::Emulator(arch) => Some(arch.unwrap_or_else(Arch::fallback)),
        Device::Gpu(_) => args.arch.clone(),
    };
    let mut flags = vec![source.into(), "-o".into(), program.into()];
    flags.extend(arch.map(|arch| format!("--offload-arch={arch}").into()));
    cc::compile(flags)
}

fn find_program(name: &Path) -> Result<PathBuf> {
    if let Some(program) = process::which(name) {
        return Ok(program);
    }
    let shown = name.display();
    if process::which(&Path::new(".").join(name)).is_some() {
        bail!(
            "cannot find the program {shown} on PATH; write ./{shown} for the one in this folder"
        );
    }
    ensure!(
        !name.exists(),
        "{shown} is neither an executable nor a HIP source file"
    );
    bail!("cannot find the program {shown}; check the name, or build it with `hipsan cc`")
}
