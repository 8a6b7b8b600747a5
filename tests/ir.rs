//! Runs `hipsan instrument` on each file of `ir/`. README.md describes their headers.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use hipsan_tests::hipsan_path;
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("ir"))? {
        let source = entry?.path();
        let name = source.file_stem().context("no name")?.display().to_string();
        for line in fs::read_to_string(&source)?.lines() {
            let Some((passes, prefixes)) = line
                .strip_prefix("; run: ")
                .and_then(|l| l.split_once(" as "))
            else {
                continue;
            };
            let (source, prefixes, passes) =
                (source.clone(), prefixes.to_owned(), passes.to_owned());
            trials.push(Trial::test(format!("ir/{name} {passes}"), move || {
                test(&source, &prefixes, &passes).map_err(|error| format!("{error:#}").into())
            }));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn test(source: &Path, prefixes: &str, passes: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [once, twice] = ["once.ll", "twice.ll"].map(|name| folder.path().join(name));
    let instrument = |from: &Path, to: &Path| {
        let mut command = Command::new(hipsan_path()?);
        command.arg("instrument").arg(from).arg("-o").arg(to);
        if passes != "default" {
            command.args(["--passes", passes]);
        }
        succeed(&mut command)
    };
    instrument(source, &once)?;
    let prefixes = format!("--check-prefixes={prefixes}");
    succeed(
        Command::new("FileCheck-22")
            .arg(source)
            .args([&prefixes, "--dump-input=never", "--input-file"])
            .arg(&once),
    )?;

    instrument(&once, &twice)?;
    // Comments hold the file's name and the order of predecessors, which reading it back changes.
    let code = |path| -> Result<Vec<String>> {
        let without_comment = |line: &str| {
            line.split("; ")
                .next()
                .unwrap_or(line)
                .trim_end()
                .to_owned()
        };
        Ok(fs::read_to_string(path)?
            .lines()
            .map(without_comment)
            .collect())
    };
    ensure!(
        code(&once)? == code(&twice)?,
        "a second run changed the module"
    );

    let mut llc = Command::new("llc-22");
    llc.arg(&once).args(["-o", "/dev/null"]);
    let text = fs::read_to_string(source)?;
    for (triple, processor) in [("amdgcn-amd", "-mcpu=gfx942"), ("nvptx64-", "-mcpu=sm_90")] {
        llc.args(text.contains(triple).then_some(processor));
    }
    succeed(&mut llc)
}

fn succeed(command: &mut Command) -> Result<()> {
    let ran = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        ran.status.success(),
        "{command:?}\n{}",
        String::from_utf8_lossy(&ran.stderr)
    );
    Ok(())
}
