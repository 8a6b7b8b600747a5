//! `./x overhead`: what the checks cost each group of benchmarks, for docs/performance.md.

mod chart;
mod compile_time;
mod figures;
mod measurement;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hipsan_tests::{Benchmark, Group, hipsan, rust_launch, succeed};

use crate::figures::{Program, Suite};
use crate::measurement::Measurer;

const START: &str = "<!-- Written by ./x overhead -->\n";
const END: &str = "<!-- End of what ./x overhead writes -->";
/// ROCm's ASan is measured on the first.
const ARCHS: [&str; 2] = ["gfx942", "gfx1100"];

/// Without arguments, measures everything and rewrites the tables and the chart of docs/performance.md.
/// With any, prints the chosen part kernel by kernel, and leaves the page alone.
#[derive(Parser)]
#[command(bin_name = "./x overhead")]
struct Args {
    /// Groups such as `arena`, parts of programs' names such as `gemm`, or files of `hipsan bench --json`
    names: Vec<String>,
    /// Only these GPUs
    #[arg(long, value_delimiter = ',')]
    arch: Vec<String>,
    #[arg(long, hide = true, default_value = ".")]
    relative_to: PathBuf,
    /// Cargo adds it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let files = Vec::from_iter(args.names.iter().map(|name| args.relative_to.join(name)));
    if files.iter().any(|file| file.is_file()) {
        let programs = files.iter().map(|file| Program::read(file));
        let suite = Suite::new("These programs", programs.collect::<Result<_>>()?)?;
        print_part(&[suite]);
    } else if args.names.is_empty() && args.arch.is_empty() {
        rewrite_page()?;
    } else {
        measure_part(&args)?;
    }
    Ok(())
}

fn print_part(suites: &[Suite]) {
    for suite in suites {
        println!("{}", tables::kernels(suite));
    }
    println!("{}", tables::means(suites));
}

fn measure_part(args: &Args) -> Result<()> {
    let (mut groups, mut parts) = (Vec::new(), Vec::new());
    for name in &args.names {
        match Group::ALL.into_iter().find(|group| group.name == name) {
            Some(group) => groups.push(group),
            None => parts.push(name),
        }
    }
    if groups.is_empty() {
        groups.extend(Group::ALL);
    }
    let mut benchmarks = Benchmark::with_openmp()?;
    benchmarks.retain(|it| parts.is_empty() || parts.iter().any(|&part| it.name.contains(part)));
    groups.retain(|group| benchmarks.iter().any(|it| group.has(&it.name)));
    ensure!(
        !groups.is_empty(),
        "no benchmark matches; the groups are {}",
        Group::ALL.map(|group| group.name).join(", ")
    );
    let every_arch = ARCHS.map(str::to_owned);
    for arch in if args.arch.is_empty() {
        &every_arch[..]
    } else {
        &args.arch
    } {
        let mut measurer = Measurer::keeping_plain_builds(arch)?;
        let suites = groups
            .iter()
            .map(|&group| measurer.measure(group, &benchmarks, &[]));
        print_part(&suites.collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn rewrite_page() -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let benchmarks = Benchmark::with_openmp()?;
    let mut parts = Vec::new();
    for arch in ARCHS {
        let mut measurer = Measurer::afresh(arch)?;
        let mut suites = Vec::new();
        for group in Group::ALL {
            let has_peer = (arch, group) == (ARCHS[0], Group::ALL[0]);
            let flags = has_peer.then_some("--vs=asan");
            let suite = measurer.measure(group, &benchmarks, flags.as_slice())?;
            if has_peer {
                chart::draw(&suite, &docs.join("overhead.svg"))?;
            }
            suites.push(suite);
        }
        suites.push(with_undefined_behaviour(&mut measurer)?);
        print_part(&suites);
        parts.push(tables::means(&suites));
    }
    parts.push(from_rust(tempfile::tempdir()?.path())?);

    let page = docs.join("performance.md");
    let old = fs::read_to_string(&page)?;
    let (before, rest) = old
        .split_once(START)
        .context("the page lacks its first marker")?;
    let (_, after) = rest
        .split_once(END)
        .context("the page lacks its second marker")?;
    let new = [before, START, &parts.join("\n"), END, after].concat();
    Ok(fs::write(page, new)?)
}

/// The plain build's kernels stay as they are, since clang keeps that flag from the device.
fn with_undefined_behaviour(measurer: &mut Measurer) -> Result<Suite> {
    let mut benchmarks = Benchmark::find_all()?;
    for benchmark in &mut benchmarks {
        benchmark.name += "-undefined";
        benchmark.flags = &["-fsanitize=undefined"];
    }
    let mut suite = measurer.measure(Group::ALL[0], &benchmarks, &[])?;
    suite.title += ", with `-fsanitize=undefined`";
    suite.has_targets = false;
    Ok(suite)
}

fn from_rust(folder: &Path) -> Result<String> {
    let program = rust_launch::build()?;
    let per_wave = |flag| {
        let stats = folder.join("stats");
        let module = rust_launch::build_module(folder, flag)?;
        let mut run = hipsan()?;
        run.args(["run", "--device=emulator", "--stats"])
            .arg(&stats)
            .args((flag == "-fno-hipsan").then_some("--skip-kernel=*"));
        succeed(run.arg("--").arg(&program).arg(module))?;
        figures::instructions_per_wave(&fs::read_to_string(stats)?, "scale")
    };
    Ok(format!(
        "The kernel that [a Rust program](../examples/rust-launch) launches executes {:.0} instructions a wave, and {:.0} when checked.\n",
        per_wave("-fno-hipsan")?,
        per_wave("-fhipsan")?
    ))
}
