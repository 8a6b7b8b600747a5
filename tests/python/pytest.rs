//! The plug-in in real pytest, on the suite in `suite/`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hipsan_tests::{Run, hipsan, succeed};

use crate::support::{FOLDER, python_with};

pub(crate) static KERNELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("suite-kernels.so");
    let mut cc = hipsan().unwrap();
    cc.args(["cc", "-O2", "--offload-arch=gfx942", "-shared", "-fPIC"]);
    cc.arg(format!("{FOLDER}/suite/kernels.hip"));
    succeed(cc.arg("-o").arg(&library)).unwrap();
    library
});

/// Each test that overflows, with the number of ints that it allocates.
const OVERFLOWS: [(&str, u64); 10] = [
    ("test_bad_on_one_line[1]", 1),
    ("test_bad_on_one_line[2]", 2),
    ("test_bad_long_after_its_end", 3),
    ("test_bad_setup", 4),
    ("test_bad_teardown", 5),
    ("test_bad_and_wrong", 6),
    ("test_bad_though_expected_to_fail", 7),
    ("test_bad_then_skipped", 8),
    ("test_bad_child", 9),
    ("TestOldStyle::test_bad_method", 10),
];

fn pytest(options: &[&str], arguments: &[&str]) -> Run {
    let common = ["-m", "pytest", "-p", "no:cacheprovider", "-W", "error"];
    python_with(options, &[&common, arguments].concat(), |command| {
        command.current_dir(format!("{FOLDER}/suite"));
        command.env("KERNELS", &*KERNELS);
        // With this, pytest does not shorten its summary.
        command.env("CI", "true");
    })
}

/// The names in pytest's short summary, without their file.
fn failed(run: &Run) -> BTreeSet<&str> {
    let lines = run.stdout.lines();
    let rests = lines.filter_map(|it| it.strip_prefix("FAILED ").or(it.strip_prefix("ERROR ")));
    rests
        .filter_map(|rest| Some(rest.split(' ').next()?.split_once("::")?.1))
        .collect()
}

fn assert_blames_each_bad_test(arguments: &[&str]) {
    let options = ["--suppressions", "suppressions.txt", "--max-reports", "1"];
    let run = pytest(&options, &[arguments, &["test_blame.py"]].concat());
    let bad = OVERFLOWS.iter().map(|(test, _)| *test);
    assert_eq!(failed(&run), bad.chain(["test_bad_launch"]).collect());
    assert!(run.stdout.contains("9 failed, 5 passed, 2 errors"));
    assert_eq!((run.status, run.findings.len()), (Some(1), 11));
    for (test, count) in OVERFLOWS {
        let label = format!("test_blame.py::{test}");
        let finding = run
            .findings
            .iter()
            .find(|it| it.label == Some(label.clone()));
        assert_eq!(finding.unwrap().object.as_ref().unwrap().size, 4 * count);
        let told = format!("Found during {label}\n");
        assert_eq!(run.stdout.matches(&told).count(), 1, "{test}");
    }
    let summary = "[1] - ERROR: hipsan: heap-buffer-overflow in store(int*, int, int)\n";
    assert!(run.stdout.contains(summary));
    assert!(run.stdout.contains("assert 'its own' == 'failure'"));
    assert!(!run.stderr.contains("the tests ended before"));
}

#[test]
fn every_test_with_a_finding_fails_with_its_report() {
    assert_blames_each_bad_test(&[]);
}

#[test]
fn the_same_holds_in_workers_and_without_capture() {
    assert_blames_each_bad_test(&["-n", "2"]);
    assert_blames_each_bad_test(&["-s"]);
}

#[test]
fn a_suite_without_findings_passes() {
    let options = ["--suppressions", "suppressions.txt"];
    let run = pytest(&options, &["test_blame.py", "-k", "not bad"]);
    assert!(run.stdout.contains(" 4 passed"));
    assert_eq!(run.status, Some(0));
}

#[test]
fn a_trap_ends_pytest_and_loses_no_report() {
    let run = pytest(&[], &["test_trap.py"]);
    assert_eq!(run.status, Some(1));
    let (_, rest) = run.stderr.split_once("::test_bad_first\n").unwrap();
    assert!(rest.contains("trap in stop()") && rest.contains("::test_bad_trap\n"));
}

#[test]
fn a_trap_in_a_worker_fails_one_test() {
    let run = pytest(&[], &["-n", "1", "test_trap.py"]);
    assert_eq!(failed(&run), ["test_bad_first", "test_bad_trap"].into());
    assert!(run.stdout.contains("trap in stop()") && run.stdout.contains("2 failed, 1 passed"));
    assert!(!run.stderr.contains("the tests ended before"));
    assert_eq!(run.status, Some(1));
}

#[test]
fn no_test_is_blamed_for_an_import_or_held_up_by_a_waiting_kernel() {
    for workers in ["0", "1"] {
        // So that the status is pytest's own.
        let options = ["--error-exitcode", "0"];
        let run = pytest(
            &options,
            &["-n", workers, "-o", "hipsan_wait=1", "test_edges.py"],
        );
        let (_, rest) = run.stdout.split_once("findings outside the tests").unwrap();
        assert!(rest.contains("heap-buffer-overflow") && rest.contains("option hipsan_wait"));
        assert!(rest.contains(" 2 passed"));
        assert_eq!(run.status, Some(1));
    }
}

#[test]
fn a_trap_in_a_forked_test_is_shown_with_that_test() {
    // pytest-forked uses what pytest has deprecated.
    let run = pytest(
        &[],
        &["-Wignore", "--forked", "test_trap.py::test_bad_trap"],
    );
    assert!(run.stdout.contains("trap in stop()") && run.stdout.contains("1 failed"));
}
