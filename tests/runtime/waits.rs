//! Deadlocks, waits that only look like them, and waits that are missing.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::thread;

use hipsan_host::Kind::Deadlock;

use crate::{assert_clean, build, found, function, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("waits", &["waits.hip"]));

#[test]
fn a_spinning_kernel_is_deadlocked_only_once_no_thread_of_the_host_can_help_it() {
    // Each of them mostly sleeps.
    thread::scope(|scope| {
        scope.spawn(|| assert_clean(&run(&[], &PROGRAM, &["slow-helper"])));
        for way in ["thread", "free", "exit"] {
            scope.spawn(move || {
                let run = run(&[], &PROGRAM, &["no-helper", way]);
                assert_eq!(
                    (found(&run), run.status),
                    (vec![(Deadlock, 0)], Some(1)),
                    "{way}"
                );
                assert!(function(&run.findings[0].stack).starts_with("await"));
            });
        }
    });
}

#[test]
fn a_grid_barrier_hangs_only_if_a_block_leaves_it_out() {
    assert_clean(&run(&[], &PROGRAM, &["grid-sync", "-1"]));
    // There HIP keeps the barrier in the host's memory.
    let flags = [
        "--no-offload-arch=gfx942",
        "--offload-arch=gfx1100",
        "-O0",
        "waits.hip",
    ];
    let program = build("waits-gfx1100", &flags);
    assert_clean(&run(&[], &program, &["grid-sync", "-1"]));
    let run = run(&[], &program, &["grid-sync", "1"]);
    assert_eq!((found(&run), run.status), (vec![(Deadlock, 0)], Some(1)));
    assert_eq!(run.findings[0].block, Some([0, 0, 0]));
}

#[test]
fn a_host_that_forgets_to_wait_sees_old_values() {
    assert_clean(&run(&[], &PROGRAM, &["forget"]));
}

#[test]
fn a_pools_block_is_not_reused_while_another_stream_reads_it() {
    assert_clean(&run(&["--quarantine", "0"], &PROGRAM, &["reuse"]));
    let plain = build("waits-plain", &["-fno-hipsan", "waits.hip"]);
    // The emulator alone is the last of the preloaded libraries.
    let script = r#"LD_PRELOAD=${LD_PRELOAD##*:} exec "$0" reuse"#;
    let alone = run(
        &[],
        Path::new("sh"),
        &["-c", script, plain.to_str().unwrap()],
    );
    assert_eq!(alone.stdout, "ok\n");
}
