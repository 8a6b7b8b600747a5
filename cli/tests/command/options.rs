//! The options of a run, on a program with bugs.

use std::fs;

use serde_json::json;

use crate::support::{Ran, SAMPLES, Scratch};

#[test]
fn halting_ends_the_process_at_its_first_finding() {
    let ran = Scratch::with_bugs().hipsan("run --halt-on-error ./bugs fine after before");
    let ran = ran.exits(1).says("in after(").never_says("in before(");
    assert_eq!(ran.says("1 finding (3 times)").stdout, "did fine\n");
}

#[test]
fn patterns_choose_the_kernels() {
    let scratch = Scratch::with_bugs();
    let run = |options| scratch.hipsan(&format!("run {options} ./bugs fine after before"));
    run("--kernel '^be*(int'")
        .exits(1)
        .says("in before(")
        .never_says("in after(")
        .says("left out by --kernel or --skip-kernel: 2")
        .says("1 finding; 1 launch checked");
    run("--skip-kernel after --skip-kernel _Z6beforePi")
        .succeeds()
        .says("no findings; 1 launch checked");
    run("--kernel typo --require-checked").refuses("no checked kernel ran");
    let trap = scratch.hipsan("run --kernel fine ./bugs stop");
    trap.exits(1).says("trap in stop()");
}

#[test]
fn suppressions_hide_and_count_however_the_file_was_saved() {
    let scratch = Scratch::with_bugs();
    let clean = fs::read_to_string(format!("{SAMPLES}/suppressions.txt")).unwrap();
    let untidy = format!("\u{feff}{}", clean.replace('\n', " \t\r\n\r\n  "));
    for text in [clean.replace('\n', "\r"), clean, untidy] {
        scratch.write("known", &text);
        scratch
            .shell("hipsan run --suppressions known env -C / $PWD/bugs after before free-inside")
            .exits(1)
            .says("in before(")
            .says("errors hidden by --suppressions: 4")
            .says("SUMMARY: hipsan: 1 finding;");
    }
    scratch
        .hipsan("run --suppressions known ./bugs after")
        .succeeds();
    scratch.write("other-kind", "leak:after");
    scratch
        .hipsan("run --suppressions other-kind ./bugs after")
        .exits(1);
}

#[test]
fn a_run_that_suppressed_errors_cut_short_is_no_pass() {
    let scratch = Scratch::with_bugs();
    scratch.write("known", "heap-buffer-overflow:search");
    scratch
        .hipsan("run --suppressions known ./bugs search")
        .refuses("kept making bad accesses, the last in search(int*)")
        .never_says("ERROR");
}

#[test]
fn a_bad_suppression_is_named_by_its_line_before_anything_runs() {
    let scratch = Scratch::new();
    let run = || scratch.hipsan("run --suppressions known echo started");
    run().refuses("cannot read known");
    for (line, advice) in [
        ("after", "expected KIND:PATTERN"),
        ("leek:f", "unknown kind `leek`, expected one of"),
        ("leak: ", "the pattern is empty"),
        ("trap:f", "trap ends the program"),
        ("l\0e\0a\0k\0:\0f\0", "save the file as UTF-8"),
    ] {
        scratch.write("known", &format!("# Ours\r\n\r\n{line}\r\n"));
        assert_eq!(
            run().refuses(&format!("known, line 3: {advice}")).stdout,
            ""
        );
    }
    let endless = scratch.hipsan("run --suppressions /dev/zero true");
    endless.refuses("at most 4 MiB");
}

#[test]
fn counting_goes_on_after_the_last_report() {
    let scratch = Scratch::with_bugs();
    scratch
        .hipsan("run --max-reports 1 --json r ./bugs before after")
        .exits(1)
        .never_says("in after(")
        .says("2 findings (4 times)");
    let records = scratch.records("r");
    assert_eq!((records.len(), &records[1]["counts"]), (2, &json!([1, 3])));
}

#[test]
fn each_process_can_have_its_own_files() {
    let scratch = Scratch::with_bugs();
    scratch.write("r.a%", "an earlier run\n");
    let script = "hipsan run --json 'r.%q{SHARD}%%' --log-file log.%p -- sh -c '
        SHARD=a ./bugs after; SHARD=a ./bugs fine; echo $$; SHARD=b exec ./bugs before'";
    let ran = scratch.shell(script).exits(1).never_says("ERROR");
    let ran = ran.says("there were findings; see log.%p");
    let log = scratch.read(&format!("log.{}", ran.stdout.lines().nth(2).unwrap()));
    assert!(
        log.contains("in before(") && !log.contains("in after("),
        "{log}"
    );
    assert_eq!(scratch.records("r.a%").len(), 3);
    assert_eq!(scratch.records("r.b%")[0]["kernel"], "before(int*)");
    let unset = scratch.hipsan("run --json r.%q{SHARD} ./bugs fine");
    unset.refuses("the variable SHARD is not set");
}

#[test]
fn the_environment_gives_the_same_options_as_flags() {
    let scratch = Scratch::with_bugs();
    let mut command = scratch.command("run ./bugs after before");
    let options = "--skip-kernel after --log-file 'my log' --error-exitcode 7";
    Ran::of(command.env("HIPSAN_OPTIONS", options)).exits(7);
    assert!(
        scratch
            .read("my log")
            .contains("1 finding; 1 launch checked")
    );
    let misspelt = Ran::of(command.env("HIPSAN_OPTIONS", "--halt-on-eror"));
    misspelt.refuses("'--halt-on-error'");
    let misspelt = scratch.hipsan("run --supressions known ./bugs");
    misspelt.refuses("'--suppressions'");
}

#[test]
fn a_suite_needs_one_checked_launch_to_count_as_checked() {
    let scratch = Scratch::with_bugs();
    let run = |script| scratch.hipsan(&format!("run --require-checked sh -c '{script}'"));
    run("./bugs; ./bugs fine").succeeds();
    run("./bugs").refuses("no checked kernel ran");
    run("true").refuses("no checked kernel ran");
}

#[test]
fn the_red_zone_and_the_quarantine_take_effect() {
    let scratch = Scratch::with_bugs();
    let run = |options| scratch.hipsan(&format!("run {options} ./bugs free fine"));
    run("--quarantine 1M").exits(1).says("heap-use-after-free");
    run("--quarantine 0")
        .never_says("heap-use-after-free")
        .says("1 launch checked");
    let gap = |options| {
        let mut command = scratch.command(&format!("run {options} ./bugs gap"));
        let ran = Ran::of(command.env("HIPSAN_EMULATOR_LAYOUT", "packed")).succeeds();
        ran.stdout
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    assert!(gap("") < 1 << 30 && gap("--redzone 1G") >= 1 << 30);
}
