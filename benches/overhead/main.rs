//! Runs `hipsan bench` on the kernels, and rewrites the tables and the chart in docs/performance.md.
//!
//! Given files that `hipsan bench --json` wrote, it prints their geometric means instead.

mod chart;
mod figures;
mod tables;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hipsan_tests::{hipsan_path, rust_launch};

use crate::figures::Suite;

const START: &str = "<!-- Written by ./x overhead -->\n";
const END: &str = "<!-- End of what ./x overhead writes -->";

fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let files = env::args_os().skip(1).filter(|arg| arg != "--bench");
    let files: Vec<_> = files.map(PathBuf::from).collect();
    if !files.is_empty() {
        print!("{}", tables::means(&[&Suite::read(&files)?]));
        return Ok(());
    }

    let folder = tempfile::tempdir()?;
    let cdna = measure("gfx942", &["--vs", "asan"], folder.path())?;
    let rdna = measure("gfx1100", &[], folder.path())?;
    let text = [
        tables::means(&[&cdna, &rdna]),
        "![Executed instructions on gfx942, with hipsan and with ROCm's ASan](overhead.svg)\n"
            .into(),
        tables::kernels(&cdna),
        from_rust(folder.path())?,
    ]
    .join("\n");
    print!("{text}");

    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    chart::draw(&cdna, &docs.join("overhead.svg"))?;
    let page = docs.join("performance.md");
    let old = fs::read_to_string(&page)?;
    let (before, rest) = old
        .split_once(START)
        .context("the page lacks its first marker")?;
    let (_, after) = rest
        .split_once(END)
        .context("the page lacks its second marker")?;
    Ok(fs::write(
        page,
        [before, START, &text, END, after].concat(),
    )?)
}

fn measure(arch: &str, flags: &[&str], folder: &Path) -> Result<Suite> {
    let kernels = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels"))?;
    let mut sources = kernels
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension() == Some("hip".as_ref()));
    sources.sort();
    let mut files = Vec::new();
    for source in sources {
        eprintln!("{arch}: {}", source.display());
        let name = source.file_name().context("a source has no name")?;
        let file = folder.join(name).with_extension("json");
        let mut bench = Command::new(hipsan_path()?);
        bench.args(["bench", "--device=emulator"]).args(flags);
        bench.arg("--json").arg(&file);
        bench.args(["--", "-O2", &format!("--offload-arch={arch}")]);
        bench.arg(&source).args(["--", "small", "1"]);
        let ran = bench.stdout(Stdio::null()).output()?;
        ensure!(
            ran.status.success(),
            "{}",
            String::from_utf8_lossy(&ran.stderr)
        );
        files.push(file);
    }
    Suite::read(&files)
}

fn from_rust(folder: &Path) -> Result<String> {
    let program = rust_launch::build()?;
    let per_wave = |flag| {
        let stats = folder.join("stats");
        let module = rust_launch::build_module(folder, flag)?;
        let mut run = Command::new(hipsan_path()?);
        run.args(["run", "--device=emulator", "--stats"])
            .arg(&stats)
            .args((flag == "-fno-hipsan").then_some("--skip-kernel=*"));
        let ran = run.arg("--").arg(&program).arg(module).output()?;
        ensure!(
            ran.status.success(),
            "{}",
            String::from_utf8_lossy(&ran.stderr)
        );
        figures::instructions_per_wave(&fs::read_to_string(stats)?, "scale")
    };
    Ok(format!(
        "The kernel that [a Rust program](../examples/rust-launch) launches executes {:.0} instructions a wave, and {:.0} when checked.\n",
        per_wave("-fno-hipsan")?,
        per_wave("-fhipsan")?
    ))
}
