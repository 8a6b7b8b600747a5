//! The count, the label and the wait of `hipsan.h`.

use std::path::PathBuf;
use std::sync::LazyLock;

use hipsan_host::Kind;

use crate::{assert_clean, build, found, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("labels", &["labels.hip"]));

#[test]
fn a_known_bug_counts_and_is_reported_again_under_each_label() {
    let run = run(&["--skip-kernel", "leftOut"], &PROGRAM, &["repeats"]);
    assert_eq!((run.status, run.stdout.as_str()), (Some(1), "ok\n"));
    let labels = Vec::from_iter(run.findings.iter().map(|it| it.label.clone()));
    let expected = (0..300).map(|test| Some(test.to_string())).chain([None]);
    assert_eq!(labels, Vec::from_iter(expected));
    let summary = run.summary().unwrap();
    assert_eq!(summary.counts, [&[3; 300][..], &[1]].concat());
    assert_eq!(summary.lost, 0);
}

#[test]
fn the_wait_leaves_a_capture_and_the_last_error_alone_and_can_be_given_up() {
    assert_clean(&run(&[], &PROGRAM, &["settles"]));
}

#[test]
fn the_header_reaches_the_runtime_from_a_plain_executable_at_a_fixed_address() {
    let flags = ["-fno-hipsan", "-fno-pic", "-no-pie", "labels.hip"];
    let run = run(&[], &build("plain-labels", &flags), &["marks"]);
    assert_eq!(run.stdout, "ok\n");
    assert_eq!(found(&run), [(Kind::HeapBufferOverflow, 10)]);
    assert_eq!(run.findings[0].label.as_deref(), Some("plain"));
}
