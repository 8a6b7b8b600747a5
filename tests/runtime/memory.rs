//! Where allocations lie, and programs that use a great deal of memory.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hipsan_host::Kind::HeapUseAfterFree;
use hipsan_tests::Run;

use crate::{assert_clean, build, found, function, is_thorough, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("memory", &["memory.hip"]));

/// `setup` is for the shell that then becomes the program.
fn run_after(setup: &str, options: &[&str], arguments: &[&str]) -> Run {
    let script = format!(r#"{setup}; exec "$0" "$@""#);
    let shell = ["-c", &script, PROGRAM.to_str().unwrap()];
    run(options, Path::new("sh"), &[&shell, arguments].concat())
}

fn in_layout(layout: &str, arguments: &[&str]) -> Run {
    let setup = format!("export HIPSAN_EMULATOR_LAYOUT={layout}");
    run_after(&setup, &[], arguments)
}

/// From each of a row of equal blocks to the next.
fn distances(layout: &str) -> Vec<i64> {
    let run = in_layout(layout, &["distances"]);
    assert_eq!(run.status, Some(0));
    let lines = run.stdout.lines();
    let distances: Vec<i64> = lines.filter_map(|line| line.parse().ok()).collect();
    assert_eq!(distances.len(), 15);
    assert!(distances.windows(2).all(|pair| pair[0] != pair[1]));
    distances
}

#[test]
fn by_default_blocks_lie_gigabytes_apart_and_alike_in_every_run() {
    let first = distances("");
    assert!(first.iter().all(|&distance| distance > 4 << 30));
    assert_eq!(first, distances("apart"));
}

#[test]
fn packed_blocks_are_neighbours_but_not_at_equal_or_round_distances() {
    let is_odd_and_near = |it: &i64| (0..64 << 10).contains(it) && it % 8192 == 4096;
    assert!(distances("packed").iter().all(is_odd_and_near));
}

#[test]
fn an_unknown_layout_is_refused() {
    let run = in_layout("tight", &["distances"]);
    assert_eq!(run.status, Some(2));
    let message = "HIPSAN_EMULATOR_LAYOUT: `tight` is no layout";
    assert!(run.stderr.contains(message));
}

#[test]
fn blocks_by_the_hundred_thousand_can_be_freed_in_any_order() {
    // Either way there are more holes than a process may have mappings.
    let count = if is_thorough() { "600000" } else { "140000" };
    assert_clean(&run_after(":", &["--quarantine", "0"], &["crowd", count]));
}

#[test]
fn a_limit_on_the_size_of_files_does_not_limit_device_memory() {
    for limit in ["16", "100000"] {
        assert_clean(&run(&[], &PROGRAM, &["small-files", limit]));
    }
}

#[test]
fn all_that_is_said_to_be_free_can_be_allocated_before_a_launch() {
    for blocks in ["1", "7", "3000"] {
        assert_clean(&run(&[], &PROGRAM, &["all-that-is-free", blocks]));
    }
}

#[test]
fn a_full_device_needs_no_more_room_for_a_launch_than_hip_does() {
    assert_clean(&run(&[], &PROGRAM, &["all-that-can-be-had", "2"]));
    assert_clean(&run(&[], &build("full-heap", &["full-heap.hip"]), &[]));
}

#[test]
fn free_memory_changes_by_what_the_program_allocates() {
    assert_clean(&run(&[], &PROGRAM, &["balance"]));
}

#[test]
fn a_pools_statistics_and_limit_count_neither_red_zones_nor_the_quarantine() {
    let expected = [
        "1000 1000 1000 1000",
        "1049576 1049576 1049576 1049576",
        "1000 1049576 1049576 1049576",
        "1049576 1049576 1049576 1049576",
        "1000 1049576 1049576 1049576",
        "1000 1049576 1000 1049576",
        "1000 0 1000 1049576",
        "1000 0 1000 0",
        "1000 0 1000 0",
        "9192 9192 9192 9192",
        "1000 9192 9192 9192",
        "1000 9192 9192 9192",
        "1000 9192 1000 9192",
        "ok",
    ];
    let statistics = run(&[], &PROGRAM, &["pool-statistics"]).stdout;
    assert_eq!(Vec::from_iter(statistics.lines().map(str::trim)), expected);
    assert_clean(&run(&[], &PROGRAM, &["pool-limit"]));
}

#[test]
fn only_the_hosts_faults_in_freed_blocks_are_findings() {
    let handled = run(&[], &PROGRAM, &["own-faults"]);
    assert_eq!(found(&handled), [(HeapUseAfterFree, 40)]);
    assert!(function(&handled.findings[0].stack).starts_with("ownFaults"));
    assert_eq!(
        (handled.status, handled.stdout.as_str()),
        (Some(1), "handled\n")
    );
    let script = r#"ulimit -c 0; "$0" crash 8; echo $?"#;
    let crashed = run(
        &[],
        Path::new("sh"),
        &["-c", script, PROGRAM.to_str().unwrap()],
    );
    assert_eq!(
        (found(&crashed), crashed.stdout.as_str()),
        (vec![], "139\n")
    );
}
