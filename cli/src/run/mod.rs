//! `hipsan run`: runs a program and its children with the runtime loaded, and sums up the outcome.

mod child;
mod device;
mod emulator;

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use hipsan_host::{Options, Outcome, PathTemplate, Sink, Suppressions, outcome};

use self::device::{Choice, Code, Device, Machine};
use self::emulator::EmulatorOptions;
use crate::arch::{Arch, Vendor};
use crate::console::say;
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::{cc, process};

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
    /// The architecture to emulate or build for [default: the program's own]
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
    let run_dir = tempfile::Builder::new().prefix("hipsan-").tempdir();
    let run_dir = run_dir.context("cannot create a temporary folder; check TMPDIR")?;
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
    if matches!(code, Code::Amd(_)) {
        warn_of_spaces(&program);
    }

    let mut command = Command::new(&program);
    command.arg0(name).args(program_args);
    match device {
        Device::Gpu(_) => args.emulator.refuse(&args.options)?,
        Device::Emulator(_) => args.emulator.pass_to(&mut command, &args.options)?,
    }
    set_environment(&mut command, &device, &args.options, run_dir.path())?;
    let _reports = open_reports(&args.options, run_dir.path())?;
    let status =
        child::run(&mut command).with_context(|| format!("cannot run {}", name.display()))?;
    let outcome = outcome::collect(run_dir.path());
    point_to_reports(outcome, &code, &args.options);
    Ok(conclude(name, status, outcome, &args.options))
}

/// A log file or a test driver takes the reports away, and would leave the status unexplained.
fn point_to_reports(outcome: Option<Outcome>, code: &Code, options: &Options) {
    let what = match outcome {
        Some(Outcome::Finding) => "there were findings",
        Some(Outcome::Failure) => "a process could not be checked",
        _ => return,
    };
    let shown = |file: &PathTemplate| match file.expand() {
        Ok(path) if !file.has_process_id() => path.display().to_string(),
        _ => file.text().display().to_string(),
    };
    match (&options.log_file, &options.json) {
        (Some(log), _) => say!("{what}; see {}", shown(log)),
        _ if *code != Code::Unknown => {}
        (None, Some(json)) => say!("{what}; see `hipsan report {}`", shown(json)),
        (None, None) => say!("{what}; if a test driver hid the reports, add --log-file FILE"),
    }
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
        Device::Emulator(arch) => Some(arch),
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

/// HIP reads the program's path from /proc/self/maps, as far as the first space.
fn warn_of_spaces(program: &Path) {
    let path = program.canonicalize().unwrap_or_default();
    if path.to_string_lossy().contains(' ') {
        say!(
            "warning: {} has a space in its path, where HIP 6.3 cannot find its kernels; if \
             launches fail, move it",
            path.display()
        );
    }
}

fn set_environment(
    command: &mut Command,
    device: &Device,
    options: &Options,
    run_dir: &Path,
) -> Result<()> {
    let runtime = match device {
        Device::Gpu(Vendor::Nvidia) => Library::CudaRuntime,
        Device::Gpu(Vendor::Amd) | Device::Emulator(_) => Library::Runtime,
    };
    // The runtime hooks HSA calls, so it must come before whatever implements them.
    let mut libraries = vec![runtime.find()?];
    match device {
        Device::Gpu(_) => command.env("HIPSAN_DEVICE", "gpu"),
        Device::Emulator(arch) => {
            libraries.push(Library::Emulator.find()?);
            command
                .env("HIPSAN_DEVICE", "emulator")
                .env("HIPSAN_EMULATOR_ARCH", arch.processor())
                .env("HIPSAN_LIBLLVM", Llvm::find()?.library()?)
        }
    };
    command
        .env("LD_PRELOAD", preload_list(&libraries, run_dir)?)
        .env("ASAN_OPTIONS", asan_options())
        // For kernels that are compiled at run time.
        .env("HIPSAN_COMMAND", process::own_executable()?)
        .env(Options::VARIABLE, options.to_env_string())
        .env(outcome::RUN_DIR_VARIABLE, run_dir);
    Ok(())
}

/// A host ASan that is a shared library, as GCC's is, would refuse to start after our preloads.
fn asan_options() -> OsString {
    let own = env::var_os("ASAN_OPTIONS").unwrap_or_default();
    process::joined("verify_asan_link_order=0:", own)
}

/// Our libraries, then the user's own.
fn preload_list(libraries: &[PathBuf], run_dir: &Path) -> Result<OsString> {
    let mut list = Vec::new();
    for (index, library) in libraries.iter().enumerate() {
        // The loader splits the list at spaces and colons, and knows no quoting.
        if library.to_string_lossy().contains([' ', ':']) {
            let link = run_dir.join(format!("preload-{index}.so"));
            symlink(library, &link).with_context(|| format!("cannot create {}", link.display()))?;
            list.push(link.into_os_string());
        } else {
            list.push(library.into());
        }
    }
    list.extend(env::var_os("LD_PRELOAD").filter(|own| !own.is_empty()));
    Ok(list.join(":".as_ref()))
}

fn conclude(
    name: &Path,
    status: ExitStatus,
    outcome: Option<Outcome>,
    options: &Options,
) -> ExitCode {
    let name = name.display();
    if status
        .signal()
        .is_some_and(|signal| ![libc::SIGINT, libc::SIGPIPE].contains(&signal))
    {
        say!("{name} was ended by {status}");
    } else if outcome.is_none() {
        say!("warning: nothing was checked: {name} and its children used no GPU");
    }
    match outcome {
        None | Some(Outcome::Clean) if options.require_checked => {
            say!("error: --require-checked: no checked kernel ran");
            ExitCode::from(crate::FAILURE)
        }
        Some(Outcome::Failure) => ExitCode::from(crate::FAILURE),
        // A status of 0 for findings must not hide the program's own failure.
        Some(Outcome::Finding) if options.error_exitcode != 0 => options.error_exitcode.into(),
        _ => process::exit_code(status),
    }
}
