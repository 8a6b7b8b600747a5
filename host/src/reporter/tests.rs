//! Grouping, the JSON file and the outcome markers.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::{Access, AccessKind, Object, Space};

/// Sends the text to `dir/stderr`.
fn reporter(dir: &TempDir, json: &Path, run_dir: Option<&Path>) -> Reporter {
    let options = Options {
        json: Some(json.into()),
        ..Options::default()
    };
    let renderer = Renderer {
        color: false,
        working_dir: None,
    };
    let terminal = Box::new(File::create(dir.path().join("stderr")).unwrap());
    Reporter::with_output(&options, renderer, terminal, run_dir.map(Into::into)).unwrap()
}

fn printed(dir: &TempDir) -> String {
    fs::read_to_string(dir.path().join("stderr")).unwrap()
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
        reporter.report(finding(kind, &stack)).0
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
fn findings_without_a_stack_are_grouped_by_kernel() {
    let dir = TempDir::new().unwrap();
    let mut reporter = reporter(&dir, Path::new("/dev/null"), None);
    let ids = ["a()", "b()", "a()"].map(|kernel| {
        reporter
            .report(Finding {
                kernel: Some(kernel.into()),
                ..Finding::new(Kind::Trap)
            })
            .0
    });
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
    reporter.finish(RunFacts {
        checked: 1,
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
            "launches": {"checked": 1, "unchecked": 0}, "device": "emulator", "arch": "gfx942"}),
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
    for (run_dir, lines) in [(None, 1), (Some(dir.path()), 2), (None, 1)] {
        reporter(&dir, &path, run_dir).finish(RunFacts::default());
        assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), lines);
    }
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
    assert_eq!(
        text.matches("cannot write the JSON report /dev/full")
            .count(),
        1
    );
    assert!(text.contains("ERROR: hipsan: trap") && text.contains("SUMMARY"));
    assert_eq!(outcome::collect(dir.path()), Some(Outcome::Failure));
}
