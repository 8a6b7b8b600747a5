//! Compiles a bundle's SPIR-V for the GPUs at hand, with the checks, and keeps the result.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use hipsan_host::{Target, fatbin};

use super::words::Module;
use crate::arch::Arch;
use crate::cache::Entry;
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::passes::{OPTIMIZER_FLAGS, Settings};
use crate::process::{self, capture, joined};
use crate::sdk::Rocm;
use crate::{console, gpu};

/// A code object that no run has used for this long is removed.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// It reads a bundle from stdin, and writes one with code for each GPU to stdout.
#[derive(clap::Args)]
pub(crate) struct LowerArgs {
    /// [default: those of this machine]
    gpus: Vec<Arch>,
}

pub(crate) fn lower(args: LowerArgs) -> Result<()> {
    let mut image = Vec::new();
    io::stdin().read_to_end(&mut image)?;
    let bundle = fatbin::bundles(&image)
        .next()
        .context("it is no bundle")??;
    let spirv = bundle.spirv().context("it has no SPIR-V")?;
    let gpus = Some(args.gpus).filter(|it| !it.is_empty());
    let gpus = gpus.unwrap_or_else(gpu::usable_amd_architectures);
    ensure!(!gpus.is_empty(), "there is no usable AMD GPU");
    let mut entries = Vec::new();
    for gpu in gpus {
        let device = Target::new(gpu.to_string());
        entries.push(match bundle.code_for(&device) {
            Some(built) => built,
            None => (Target::new(gpu.processor()), cached(&spirv, &gpu)?),
        });
    }
    entries.dedup_by(|a, b| a.0 == b.0);
    console::print(fatbin::write_bundle(&entries))
}

/// A cache that cannot be written only costs time.
fn cached(spirv: &[u8], gpu: &Arch) -> Result<Vec<u8>> {
    let (llvm, rocm) = (Llvm::find()?, Rocm::find()?);
    let mut key = DefaultHasher::new();
    (spirv, gpu.processor(), &rocm.bitcode).hash(&mut key);
    for tool in [
        process::own_executable()?,
        Library::Plugin.find()?,
        llvm.clang()?,
    ] {
        tool.metadata()?.modified()?.hash(&mut key);
    }
    let entry = Entry::named("lowered")?;
    let file = entry.path().join(format!("{:016x}.co", key.finish()));
    if let Ok(code) = fs::read(&file) {
        File::open(&file)
            .and_then(|it| it.set_modified(SystemTime::now()))
            .ok();
        return Ok(code);
    }
    let code = compile(spirv, gpu, &llvm, &rocm)?;
    keep(entry.path(), &file, &code).ok();
    Ok(code)
}

fn keep(folder: &Path, file: &Path, code: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)?;
    // It gets its name only when it is complete.
    let partial = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&partial, code)?;
    partial.persist(file)?;
    for other in fs::read_dir(folder)? {
        let other = other?;
        if other
            .metadata()?
            .modified()?
            .elapsed()
            .is_ok_and(|it| it > KEPT_FOR)
        {
            fs::remove_file(other.path())?;
        }
    }
    Ok(())
}

fn compile(spirv: &[u8], gpu: &Arch, llvm: &Llvm, rocm: &Rocm) -> Result<Vec<u8>> {
    rocm.require(gpu)?;
    let cargo = Module::parse(spirv)?.cargo()?;
    let Some(end) = cargo.iter().position(|&byte| byte == b'\n') else {
        bail!("it has no bitcode inside; build it with `hipsan cc`, and without -fno-hipsan");
    };
    let settings: Settings = serde_json::from_slice(&cargo[..end])
        .context("another version of hipsan has built it; build it again")?;
    let folder = process::temporary_folder()?;
    let [generic, specific, code] =
        ["spirv.bc", "amdgcn.bc", "code.co"].map(|it| folder.path().join(it));
    fs::write(&generic, &cargo[end + 1..])?;

    let plugin = Library::Plugin.find()?;
    let (processor, lanes) = (gpu.processor(), gpu.wavefront_size());
    let mut opt = Command::new(llvm.opt()?);
    opt.arg(joined("-load-pass-plugin=", &plugin));
    opt.arg(format!(
        "-passes=hipsan-from-spirv<{processor};+wavefrontsize{lanes}>"
    ));
    capture(opt.arg(generic).arg("-o").arg(&specific))?;

    let mut clang = Command::new(llvm.clang()?);
    clang.args(["--target=amdgcn-amd-amdhsa", "-nostdlib", &settings.level]);
    clang.args([
        joined("-mcpu=", processor),
        joined("-fpass-plugin=", plugin),
    ]);
    for library in rocm.device_libraries(gpu) {
        clang
            .args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"])
            .arg(library);
    }
    clang.args([
        "-nogpulib",
        "-mllvm=-amdgpu-internalize-symbols",
        "-gz=none",
    ]);
    clang.args(OPTIMIZER_FLAGS).env_remove("HIPSAN_RDC");
    clang.envs(settings.variables());
    capture(clang.arg(specific).arg("-o").arg(&code))?;
    Ok(fs::read(code)?)
}
