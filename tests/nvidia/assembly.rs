//! Every program that applies is instrumented, assembled by ptxas and linked, for one architecture
//! that its name chooses. The benchmarks are built for both, and what the checks cost them in
//! registers and spills is printed.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hipsan_abi::symbols;
use hipsan_tests::{Program, VERIFY_IR, Vendor, rotation, shortcuts, suits_shortcuts};
use libtest_mimic::Trial;
use regex_lite::Regex;

use crate::{TESTS_DIR, built, succeed, trial};

const ARCHITECTURES: [&str; 2] = ["sm_80", "sm_90"];
const LEVEL: &str = "-O2";
const ELF_HEADER: usize = 64;
/// What each thread of a block of 1024 can have.
const MOST_REGISTERS: u32 = 64;
/// Most kernels spill nothing. Without the saves around device-lib's calls, several spill more than this.
const MOST_SPILLED: u32 = 96;

/// These would spill if the saves left out predicates or the threads' numbers, or took in a struct's members.
/// The last would if its invariants and its limits in shared memory were all held.
const SPILLING_NOTHING: [&str; 6] = [
    "gemmTiled",
    "accelerate",
    "sumRows",
    "selectTiles",
    "<Forces>",
    "timesMatrix",
];

/// What ptxas says of one kernel on one architecture.
struct Usage {
    kernel: String,
    arch: String,
    spilled_bytes: u32,
    registers: u32,
}

pub(crate) fn trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for program in Program::find_all(Path::new(TESTS_DIR))? {
        for build in program.builds(Vendor::Nvidia) {
            let source = program.source.clone();
            let arch = rotation::one_of(&ARCHITECTURES, &program.name)?;
            let name = format!("assembles/{} {arch}", program.name);
            trials.push(trial(name, move || assemble(&source, arch, build.flags)));
        }
    }
    for entry in fs::read_dir(Path::new(TESTS_DIR).with_file_name("benches/kernels"))? {
        let source = entry?.path();
        let name = source.file_name().and_then(|name| name.to_str());
        if let Some(name) = name.and_then(|name| name.strip_suffix(".hip")) {
            trials.push(trial(format!("registers/{name}"), move || compare(&source)));
        }
    }
    Ok(trials)
}

fn assemble(source: &Path, arch: &str, mut flags: Vec<String>) -> Result<()> {
    if source.extension() == Some("hip".as_ref()) && suits_shortcuts(&flags) {
        flags.extend(shortcuts(arch, LEVEL)?);
    }
    compile(source, &[arch], &flags, true).map(drop)
}

/// Gives what the compiler printed.
fn compile(source: &Path, archs: &[&str], flags: &[String], checked: bool) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let executable = scratch.path().join("program");
    let mut command = Command::new(built("hipsan"));
    command.current_dir(source.parent().context("a source has a folder")?);
    command.args(["cc", LEVEL, VERIFY_IR, "-Xcuda-ptxas", "-v"]);
    command.arg(format!("--offload-arch={}", archs.join(",")));
    command
        .args((!checked).then_some("-fno-hipsan"))
        .args(flags);
    let output = succeed(command.arg(source).arg("-o").arg(&executable))?;

    let image = fs::read(executable)?;
    let assembled: BTreeSet<_> = image.windows(ELF_HEADER).filter_map(cubin_arch).collect();
    ensure!(
        assembled.iter().eq(archs),
        "the program has machine code for {assembled:?}"
    );
    ensure!(
        String::from_utf8_lossy(&image).contains(symbols::MODULE) == checked,
        "only a checked program, and every one, should have hipsan's module state"
    );
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}

/// The architecture of the code object that starts with `header`, if one does.
fn cubin_arch(header: &[u8]) -> Option<String> {
    const MACHINE: usize = 18;
    const FLAGS: usize = 48;
    const EM_CUDA: u8 = 190;
    let is_cubin = header.starts_with(b"\x7fELF") && header[MACHINE] == EM_CUDA;
    is_cubin.then(|| format!("sm_{}", header[FLAGS]))
}

fn usages(source: &Path, checked: bool) -> Result<Vec<Usage>> {
    let entry = Regex::new(
        r"(?s)Compiling entry function '(\w+)' for '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers",
    )?;
    let log = compile(source, &ARCHITECTURES, &[], checked)?;
    let usages = entry.captures_iter(&log).map(|found| {
        Ok(Usage {
            kernel: hipsan_host::demangle(&found[1]),
            arch: found[2].to_owned(),
            spilled_bytes: found[3].parse()?,
            registers: found[4].parse()?,
        })
    });
    usages.collect()
}

fn compare(source: &Path) -> Result<()> {
    let (plain, checked) = (usages(source, false)?, usages(source, true)?);
    ensure!(plain.len() >= ARCHITECTURES.len(), "ptxas named no kernel");
    // Launch bounds rule a large block out.
    let is_bounded = fs::read_to_string(source)?.contains("__launch_bounds__");
    let mut report = String::new();
    for plain in plain {
        let Usage { kernel, arch, .. } = &plain;
        let checked = checked
            .iter()
            .find(|it| it.kernel == *kernel && it.arch == *arch);
        let checked = checked.with_context(|| format!("the checked build lacks {kernel}"))?;
        ensure!(
            is_bounded || checked.registers <= MOST_REGISTERS,
            "{kernel} needs {} registers on {arch}, so a large block could not be launched",
            checked.registers
        );
        let spills_nothing =
            arch == "sm_90" && SPILLING_NOTHING.iter().any(|it| kernel.contains(it));
        ensure!(
            checked.spilled_bytes == 0
                || !spills_nothing && (is_bounded || checked.spilled_bytes <= MOST_SPILLED),
            "{kernel} spills {} bytes on {arch}",
            checked.spilled_bytes
        );
        writeln!(
            report,
            "{arch} {}: {} registers and {} bytes spilled, against {} and {} plain",
            kernel.split('(').next().unwrap_or(kernel),
            checked.registers,
            checked.spilled_bytes,
            plain.registers,
            plain.spilled_bytes,
        )?;
    }
    print!("{report}");
    Ok(())
}
