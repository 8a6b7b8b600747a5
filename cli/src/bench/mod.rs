//! `hipsan bench`: builds a program with and without checks, runs each build, and compares them
//! kernel by kernel.

mod build;
mod execution;
mod occupancy;
mod resources;
mod results;
mod table;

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
  hipsan bench --vs asan --json cost.json -- app.hip  Add ROCm's ASan, and save the figures";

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
    let recipe = Recipe::new(compiler_args.unwrap_or_default())?;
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
    let program = folder.join(variant.to_string());
    let device_compile_ms = recipe.build_unless_kept(variant, device, &program)?;
    let resources = Resources::of(&program, &recipe.arch)?;
    let (mut executions, failure) = match execution::run(&program, program_args, variant, device) {
        Ok(executions) => (executions, None),
        // The peer's static figures are still worth having.
        Err(error) if variant == Variant::Asan => (Default::default(), Some(format!("{error:#}"))),
        Err(error) => return Err(error.context(format!("the {variant} program failed"))),
    };
    let kernels = resources.kernels.into_iter().map(|(symbol, needs)| Kernel {
        name: hipsan_host::demangle(&symbol),
        execution: executions.remove(&symbol),
        symbol,
        needs,
    });
    Ok(Build {
        variant,
        device_compile_ms,
        function_text_bytes: resources.function_text_bytes,
        library_text_bytes: resources.library_text_bytes,
        failure,
        kernels: kernels.collect(),
    })
}
