//! Python's frames in the stacks of the host.

use std::fs;
use std::path::Path;
use std::process::Command;

use hipsan_host::{Frame, Kind};
use hipsan_tests::{Run, succeed};

use crate::support::{FOLDER, PYTHON, labels, python, run_interpreter};

/// Holds the three stacks of the double free to be exactly the Python lines. `outer` ends each.
fn assert_stacks(run: &Run, outer: &[&str]) {
    let script = Path::new(FOLDER).join("frames.py");
    let [finding] = &run.findings[..] else {
        panic!("one finding was expected");
    };
    let object = finding.object.as_ref().unwrap();
    let assert = |stack: &[Frame], inner: &[&str]| {
        assert_eq!(labels(stack, &script), [inner, outer].concat());
    };
    assert_eq!((finding.kind, run.status), (Kind::DoubleFree, Some(1)));
    assert(&finding.stack, &["again"]);
    assert(&object.freed, &["free"]);
    assert(&object.allocated, &["allocate", "yield", "generate"]);
    let function = |depth: usize| object.allocated[depth].function.as_deref().unwrap();
    assert!(["__init__", "Block.__init__"].contains(&function(0)));
    assert_eq!(function(1), "größe");
    assert!(!run.stderr.contains("was ended by"));
}

#[test]
fn stacks_are_the_python_lines_whoever_has_the_gil() {
    for scenario in ["releasing", "holding", "fork", "daemons"] {
        let run = python(&[], &["frames.py", scenario]);
        assert_stacks(&run, &["main", "module"]);
    }
    assert_stacks(&python(&[], &["frames.py", "thread"]), &["thread"]);
}

/// conda-forge links the interpreter statically, and has it search a folder of its own first.
#[test]
fn each_version_of_python_is_read_and_loads_hip_beside_an_old_cxx_library() {
    for version in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"] {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("python-{version}"));
        let complete = prefix.join("complete");
        if !complete.exists() {
            let mut create = Command::new("micromamba");
            create.args([
                "create",
                "--yes",
                "--quiet",
                "--no-pyc",
                "--override-channels",
            ]);
            create.args(["--channel", "conda-forge", "--prefix"]);
            create.arg(&prefix).arg(format!("python={version}"));
            create.args((version == "3.9").then_some("libstdcxx-ng=12"));
            succeed(&mut create).unwrap();
            fs::write(complete, "").unwrap();
        }
        let arguments = ["frames.py", "releasing"];
        let run = run_interpreter(&prefix.join("bin/python"), &[], &arguments, |_| {});
        assert_stacks(&run, &["main", "module"]);
    }
}

#[test]
fn a_python_frame_can_be_suppressed_and_is_the_location_in_sarif() {
    let scratch = tempfile::tempdir().unwrap();
    let (known, json) = (scratch.path().join("known"), scratch.path().join("json"));
    for (pattern, status) in [("churn", 1), ("^free_twice$", 0), ("frames.py", 0)] {
        fs::write(&known, format!("double-free:{pattern}")).unwrap();
        let options = ["--suppressions", known.to_str().unwrap()];
        let run = python(&options, &["frames.py", "holding"]);
        assert_eq!(run.status, Some(status), "{pattern}");
    }

    let hipsan = || {
        let mut command = hipsan_tests::hipsan().unwrap();
        command.current_dir(FOLDER);
        command
    };
    let mut run = hipsan();
    run.args(["run", "--error-exitcode", "0", "--json"])
        .arg(&json);
    succeed(run.arg(&*PYTHON).args(["frames.py", "holding"])).unwrap();
    let mut report = hipsan();
    let sarif = report.args(["report", "--format", "sarif"]).arg(&json);
    let sarif: serde_json::Value = serde_json::from_slice(&sarif.output().unwrap().stdout).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    let source = fs::read_to_string(Path::new(FOLDER).join("frames.py")).unwrap();
    let line = place["region"]["startLine"].as_u64().unwrap() as usize;
    assert!(source.lines().nth(line - 1).unwrap().ends_with("<- again"));
    assert_eq!(place["artifactLocation"]["uri"], "frames.py");
}
