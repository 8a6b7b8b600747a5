//! Grouping, the JSON file and the outcome markers.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::{Access, AccessKind, Kind, Object, PathTemplate, Space};

/// Sends the text to `dir/log`.
fn reporter(dir: &TempDir, json: &Path, run_dir: Option<&Path>) -> Reporter {
    let options = Options {
        json: Some(PathTemplate::literal(json)),
        log_file: Some(PathTemplate::literal(&dir.path().join("log"))),
        ..Options::default()
    };
    Reporter::open(&options, run_dir.map(Into::into), Start::Fresh).unwrap()
}

/// With these flags, and its files in `dir`.
fn reporter_with(dir: &TempDir, flags: &str) -> Reporter {
    let dir = dir.path().display();
    let flags = format!("--json '{dir}/json' --log-file '{dir}/log' {flags}");
    Reporter::open(&Options::from_flags(flags).unwrap(), None, Start::Fresh).unwrap()
}

fn printed(dir: &TempDir) -> String {
    fs::read_to_string(dir.path().join("log")).unwrap()
}

fn saved(dir: &TempDir) -> Vec<Value> {
    let text = fs::read_to_string(dir.path().join("json")).unwrap();
    let records = text.lines().map(|line| serde_json::from_str(line).unwrap());
    records.collect()
}

fn group(id: FindingId) -> usize {
    let Fate::Group(group) = id.0 else {
        panic!("hidden: {id:?}");
    };
    group
}

fn in_kernel(kind: Kind, kernel: &str) -> Finding {
    Finding {
        kernel: Some(kernel.into()),
        ..Finding::new(kind)
    }
}

fn frame(function: &str, file: &str, line: u32) -> Frame {
    Frame {
        function: Some(function.into()),
        file: Some(file.into()),
        line: Some(line),
        ..Frame::default()
    }
}

fn finding(kind: Kind, stack: &[Frame]) -> Finding {
    Finding {
        stack: stack.to_vec(),
        ..Finding::new(kind)
    }
}

#[test]
fn findings_are_grouped_by_kind_and_the_users_line() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter(&dir, Path::new("/dev/null"), None);
    assert!(!reporter.has_findings());
    let header = frame("atomicAdd", "/opt/rocm/include/hip/atomic.h", 200);
    let mut report = |kind, function, line, caller| {
        let stack = [
            header.clone(),
            frame(function, "/a.hip", line),
            frame("kernel", "/a.hip", caller),
        ];
        group(reporter.report(finding(kind, &stack)))
    };
    assert_eq!(report(Kind::WildAccess, "add<int>", 5, 20), 0);
    assert_eq!(
        report(Kind::WildAccess, "add<int>", 6, 20),
        1,
        "another line of the user's"
    );
    assert_eq!(
        report(Kind::NullDereference, "add<int>", 5, 20),
        2,
        "another kind"
    );
    assert_eq!(
        report(Kind::WildAccess, "add<int>", 5, 21),
        0,
        "another caller"
    );
    assert_eq!(
        report(Kind::WildAccess, "add<long>", 5, 20),
        0,
        "another instance"
    );
    assert_eq!(printed(&dir).matches("ERROR").count(), 3);
    assert!(reporter.has_findings());
}

#[test]
fn each_label_has_its_own_reports_and_its_own_limit() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter_with(&dir, "--max-reports 1");
    for label in [Some("first"), Some("second"), Some("second"), None] {
        reporter.set_label(label.map(Into::into));
        for kernel in ["shown", "shown", "beyond the limit"] {
            let id = reporter.report(in_kernel(Kind::WildAccess, kernel));
            reporter.add_count(id, 2);
        }
    }
    assert_eq!(reporter.error_count(), 24);
    let labels = Vec::from_iter(saved(&dir).iter().map(|record| record["label"].clone()));
    assert_eq!(json!(labels), json!(["first", "second", "second", null]));
    assert_eq!(printed(&dir).matches("Found during second\n").count(), 2);
}

#[test]
fn findings_without_a_stack_are_grouped_by_kernel() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter(&dir, Path::new("/dev/null"), None);
    let ids =
        ["a()", "b()", "a()"].map(|kernel| group(reporter.report(in_kernel(Kind::Trap, kernel))));
    assert_eq!(ids, [0, 1, 0]);
}

