//! `hipsan report` on saved runs, whole and damaged.

use std::fs;

use serde_json::json;

use crate::support::{SAMPLES, Scratch, json_lines};

/// With the frozen sample as `saved`.
pub(crate) fn with_sample() -> (Scratch, String) {
    let scratch = Scratch::new();
    let sample = fs::read_to_string(format!("{SAMPLES}/schema-1.jsonl")).unwrap();
    scratch.write("saved", &sample);
    (scratch, sample)
}

#[test]
fn each_bug_appears_once_with_its_ranks_and_its_count() {
    let (scratch, _) = with_sample();
    let ran = scratch
        .hipsan("report --source-root /src/app saved")
        .exits(1);
    assert_eq!(ran.stderr, "");
    assert_eq!(ran.stdout.matches("ERROR").count(), 3);
    ran.prints("#1 scale(float*, int) scale.hip:9:10\n")
        .prints("Hit 124 times, by ranks 0,2\n")
        .prints("Hit 5 times, by rank 2\n")
        .prints("Hit once, in 1 process\n")
        .prints("hidden by --suppressions: 9\n")
        .prints("--skip-kernel: 4\n")
        .prints("--max-reports: 1\n")
        .prints("ran unchecked: gemm\n")
        .prints("6 more errors")
        .prints("\nSUMMARY: hipsan: 4 findings (137 times); 5 launches checked, 2 unchecked; emulator+gpu, gfx90a+gfx942\n");
    scratch.hipsan("report --error-exitcode 0 saved").succeeds();
}

#[test]
fn json_keeps_every_field_and_can_be_merged_further() {
    let (scratch, sample) = with_sample();
    let merged = scratch.hipsan("report --format json saved").stdout;
    let mut first = json_lines(&sample).swap_remove(0);
    let fields = first.as_object_mut().unwrap();
    fields.retain(|name, _| name != "pid" && name != "rank");
    fields.extend([
        ("ranks".into(), json!([0, 2])),
        ("processes".into(), json!(2)),
    ]);
    assert_eq!(json_lines(&merged)[0], first);

    scratch.write("merged", &merged);
    assert_eq!(
        scratch.hipsan("report merged saved").stdout,
        scratch
            .hipsan("report saved saved")
            .prints("Hit 248 times")
            .stdout
    );
}

#[test]
fn a_file_that_is_cut_off_gives_its_whole_records_and_a_warning() {
    let (scratch, sample) = with_sample();
    let lines: Vec<_> = sample.split_inclusive('\n').collect();
    for stump in [
        &lines[1][..4],
        &lines[1][..90],
        "\0\0\0",
        "{\"record\":\"fi\0\0",
    ] {
        scratch.write("cut", &[lines[0], stump].concat());
        scratch
            .hipsan("report cut")
            .exits(1)
            .says("cut is cut off in line 2")
            .says("lacks the summary")
            .prints("1 finding;");
    }
    // Another process went on writing after it.
    scratch.write("cut", &[&lines[1][..90], lines[0], lines[3]].concat());
    let ran = scratch.hipsan("report cut").says("cut off in line 1");
    ran.prints("Hit 24 times, by rank 0");

    scratch.write("empty", "");
    scratch.hipsan("report empty").refuses("empty is empty");
    // Neither an option nor another merge makes a pass of it.
    scratch.write("cut", lines[0]);
    scratch
        .hipsan("report --error-exitcode 0 cut")
        .refuses("findings may be missing");
    scratch.write(
        "merged",
        &scratch.hipsan("report --format json empty").stdout,
    );
    scratch
        .hipsan("report merged")
        .exits(2)
        .prints("findings may be missing");
}

#[test]
fn other_line_ends_and_later_additions_change_nothing() {
    let (scratch, sample) = with_sample();
    let added = sample.replace("\"schema\":1,", "\"schema\":1,\"new\":{\"record\":1},");
    scratch.write(
        "later",
        &format!("{{\"record\":\"note\",\"schema\":1}}\n{added}"),
    );
    scratch.write(
        "windows",
        &format!("\u{feff}{}", sample.replace('\n', "\r\n\r\n")),
    );
    let expected = scratch.hipsan("report saved").stdout;
    let (later, windows) = (
        scratch.hipsan("report later"),
        scratch.hipsan("report windows"),
    );
    assert_eq!(
        later.says("unknown sort of record in line 1").stdout,
        expected
    );
    assert_eq!(windows.never_says("warning").stdout, expected);
}

#[test]
fn a_run_that_failed_does_not_become_a_pass() {
    let scratch = Scratch::with_bugs();
    scratch
        .hipsan("run --json r --log-file /dev/full ./bugs after")
        .exits(2);
    let ran = scratch.hipsan("report r").refuses("could not do its job");
    ran.prints("FAILURE: hipsan: cannot write /dev/full");
}

#[test]
fn what_is_no_report_is_refused_by_line() {
    let (scratch, sample) = with_sample();
    for (text, advice) in [
        ("==1== ERROR: hipsan: trap".into(), "line 1: not a record"),
        ("\n{\"a\":1}".into(), "line 2: not a record"),
        (
            sample.replace("\"schema\":1", "\"schema\":2"),
            "line 1: the record has schema 2",
        ),
        (
            sample.replace("shared-buffer", "new"),
            "line 2: the record is damaged",
        ),
    ] {
        scratch.write("bad", &text);
        assert_eq!(
            scratch.hipsan("report saved bad").refuses(advice).stdout,
            ""
        );
    }
    scratch
        .hipsan("report absent")
        .refuses("cannot read absent");
    scratch.hipsan("report .").refuses("cannot read .");
    scratch
        .hipsan("report /dev/zero")
        .refuses("shorter than 64 MiB");
}
