//! `hipsan setup`: fetches the compiler and the parts of the SDK that are missing.

use anyhow::Result;

use crate::console::say;
use crate::host_runtimes::{CompilerRt, OpenMp};
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::offload::Offload;
use crate::sdk::{Cuda, Rocm};
use crate::{cc, console};

pub(crate) const EXAMPLES: &str = "\
Examples:
  hipsan setup                               Needs no root, and installs nothing on the system
  hipsan setup --libraries                   For programs that use rocBLAS and the like, and CuPy
  HIPSAN_CACHE=$SCRATCH/hipsan hipsan setup  Keep it out of a small home folder";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fetch what is needed to build for NVIDIA GPUs instead
    #[arg(long)]
    nvidia: bool,
    /// Also fetch ROCm's math libraries, such as rocBLAS (1 GB). Builds then use their HIP 7
    #[arg(long, conflicts_with_all = ["nvidia", "print_cuda_path"])]
    libraries: bool,
    /// Fetch nothing, and print the folder of the CUDA toolkit that --nvidia fetched
    #[arg(long, conflicts_with = "nvidia")]
    print_cuda_path: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if args.print_cuda_path {
        return console::print_path(&Cuda::find()?.root);
    }
    // These write to the cache on first use, and it may be read-only by then.
    cc::include_folder()?;
    Library::Plugin.find()?;
    let llvm = Llvm::set_up()?;
    let clang = llvm.clang()?;
    console::print(format!("clang 22 is ready: {}\n", clang.display()))?;
    // Many programs need none of these.
    let mut extras = vec![CompilerRt::set_up(&llvm), OpenMp::set_up(&llvm)];
    if !args.nvidia {
        extras.push(Offload::set_up(&llvm));
    }
    for error in extras.into_iter().filter_map(Result::err) {
        say!("{error:#}; builds that need it will fail");
    }
    console::print(if args.nvidia {
        format!("CUDA is ready: {}\n", Cuda::set_up()?.root.display())
    } else if args.libraries {
        let lib = Rocm::set_up_with_math(&clang, &llvm.library()?)?.lib;
        format!("HIP and the math libraries are ready: {}\n", lib.display())
    } else {
        format!("HIP is ready: {}\n", Rocm::set_up()?.runtime().display())
    })
}
