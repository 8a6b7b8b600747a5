//! Real CuPy, on the ROCm that `hipsan setup --libraries` fetches.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Once;

use hipsan_host::Frame;
use hipsan_host::Kind::{HeapBufferOverflow as Overflow, HeapUseAfterFree as UseAfterFree};
use hipsan_tests::{Run, hipsan_path};

use crate::support::{FOLDER, python_with};

/// Not the user's cache, where the libraries would move every other test to HIP 7.
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/libraries-cache");

fn with_libraries(command: &mut Command) -> &mut Command {
    command.env("HIPSAN_CACHE", CACHE).env("ROCM_PATH", "none")
}

pub(crate) fn cupy(options: &[&str], arguments: &[&str], kernel_cache: &Path) -> Run {
    static FETCH: Once = Once::new();
    FETCH.call_once(|| {
        // With no time limit, since the download is large.
        let mut setup = Command::new(hipsan_path().unwrap());
        let status = with_libraries(setup.args(["setup", "--libraries"])).status();
        assert!(status.unwrap().success());
    });
    python_with(options, arguments, |command| {
        with_libraries(command).env("CUPY_CACHE_DIR", kernel_cache);
        command.current_dir(format!("{FOLDER}/cupy-programs"));
    })
}

#[test]
fn a_correct_program_is_right_and_silent_and_its_kernels_are_built_once() {
    let cache = tempfile::tempdir().unwrap();
    let entries = [&[][..], &["--check", "race,init,sync"]].map(|options| {
        let run = cupy(options, &["correct.py"], cache.path());
        assert_eq!((run.status, run.stdout.as_str()), (Some(0), "ok\n"));
        assert!(run.summary().unwrap().launches.checked >= 10);
        assert!(!run.stderr.contains("WARNING"));
        fs::read_dir(cache.path()).unwrap().count()
    });
    assert_eq!(entries[0], entries[1]);
}

#[test]
fn our_waits_at_a_free_hide_no_race_between_streams() {
    let cache = tempfile::tempdir().unwrap();
    let run = cupy(&["--check", "race"], &["streams.py"], cache.path());
    let [race] = &run.findings[..] else {
        panic!("{}", run.stderr)
    };
    let lines = [&race.launched, &race.related[0].launched].map(|stack| stack[0].line);
    assert_eq!(lines, [Some(12), Some(9)]);
}

#[test]
fn each_mistake_with_one_array_is_reported_at_its_line() {
    let cache = tempfile::tempdir().unwrap();
    let pytest = ["-m", "pytest", "-p", "no:cacheprovider", "test_bugs.py"];
    let run = cupy(&["--require-checked"], &pytest, cache.path());
    let expected = [
        ("within_the_rounded_size", Overflow, 40, "// raw"),
        ("into_the_next_array", Overflow, 512, "// raw"),
        (
            "after_the_block_could_be_reused",
            UseAfterFree,
            1024,
            "// raw",
        ),
        ("in_another_thread", Overflow, 44, "// raw"),
        ("in_an_elementwise_kernel", Overflow, 48, "# elementwise"),
        (
            "in_a_source_made_at_run_time",
            Overflow,
            52,
            "(float* p) { p[-1] = 1; }",
        ),
        ("in_a_pool_of_the_scripts", Overflow, 56, "// raw"),
        (
            "after_a_free_to_a_pool_of_the_scripts",
            UseAfterFree,
            60,
            "// raw",
        ),
        ("with_no_pool", Overflow, 64, "// raw"),
    ];
    assert_eq!(run.findings.len(), expected.len());
    for (finding, (test, kind, size, end_of_line)) in run.findings.iter().zip(expected) {
        assert_eq!(finding.label, Some(format!("test_bugs.py::test_{test}")));
        assert_eq!(
            (finding.kind, finding.object.as_ref().unwrap().size),
            (kind, size)
        );
        let allocated = &finding.object.as_ref().unwrap().allocated;
        for stack in [allocated, &finding.launched] {
            let is_in_script = |it: &Frame| {
                it.file
                    .as_ref()
                    .is_some_and(|it| it.ends_with("test_bugs.py"))
            };
            assert!(stack.iter().take(2).any(is_in_script), "{test}: {stack:?}");
        }
        let frame = &finding.stack[0];
        let source = fs::read_to_string(frame.file.as_ref().unwrap()).unwrap();
        let line = source
            .lines()
            .nth(frame.line.unwrap() as usize - 1)
            .unwrap();
        assert!(line.ends_with(end_of_line), "{test}: {line}");
    }
    assert!(run.stdout.contains("9 failed"));
}

/// A build that cannot be checked stands for one without hipsan, which would have no GPU here.
#[test]
fn plain_and_checked_kernels_both_have_lines_and_share_no_entry_of_the_cache() {
    const SCRIPT: &str = r#"
import os, sys, cupy
kernel = cupy.RawKernel('extern "C" __global__ void bad(char* p) { p[1] = 1; }', "bad")
cupy._environment._get_hipcc_include_dirs()
if sys.argv[1] == "plain":
    os.environ["HIPSAN_COMMAND"] = "false"
kernel((1,), (1,), (cupy.empty(1, "b"),))
"#;
    let cache = tempfile::tempdir().unwrap();
    let checked = ["plain", "checked", "plain"].map(|build| {
        let run = cupy(&[], &["-c", SCRIPT, build], cache.path());
        let frame = &run.findings[0].stack[0];
        let source = fs::read_to_string(frame.file.as_ref().unwrap()).unwrap();
        let line = source.lines().nth(frame.line.unwrap() as usize - 1);
        assert!(line.unwrap().contains("p[1] = 1"));
        run.summary().unwrap().launches.checked
    });
    assert_eq!(checked, [0, 1, 0]);
}

#[test]
fn without_the_libraries_cupy_is_told_where_to_get_them() {
    let empty = tempfile::tempdir().unwrap();
    let run = python_with(&[], &["-c", "import cupy"], |command| {
        command
            .env("HIPSAN_CACHE", empty.path())
            .env("ROCM_PATH", "none");
    });
    assert!(run.stderr.contains("`hipsan setup --libraries` fetches"));
}
