//! `hipsan bench`: builds a program with and without checks, runs each build, and compares them
//! kernel by kernel.

mod build;
mod execution;
mod occupancy;
mod resources;
mod results;
mod table;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use self::build::Recipe;
use self::resources::Resources;
use self::results::{Build, Device, Kernel, Results, SCHEMA, Variant};
use crate::arch::{Arch, Vendor};
use crate::console;
use crate::{gpu, process};

pub(crate) const EXAMPLES: &str = "\
Examples:
  hipsan bench -- -O2 app.hip                         Compare plain and checked
  hipsan bench -- -O2 main.hip kernels.hip -- 1024    Give the program an argument
  hipsan bench --module k.hip -- app.cpp -- {module}  Measure the kernels of a module
  hipsan bench --vs asan --json cost.json -- app.hip  Add ROCm's ASan, and save the figures";

/// Among the program's arguments, it stands for the path of that build's module.
const MODULE: &str = "{module}";
/// How the names of HIP's own kernels start.
const HIPS_KERNELS: &str = "__amd_rocclr_";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What runs the kernels [default: a GPU of the architecture if there is one, else the emulator]
    #[arg(long, value_enum)]
    device: Option<Device>,
    /// Another sanitizer to compare with
    #[arg(long, value_enum, value_name = "PEER")]
    vs: Option<Peer>,
    /// Also write the figures to FILE
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also build a code object from these compiler's arguments; the program's argument {module} is its path
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    module: Option<String>,
    /// Leave the builds in FOLDER, and use those already there that had the same compiler's arguments
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// The compiler's arguments, without -o; then `--` and the program's arguments
    #[arg(required = true, last = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Peer {
    /// ROCm's AddressSanitizer
    Asan,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut parts = args.rest.splitn(2, |arg| arg == "--");
    let (compiler_args, program_args) = (parts.next(), parts.next().unwrap_or_default());
    let module_args = args.module.as_deref().map(split).transpose()?;
    ensure!(
        module_args.is_none() || program_args.iter().any(|arg| arg == MODULE),
        "the program could not find the module; give it the argument {MODULE}"
    );
    let recipe = Recipe::new(compiler_args.unwrap_or_default(), module_args.as_deref())?;
    let device = choose_device(args.device, &recipe.arch)?;
    if let Some(Peer::Asan) = args.vs {
        recipe.require_asan_support()?;
    }
    // A path that cannot be written should not cost the whole measurement.
    let json = args.json.as_deref().map(create).transpose()?;
    let temporary = process::temporary_folder()?;
    let folder = path::absolute(args.keep.as_deref().unwrap_or(temporary.path()))?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;

    let peer = args.vs.map(|Peer::Asan| Variant::Asan);
    let builds = [Variant::Plain, Variant::Checked]
        .into_iter()
        .chain(peer)
        .map(|variant| measure(&recipe, variant, device, program_args, &folder))
        .collect::<Result<_>>()?;
    let results = Results {
        schema: SCHEMA,
        arch: recipe.arch.processor().to_owned(),
        device,
        builds,
    };
    if let Some(mut file) = json {
        writeln!(file, "{}", serde_json::to_string_pretty(&results)?)
            .context("cannot write the figures")?;
    }
    console::print(table::render(&results))
}

fn split(line: &str) -> Result<Vec<OsString>> {
    let words = shlex::split(line).context("a quote in --module is not closed")?;
    Ok(words.into_iter().map(OsString::from).collect())
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}

fn choose_device(wanted: Option<Device>, arch: &Arch) -> Result<Device> {
    ensure!(
        arch.vendor() == Vendor::Amd,
        "bench measures code for AMD GPUs, and {arch} is NVIDIA's"
    );
    let is_same = |gpu: &Arch| gpu.processor() == arch.processor();
    let has_gpu = gpu::usable_architectures().iter().any(is_same);
    match wanted {
        None | Some(Device::Gpu) if has_gpu => Ok(Device::Gpu),
        Some(Device::Gpu) => {
            bail!("there is no usable {arch} GPU; see `hipsan doctor`, or use --device emulator")
        }
        None | Some(Device::Emulator) => Ok(Device::Emulator),
    }
}

fn measure(
    recipe: &Recipe,
    variant: Variant,
    device: Device,
    program_args: &[OsString],
    folder: &Path,
) -> Result<Build> {
    let built = recipe.build(variant, device, folder)?;
    let resources = Resources::of(&built, &recipe.arch)?;
    let fill_in = |arg: &OsString| match &built.module {
        Some(module) if arg == MODULE => module.into(),
        _ => arg.clone(),
    };
    let args = Vec::from_iter(program_args.iter().map(fill_in));
    let (mut executions, failure) = match execution::run(&built.program, &args, variant, device) {
        Ok(executions) => (executions, None),
        // The peer's static figures are still worth having.
        Err(error) if variant == Variant::Asan => (Default::default(), Some(format!("{error:#}"))),
        Err(error) => return Err(error.context(format!("the {variant} program failed"))),
    };
    let mut needs = resources.kernels;
    let mut symbols = BTreeSet::from_iter(needs.keys().cloned());
    // On the emulator the runtime is in every build, and would check what hiprtc compiles for the plain one.
    if device == Device::Gpu {
        let others = executions
            .keys()
            .filter(|name| !name.starts_with(HIPS_KERNELS));
        symbols.extend(others.cloned());
    }
    ensure!(
        !symbols.is_empty() || failure.is_some(),
        "the program has no kernels; if it loads a module, build that with --module"
    );
    let kernels = symbols.into_iter().map(|symbol| Kernel {
        name: hipsan_host::demangle(&symbol),
        needs: needs.remove(&symbol),
        execution: executions.remove(&symbol),
        symbol,
    });
    Ok(Build {
        variant,
        device_compile_ms: built.device_compile_ms,
        function_text_bytes: resources.function_text_bytes,
        library_text_bytes: resources.library_text_bytes,
        failure,
        kernels: kernels.collect(),
    })
}
