//! Takes the place of the SPIR-V translator that clang runs on a file's bitcode.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::words::Module;
use crate::cache::{self, GeneratedFile};
use crate::console::say;
use crate::llvm::Llvm;
use crate::passes::Settings;
use crate::process::{self, capture};

const COMMAND_VARIABLE: &str = "HIPSAN_COMMAND";
/// Absent in a plain build.
const SETTINGS_VARIABLE: &str = "HIPSAN_SPIRV_SETTINGS";
const TRANSLATOR: &str = "#!/bin/sh\nexec \"$HIPSAN_COMMAND\" emit-spirv -- \"$@\"\n";

#[derive(clap::Args)]
pub(crate) struct EmitArgs {
    /// The translator's options, and then `INPUT -o OUTPUT`
    #[arg(last = true)]
    arguments: Vec<PathBuf>,
}

/// The folder in which clang must look for its tools, and the variables that it must pass on.
pub(crate) fn hand_over(
    settings: Option<&Settings>,
) -> Result<(PathBuf, Vec<(&'static str, OsString)>)> {
    let folder = cache::generated(
        "spirv",
        &[GeneratedFile::script("llvm-spirv-22", TRANSLATOR)],
    )?;
    let mut variables = vec![(COMMAND_VARIABLE, process::own_executable()?.into())];
    if let Some(settings) = settings {
        variables.push((SETTINGS_VARIABLE, serde_json::to_string(settings)?.into()));
    }
    Ok((folder, variables))
}

pub(crate) fn emit(args: &EmitArgs) -> Result<()> {
    let [input, _, output] = args
        .arguments
        .last_chunk()
        .context("clang named no files")?;
    let settings = std::env::var(SETTINGS_VARIABLE).ok();
    let mut module = match translate(input) {
        Ok(module) => module,
        Err(error) if settings.is_some() => {
            let error = error.to_string();
            let cause = error
                .lines()
                .find(|it| it.contains("error"))
                .unwrap_or(&error);
            say!(
                "warning: LLVM cannot write this file's kernels as SPIR-V, so only hipsan's runtime can load them ({cause})"
            );
            Module::empty()
        }
        Err(error) => return Err(error.context("LLVM cannot write this file's kernels as SPIR-V")),
    };
    if let Some(settings) = settings {
        module.stow(&[settings.as_bytes(), b"\n", &fs::read(input)?].concat());
    }
    fs::write(output, module.to_bytes())
        .with_context(|| format!("cannot write {}", output.display()))
}

/// With LLVM's own back end.
fn translate(bitcode: &Path) -> Result<Module> {
    let (llvm, folder) = (Llvm::find()?, process::temporary_folder()?);
    let [bare, spirv] = ["bare.bc", "bare.spv"].map(|name| folder.path().join(name));
    // The debug information that it writes is not valid.
    let mut opt = Command::new(llvm.opt()?);
    capture(opt.arg("-strip-debug").arg(bitcode).arg("-o").arg(&bare))?;
    let mut clang = Command::new(llvm.clang()?);
    clang.args([
        "-cc1",
        "-triple=spirv64-amd-amdhsa",
        "-emit-obj",
        "-disable-llvm-optzns",
    ]);
    capture(clang.arg(bare).arg("-o").arg(&spirv))?;
    let mut module = Module::parse(&fs::read(spirv)?)?;
    module.spell_out_zeros();
    Ok(module)
}
