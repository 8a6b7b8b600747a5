//! `hipsan bench`.

use serde_json::Value;

use crate::support::{EXAMPLE, Ran, Scratch};

const SAXPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/kernels/saxpy.hip");
const TIMER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bench/timer.cpp");

#[test]
fn the_emulator_gives_counts_and_never_a_time() {
    let scratch = Scratch::new();
    let line = format!("bench --device emulator --keep kept --json out -- -O2 '{SAXPY}'");
    let ran = scratch.hipsan(&format!("{line} -- small 2")).succeeds();
    let ran = ran.prints("These are counts, not GPU times");
    let ran = ran.prints("saxpy(int, float, float const*, float*)\n  instructions per wave");
    assert!(!ran.stdout.contains("median time"), "{}", ran.stdout);

    let saved: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    assert_eq!(saved["device"], "emulator");
    let [plain, checked] = [0, 1].map(|at| &saved["builds"][at]);
    assert_eq!(
        [&plain["variant"], &checked["variant"]],
        ["plain", "checked"]
    );
    assert_eq!(plain["library_text_bytes"], 0);
    assert_ne!(checked["library_text_bytes"], 0);
    assert!(plain["device_compile_ms"].as_f64().unwrap() > 0.0);
    let [plain, checked] = [plain, checked].map(|build| &build["kernels"][0]);
    for kernel in [plain, checked] {
        // One launch warms up, and each of its waves makes at most two loads and a store.
        assert_eq!(kernel["launches"], 3);
        assert!(kernel["vector_memory"].as_u64() <= kernel["waves"].as_u64().map(|n| 3 * n));
        assert_eq!(kernel["pointer_arguments"], 2);
        assert_eq!(kernel["occupancy"], 8);
        assert_eq!(kernel["median_ms"], Value::Null);
    }
    for figure in ["instructions", "vgprs", "text_bytes"] {
        assert!(
            checked[figure].as_u64() > plain[figure].as_u64(),
            "{figure}"
        );
    }

    let ran = scratch.hipsan(&format!("{line} -- small 4")).succeeds();
    assert!(!ran.stderr.contains("building"), "{}", ran.stderr);
    let again: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    let [first, again] = [&saved, &again].map(|results| &results["builds"][1]);
    assert_eq!(again["device_compile_ms"], first["device_compile_ms"]);
    assert_eq!(again["kernels"][0]["launches"], 5);
    scratch
        .hipsan(&format!("{line} -fno-such-flag -- small"))
        .refuses("the plain program did not build");
}

#[test]
fn a_program_with_a_finding_is_not_measured() {
    Scratch::new()
        .hipsan(&format!("bench --device emulator -- '{EXAMPLE}'"))
        .refuses("the checked program failed")
        .says("SUMMARY: hipsan: 1 finding");
}

#[test]
fn what_it_cannot_measure_is_refused_before_building() {
    let scratch = Scratch::new();
    for (args, advice) in [
        ("-- a.hip -o a", "leave out -o"),
        ("-- --offload-arch=gfx942,gfx1100 a.hip", "one architecture"),
        (
            "-- --offload-arch gfx90a --amdgpu-target=gfx942 a.hip",
            "one architecture",
        ),
        ("-- -fno-hipsan a.hip", "leave out -fno-hipsan"),
        ("-- --offload-arch=sm_90 a.hip", "NVIDIA's"),
        ("--json absent/out -- a.hip", "cannot write absent/out"),
        (
            "--vs asan -- --offload-arch=gfx1100 a.hip",
            "does not support gfx1100",
        ),
    ] {
        let ran = scratch.hipsan(&format!("bench {args}")).refuses(advice);
        assert!(!ran.stderr.contains("building"), "{}", ran.stderr);
    }
}

/// `bench` uses it only on a GPU, but the emulator has events too.
#[test]
fn the_timer_names_and_times_each_launch() {
    let scratch = Scratch::without_space();
    let wraps =
        "-Wl,--wrap=hipLaunchKernel,--wrap=hipLaunchKernel_spt,--wrap=hipLaunchCooperativeKernel";
    let line = format!("cc -O2 --offload-arch=gfx942 '{SAXPY}' -xc++ '{TIMER}' {wraps} -o app");
    scratch.hipsan(&line).succeeds();
    let mut run = scratch.command("run --device emulator -- ./app small 2");
    Ran::of(run.env("HIPSAN_BENCH_TIMES", "times")).succeeds();
    let times = scratch.read("times");
    let times: Vec<_> = times
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    assert_eq!(times.len(), 3);
    for (symbol, nanoseconds) in times {
        assert_eq!(symbol, "_Z5saxpyifPKfPf");
        assert!(nanoseconds.parse::<u64>().unwrap() > 0);
    }
}
