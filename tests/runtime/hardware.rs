//! What ROCm does on a GPU and the emulator does not. `programs/hardware.c` acts it out.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hipsan_host::Kind::{HeapBufferOverflow, Trap, WildAccess};
use hipsan_tests::Run;

use crate::{assert_clean, build, found, function, launches, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("hardware", &["hardware.hip"]));
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags = ["-fno-hipsan", "-shared", "-fPIC", "-x", "c", "hardware.c"];
    build("hardware.so", &flags)
});

const FIRST: &str = "$shim:$runtime:$emulator";
const BETWEEN: &str = "$runtime:$shim:$emulator";

/// `order` is that in which the three libraries are loaded.
fn run_with(order: &str, quirk: &str, scenario: &[&str]) -> Run {
    let libraries = "runtime=${LD_PRELOAD%%:*} emulator=${LD_PRELOAD#*:} shim=$0";
    let script = format!(r#"{libraries}; ulimit -c 0; QUIRK={quirk} LD_PRELOAD={order} exec "$@""#);
    let [shim, program] = [&*SHIM, &*PROGRAM].map(|path| path.to_str().unwrap());
    let arguments = [&["-c", &script, shim, program], scenario].concat();
    run(&[], Path::new("sh"), &arguments)
}

/// Of the first finding. Loaded first, the shim has the innermost frame.
fn launcher(run: &Run) -> &str {
    function(&run.findings[0].launched[1..])
}

fn assert_refused(run: &Run, message: &str) {
    assert_eq!(run.stderr.matches(message).count(), 1);
    assert_eq!((run.status, found(run)), (Some(2), vec![]));
    assert_eq!(run.stdout, "");
}

#[test]
fn a_page_fault_is_reported_though_the_device_copies_nothing_after_it() {
    let run = run_with(BETWEEN, "", &["fault"]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 4), (WildAccess, 0)]);
    assert_eq!((run.status, run.summaries.len()), (Some(1), 1));
}

#[test]
fn a_launch_makes_no_round_trip_to_the_device_and_a_block_only_a_few() {
    assert_clean(&run_with(BETWEEN, "", &["round-trips"]));
}

#[test]
fn without_sdma_the_table_is_written_without_a_copy() {
    let run = run_with(BETWEEN, "", &["no-copies"]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 40)]);
    assert_eq!(run.stdout, "ok\n");
}

#[test]
fn a_graph_frees_its_block_though_the_memory_stays_mapped() {
    let run = run_with(FIRST, "keeps-mappings", &["graph-block"]);
    assert_eq!(found(&run), [(hipsan_host::Kind::HeapUseAfterFree, 40)]);
    assert_eq!(run.summary().unwrap().counts, [2]);
}

#[test]
fn the_heap_is_coarse_grained_and_the_tables_are_not_even_without_a_pool_for_them() {
    for quirk in ["", "no-fine-pools"] {
        assert_clean(&run_with(BETWEEN, quirk, &["pools"]));
    }
}

#[test]
fn managed_blocks_that_a_reset_unmaps_leave_their_addresses_to_the_host() {
    assert_clean(&run_with(BETWEEN, "hmm", &["reset-managed"]));
}

#[test]
fn a_trap_is_reported_with_its_launch_though_its_queue_was_made_past_the_runtime() {
    let run = run_with(FIRST, "", &["trap"]);
    assert_eq!((found(&run), launches(&run)), (vec![(Trap, 0)], (1, 0)));
    assert!(launcher(&run).starts_with("unseenTrap"));
    assert_ne!(run.status, Some(0));
}

#[test]
fn a_launch_stays_its_own_threads_though_another_rings_the_doorbell_first() {
    let run = run_with(FIRST, "", &["overtake"]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 4)]);
    assert_eq!(launches(&run), (4, 0));
    assert_eq!(run.findings[0].launch.unwrap().block, [2, 1, 1]);
    assert!(launcher(&run).starts_with("launchSlowly"));
}

#[test]
fn the_devices_own_failures_are_not_the_programs_bugs() {
    for (function, error, message) in [
        (
            "failMemory",
            "0x10",
            "the GPU has hung, or its memory has failed",
        ),
        ("failQueue", "0x1008", "no room for a kernel's stacks"),
        (
            "failQueue",
            "0x1009",
            "the device refused a launch (HSA status 0x1009)",
        ),
    ] {
        assert_refused(
            &run_with(BETWEEN, "", &["failure", function, error]),
            message,
        );
    }
}

#[test]
fn a_hip_that_reaches_hsa_past_the_runtime_is_refused() {
    for scenario in ["fault", "no-allocation"] {
        let run = run_with("$emulator:$runtime", "", &[scenario]);
        assert_refused(&run, "HIP calls HSA without passing hipsan");
    }
}

#[test]
fn a_trap_in_unchecked_code_is_reported_on_a_queue_that_was_made_from_a_description() {
    let run = run_with(FIRST, "described", &["unchecked-trap"]);
    assert_eq!((run.status, found(&run)), (Some(1), vec![(Trap, 0)]));
}

#[test]
fn a_launch_on_an_unknown_queue_is_refused() {
    let run = run_with(FIRST, "unknown-queue", &["no-allocation"]);
    assert_refused(&run, "a queue was made in a way that hipsan does not know");
}

#[test]
fn a_graphics_buffer_is_never_called_wild() {
    assert_clean(&run_with(BETWEEN, "", &["graphics-buffer", "seen"]));
    let run = run_with(BETWEEN, "", &["graphics-buffer", "unseen"]);
    assert_refused(
        &run,
        "memory that was mapped in a way that hipsan does not know",
    );
    assert_eq!(run.summary().unwrap().lost, 0);
}

#[test]
fn a_recursive_kernel_has_its_larger_stack_when_its_packet_is_published() {
    assert_clean(&run_with(FIRST, "", &["stack-sizes"]));
}

#[test]
fn textures_are_unsupported_unless_the_gpu_would_lack_them_too() {
    let flags = ["--offload-arch=gfx1100", "texture.hip"];
    let program = build("texture", &flags);
    assert_clean(&run(&["--arch", "gfx942"], &program, &["fetch", "made"]));
    for handle in ["made", "null"] {
        let run = run(&["--arch", "gfx1100"], &program, &["fetch", handle]);
        assert_refused(&run, "unsupported on the emulator");
    }
}