#[test]
fn records_have_the_documented_form_and_read_back() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("report.jsonl");
    let mut reporter = reporter(&dir, &path, None);
    let overflow = Finding {
        thread: Some([232, 0, 0]),
        access: Some(Access {
            kind: AccessKind::Write,
            size: 4,
            address: 0xfa0,
        }),
        object: Some(Object::new(Space::DeviceHeap, 4000, -4)),
        ..finding(Kind::HeapBufferOverflow, &[frame("f(\"\n)", "/a.hip", 9)])
    };
    let id = reporter.report(overflow.clone());
    let saved_at_once = fs::read_to_string(&path).unwrap();
    assert_eq!(
        serde_json::from_str::<Record>(&saved_at_once).unwrap(),
        Record::finding(overflow)
    );

    reporter.add_count(id, 20);
    reporter.add_count(id, 4);
    reporter.count_launch("_Z1fv", Checking::Instrumented);
    reporter.finish(RunFacts {
        device: "emulator".into(),
        arch: "gfx942".into(),
        ..RunFacts::default()
    });
    let saved = fs::read_to_string(&path).unwrap();
    let records: Vec<Value> = saved
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let pid = std::process::id();
    let expected = [
        json!({"record": "finding", "schema": 1, "pid": pid, "kind": "heap-buffer-overflow", "thread": [232, 0, 0],
            "access": {"type": "write", "size": 4, "address": "0xfa0"},
            "object": {"space": "device-heap", "name": null, "size": 4000, "offset": -4},
            "stack": [{"function": "f(\"\n)", "file": "/a.hip", "line": 9}]}),
        json!({"record": "summary", "schema": 1, "pid": pid, "findings": 1, "counts": [24],
            "launches": {"checked": 1, "binary": 0, "unchecked": 0}, "device": "emulator", "arch": "gfx942"}),
    ];
    assert_eq!(records, expected);
    assert!(
        printed(&dir)
            .ends_with("1 finding (24 times); 1 launch checked, 0 unchecked; emulator, gfx942\n")
    );
}

#[test]
fn the_file_is_emptied_unless_a_run_shares_it() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("report.jsonl");
    let lines_after_a_process = |run_dir| {
        reporter(&dir, &path, run_dir).finish(RunFacts::default());
        fs::read_to_string(&path).unwrap().lines().count()
    };
    let run = Some(dir.path());
    assert_eq!(
        [None, run, run, None].map(lines_after_a_process),
        [1, 1, 2, 1]
    );

    let _still_running = reporter(&dir, &path, None);
    assert_eq!([None, None].map(lines_after_a_process), [1, 2]);
}

#[test]
fn the_outcome_is_recorded_as_it_happens() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter(&dir, Path::new("/dev/null"), Some(dir.path()));
    reporter.warn("only a warning");
    assert_eq!(outcome::collect(dir.path()), None);
    reporter.report(Finding::new(Kind::Trap));
    assert_eq!(outcome::collect(dir.path()), Some(Outcome::Finding));
    reporter.error("cannot go on");
    assert_eq!(outcome::collect(dir.path()), Some(Outcome::Failure));
}

#[test]
fn a_full_disk_is_one_failure_and_the_text_goes_on() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter(&dir, Path::new("/dev/full"), Some(dir.path()));
    reporter.report(Finding::new(Kind::Trap));
    reporter.finish(RunFacts::default());
    let text = printed(&dir);
    assert_eq!(text.matches("cannot write /dev/full").count(), 1);
    assert!(text.contains("ERROR: hipsan: trap") && text.contains("SUMMARY"));
    assert_eq!(outcome::collect(dir.path()), Some(Outcome::Failure));
}

#[test]
fn kernels_that_are_left_out_count_apart_and_only_their_traps_show() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter_with(&dir, "--kernel ^scan --skip-kernel _slow --require-checked");
    let (checked, unchecked) = (Checking::Instrumented, Checking::None);
    for (symbol, checking) in [
        ("_Z4scanv", checked),
        ("scan_slow", unchecked),
        ("sum", checked),
    ] {
        reporter.count_launch(symbol, checking);
        let id = reporter.report(in_kernel(Kind::WildAccess, &crate::demangle(symbol)));
        reporter.add_count(id, 5);
    }
    let id = reporter.report(in_kernel(Kind::Trap, "sum"));
    reporter.add_count(id, 1);
    reporter.finish(RunFacts::default());
    let [scan, trap, summary] = &saved(&dir)[..] else {
        panic!("{:?}", saved(&dir));
    };
    assert_eq!([&scan["kernel"], &trap["kind"]], ["scan()", "trap"]);
    assert_eq!(summary["counts"], json!([5, 1]));
    assert_eq!(
        summary["launches"],
        json!({"checked": 1, "binary": 0, "unchecked": 0})
    );
    assert_eq!(summary["skipped_launches"], 2);
    assert_eq!(reporter.exit_status(), Some(1));
}

