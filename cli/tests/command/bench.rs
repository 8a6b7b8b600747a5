//! `hipsan bench`.

use std::path::Path;

use serde_json::Value;

use crate::support::{EXAMPLE, HIPSAN, KERNEL, PROGRAMS, Scratch};

const SAXPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/kernels/saxpy.hip");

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
        ("--module k.hip -- a.hip -- k.co", "the argument {module}"),
        ("--module '-c k.hip' -- a.hip -- {module}", "leave out -c"),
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

/// The emulator's symbols have no versions, which only the linker minds.
const LENIENT: &str = "-Wl,--allow-shlib-undefined";

/// A ROCm whose HSA is the emulator, which so passes for a GPU. Gives the shell's line that selects it.
fn with_emulator_as_gpu(scratch: &Scratch) -> &'static str {
    let jobs = scratch
        .hipsan(&format!("cc -### '{SAXPY}'"))
        .succeeds()
        .stderr;
    let words = Vec::from_iter(jobs.split('"'));
    let ockl = words
        .iter()
        .find(|word| word.ends_with("/ockl.bc"))
        .unwrap();
    let has_hip = |word: &&&str| Path::new(word).join("hip/hip_runtime.h").exists();
    let include = words.iter().find(has_hip).unwrap();
    let mut folders = words.iter().filter_map(|word| word.strip_prefix("-L"));
    let lib = folders.find(|folder| Path::new(folder).join("libamdhip64.so").exists());
    let script = format!(
        r#"mkdir -p rocm/amdgcn rocm/lib
        ln -s '{include}' '{include}/../share' rocm
        ln -s "$(dirname '{ockl}')" rocm/amdgcn/bitcode
        ln -s '{}'/*.so* rocm/lib
        ln -sf "$(dirname '{HIPSAN}')/libhipsan_hsa.so" rocm/lib/libhsa-runtime64.so.1"#,
        lib.unwrap()
    );
    scratch.shell(&script).succeeds();
    "export ROCM_PATH=$PWD/rocm ROCR_VISIBLE_DEVICES=0 HIPSAN_EMULATOR_CLOCK=instructions"
}

fn kernel<'a>(build: &'a Value, name: &str) -> &'a Value {
    let mut kernels = build["kernels"].as_array().unwrap().iter();
    kernels.find(|kernel| kernel["name"] == name).unwrap()
}

#[test]
fn on_a_gpu_each_kernel_is_timed_however_it_is_launched() {
    let scratch = Scratch::without_space();
    let gpu = with_emulator_as_gpu(&scratch);
    scratch.write("fill.hip", KERNEL);
    let source = format!("-O1 '{PROGRAMS}/launch-forms.hip'");
    let script = format!(
        r#"{gpu}
        hipsan cc -fno-hipsan --genco -nogpuinc -O1 fill.hip -o fill.co
        hipsan bench --keep . --json out --module "-DMODULE {source}" -- {source} {LENIENT} -- {{module}} fill.co
        HIPSAN_EMULATOR_STATS=plain.counts ./plain plain.co fill.co
        HIPSAN_EMULATOR_STATS=checked.counts ./checked checked.co fill.co"#
    );
    scratch
        .shell(&script)
        .succeeds()
        .prints("On a gfx942 GPU.")
        .prints("ofModule\n  launches")
        .prints("fill(int*), which bench did not build\n  launches")
        .prints("Kernels with no launch to measure: 1.");

    let saved: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    assert_eq!(saved["device"], "gpu");
    let names = [
        "chevrons",
        "perThread",
        "cooperative",
        "withEvents",
        "firstInGraph",
        "lastInGraph",
        "ofModule",
        "ofModuleExt",
        "ofModuleCooperative",
    ];
    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1e6).round() as u64;
    let [plain, checked] = [0, 1].map(|at| {
        let build = &saved["builds"][at];
        let counts = scratch.records(&format!("{}.counts", build["variant"].as_str().unwrap()));
        assert_eq!(build["kernels"].as_array().unwrap().len(), names.len() + 3);
        assert_eq!(kernel(build, "waiting")["launches"], 1);
        assert_eq!(kernel(build, "idle")["median_ms"], Value::Null);
        let times = names.iter().zip(1..).map(|(&name, launches)| {
            let timed = kernel(build, name);
            let counted = counts.iter().find(|line| line["kernel"] == name).unwrap();
            // On this clock an instruction takes a nanosecond.
            let instructions = counted["instructions"].as_u64().unwrap();
            assert_eq!(timed["launches"], launches, "{name}");
            assert_eq!(nanoseconds(&timed["total_ms"]), instructions, "{name}");
            assert_eq!(
                nanoseconds(&timed["median_ms"]),
                instructions / launches,
                "{name}"
            );
            instructions / launches
        });
        Vec::from_iter(times)
    });
    assert!(plain.is_sorted_by(|short, long| short < long), "{plain:?}");
    assert!(
        plain
            .iter()
            .zip(&checked)
            .all(|(plain, checked)| plain != checked)
    );
}

#[test]
fn on_a_gpu_a_finding_is_an_error_too() {
    let scratch = Scratch::without_space();
    let gpu = with_emulator_as_gpu(&scratch);
    scratch
        .shell(&format!(
            "{gpu}; hipsan bench --device gpu -- '{EXAMPLE}' {LENIENT}"
        ))
        .refuses("the checked program failed")
        .says("SUMMARY: hipsan: 1 finding");
}
