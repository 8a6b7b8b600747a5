//! Confirms hipsan on a real GPU. `pack` builds a folder to take there, and `run` runs inside it.
//!
//! ```text
//! run               the script, which starts `bin/gpu-check run`
//! arch              the architecture that all was built for
//! lib/              hipsan's runtime, and CUDA's
//! tests/            each program's source, for its header, and its builds beside it
//! benchmarks/       NAME.plain and NAME.checked
//! ```

mod machine;
mod pack;
mod programs;
mod run;
mod timing;

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clap::Parser;
use hipsan_tests::Vendor;

#[derive(Parser)]
enum Command {
    /// Builds the test programs and benchmarks into a folder that needs only the GPU's driver
    Pack(pack::Args),
    /// Runs the test programs against their expected reports, and times the benchmarks
    Run(run::Args),
}

#[derive(clap::Args)]
struct Selection {
    /// Only the programs and benchmarks with one of these in their name
    names: Vec<String>,
    /// Leave out the test programs
    #[arg(long, conflicts_with = "tests_only")]
    benchmarks_only: bool,
    /// Leave out the benchmarks
    #[arg(long)]
    tests_only: bool,
}

impl Selection {
    fn has_test(&self, name: &str) -> bool {
        !self.benchmarks_only && self.matches(name)
    }

    fn has_benchmark(&self, name: &str) -> bool {
        !self.tests_only && self.matches(&format!("bench/{name}"))
    }

    fn matches(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|part| name.contains(part))
    }
}

fn vendor(arch: &str) -> Vendor {
    if arch.starts_with("sm_") {
        Vendor::Nvidia
    } else {
        Vendor::Amd
    }
}

/// The results of `work` on each item, in any order.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    jobs: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..jobs.max(1) {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
                    let result = work(item);
                    results.lock().unwrap().push(result);
                }
            });
        }
    });
    results.into_inner().unwrap()
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Pack(args) => pack::pack(&args),
        Command::Run(args) => run::run(&args),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("gpu-check: error: {error:#}");
            ExitCode::from(2)
        }
    }
}