#[test]
fn counting_goes_on_beyond_the_last_report() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter_with(&dir, "--max-reports 1");
    for (kind, count) in [(Kind::BadFree, 2), (Kind::Leak, 3), (Kind::Trap, 4)] {
        let id = reporter.report(Finding::new(kind));
        reporter.add_count(id, count);
    }
    reporter.finish(RunFacts::default());
    let records = saved(&dir);
    assert_eq!(
        [&records[0]["kind"], &records[1]["kind"]],
        ["bad-free", "trap"]
    );
    assert_eq!(records[2]["counts"], json!([2, 4, 3]));
    let text = printed(&dir);
    assert!(
        text.contains("--max-reports: 1\n") && text.contains("3 findings (9 times)"),
        "{text}"
    );
}

#[test]
fn the_exit_status_follows_the_options() {
    let dir = TempDir::new().unwrap();
    let status = |flags, launches: &[Checking], has_finding| {
        let mut reporter = reporter_with(&dir, flags);
        for &checking in launches {
            reporter.count_launch("k", checking);
        }
        if has_finding {
            reporter.report(Finding::new(Kind::Leak));
        }
        reporter.finish(RunFacts::default());
        reporter.exit_status()
    };
    let (checked, unchecked) = (Checking::Instrumented, Checking::None);
    assert_eq!(status("", &[], false), None);
    assert_eq!(status("", &[Checking::Binary], false), None);
    assert_eq!(
        status("--require-checked", &[Checking::BinaryOfRocm], false),
        None
    );
    assert_eq!(
        status("--require-checked", &[checked, Checking::Binary], false),
        Some(2)
    );
    assert_eq!(status("", &[unchecked], false), Some(2));
    assert_eq!(status("", &[unchecked], true), Some(1));
    assert_eq!(status("", &[unchecked, checked], false), None);
    assert_eq!(status("--skip-kernel *", &[unchecked], false), None);
    assert_eq!(status("--error-exitcode 9", &[checked], true), Some(9));
    assert_eq!(status("--error-exitcode 0", &[checked], true), None);
    assert_eq!(status("--require-checked", &[checked], false), None);
    assert_eq!(
        status("--require-checked", &[checked, unchecked], false),
        Some(2)
    );
    assert_eq!(status("--require-checked", &[], false), Some(2));
}

#[test]
fn a_required_check_fails_at_the_launch_since_the_process_may_be_killed() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter_with(&dir, "--require-checked");
    (0..2).for_each(|_| reporter.count_launch("k", Checking::None));
    assert!(reporter.has_failed());
    reporter.finish(RunFacts::default());
    assert_eq!(printed(&dir).matches("kernels ran unchecked").count(), 1);
}

#[test]
fn only_a_finding_that_counts_halts() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter_with(&dir, "--halt-on-error --skip-kernel old");
    reporter.report(in_kernel(Kind::WildAccess, "old"));
    assert!(!reporter.must_halt());
    reporter.report_fatal(in_kernel(Kind::WildAccess, "old"));
    assert!(reporter.must_halt());
    reporter.finish(RunFacts::default());
    assert!(!reporter.must_halt());
}

#[test]
fn a_refused_launch_is_a_finding_and_an_empty_one_is_only_counted() {
    let dir = TempDir::new().unwrap();
    let known = dir.path().join("known");
    fs::write(&known, "launch-failure:^probe").unwrap();
    let mut reporter = reporter_with(&dir, &format!("--suppressions '{}'", known.display()));
    reporter.count_launch("fill", Checking::Instrumented);
    (0..2).for_each(|_| reporter.count_empty_launch());
    reporter.report(in_kernel(Kind::LaunchFailure, "probe()"));
    assert_eq!(reporter.exit_status(), None);
    reporter.report(in_kernel(Kind::LaunchFailure, "scan()"));
    reporter.finish(RunFacts::default());
    assert_eq!(reporter.exit_status(), Some(1));
    let records = saved(&dir);
    assert_eq!(records[0]["kind"], "launch-failure");
    assert_eq!(records[1]["empty_launches"], 2);
    let text = printed(&dir);
    assert!(
        text.contains("launch-failure in scan()\nLAUNCH that was refused")
            && text.ends_with("1 launch checked, 0 unchecked, 2 with an empty grid\n"),
        "{text}"
    );
}
