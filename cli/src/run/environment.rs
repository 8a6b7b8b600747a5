//! The environment variables that load the runtime, the emulator and the Python package into a program.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use hipsan_host::{Options, outcome};
use tempfile::TempDir;

use super::device::Device;
use super::python;
use super::search_path;
use crate::arch::Vendor;
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::process;

/// The variable that names Kokkos's tool, and its older name.
const KOKKOS_TOOL: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];

/// The result must be kept until the program has ended.
pub(super) fn set(
    command: &mut Command,
    device: &Device,
    options: &Options,
    run_dir: &Path,
) -> Result<SpareFolder> {
    let runtime = match device {
        Device::Gpu(Vendor::Nvidia) => Library::CudaRuntime,
        Device::Gpu(Vendor::Amd) | Device::Emulator(_) => Library::Runtime,
    };
    if runtime == Library::Runtime {
        search_path::extend(command);
    }
    // The runtime hooks HSA calls, so it must come before whatever implements them.
    let mut libraries = vec![runtime.find()?];
    match device {
        Device::Gpu(_) => command.env("HIPSAN_DEVICE", "gpu"),
        Device::Emulator(arch) => {
            libraries.push(Library::Emulator.find()?);
            if let Some(arch) = arch {
                command.env("HIPSAN_EMULATOR_ARCH", arch.processor());
                command.envs(
                    arch.xnack()
                        .map(|is_on| ("HSA_XNACK", if is_on { "1" } else { "0" })),
                );
            }
            command
                .env("HIPSAN_DEVICE", "emulator")
                .env("HIPSAN_LIBLLVM", Llvm::find()?.library()?)
        }
    };
    let mut spare = SpareFolder(None);
    link_where_needed(&mut libraries, &mut spare)?;
    // Beside a tool of the user's, the runtime finds its own way in.
    if KOKKOS_TOOL
        .iter()
        .all(|name| env::var_os(name).is_none_or(|it| it.is_empty()))
    {
        command
            .env(KOKKOS_TOOL[0], &libraries[0])
            .env_remove(KOKKOS_TOOL[1]);
    }
    python::activate(command, || spare.path())?;
    command
        .env("LD_PRELOAD", preload_list(libraries))
        .env("ASAN_OPTIONS", asan_options())
        // For kernels that are compiled at run time.
        .env("HIPSAN_COMMAND", process::own_executable()?)
        .env(Options::VARIABLE, options.to_env_string())
        .env(outcome::RUN_DIR_VARIABLE, run_dir);
    Ok(spare)
}

/// A host ASan that is a shared library, as GCC's is, would refuse to start after our preloads.
fn asan_options() -> OsString {
    let own = env::var_os("ASAN_OPTIONS").unwrap_or_default();
    process::joined("verify_asan_link_order=0:", own)
}

/// The loader splits its list at spaces and colons, and knows no quoting.
fn splits(path: &Path) -> bool {
    path.to_string_lossy().contains([' ', ':'])
}

/// A temporary folder whose path no list splits. It is made when it is first needed.
pub(super) struct SpareFolder(Option<TempDir>);

impl SpareFolder {
    fn path(&mut self) -> Result<PathBuf> {
        let folder = match self.0.take() {
            Some(folder) => folder,
            None => {
                let parent = Some(env::temp_dir()).filter(|folder| !splits(folder));
                TempDir::with_prefix_in("hipsan-", parent.unwrap_or("/tmp".into())).context(
                    "cannot create a temporary folder; set TMPDIR to one with no space or colon",
                )?
            }
        };
        Ok(self.0.insert(folder).path().to_owned())
    }
}

/// Gives the libraries other names if the loader would split one.
fn link_where_needed(libraries: &mut [PathBuf], spare: &mut SpareFolder) -> Result<()> {
    if !libraries.iter().any(|library| splits(library)) {
        return Ok(());
    }
    for (index, library) in libraries.iter_mut().enumerate() {
        let link = spare.path()?.join(format!("preload-{index}.so"));
        symlink(&library, &link).with_context(|| format!("cannot create {}", link.display()))?;
        *library = link;
    }
    Ok(())
}

/// Our libraries, then the user's own.
fn preload_list(libraries: Vec<PathBuf>) -> OsString {
    let mut list = Vec::from_iter(libraries.into_iter().map(OsString::from));
    list.extend(env::var_os("LD_PRELOAD").filter(|own| !own.is_empty()));
    list.join(":".as_ref())
}
