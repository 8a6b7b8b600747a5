//! `hipsan setup`: fetches the parts of the SDK that are missing.

use anyhow::Result;

use crate::sdk::{Cuda, Rocm};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fetch what is needed to build for NVIDIA GPUs instead
    #[arg(long)]
    nvidia: bool,
    /// Fetch nothing, and print the folder of the CUDA toolkit that --nvidia fetched
    #[arg(long, conflicts_with = "nvidia")]
    print_cuda_path: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if args.print_cuda_path {
        println!("{}", Cuda::find()?.root.display());
    } else if args.nvidia {
        println!("CUDA is ready: {}", Cuda::set_up()?.root.display());
    } else {
        println!("HIP is ready: {}", Rocm::set_up()?.runtime().display());
    }
    Ok(())
}
