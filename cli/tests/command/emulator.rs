//! `hipsan run` with the emulator's own options, and with code that is not checked.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;

use crate::support::{HIPSAN, PROGRAMS, Ran, Scratch, send_signal};

/// A folder with this program in it, as `app`.
fn built(source: &str, flags: &str) -> Scratch {
    let scratch = Scratch::without_space();
    let line = format!("cc --offload-arch=gfx942 -O2 '{PROGRAMS}/{source}' {flags} -o app");
    scratch.hipsan(&line).succeeds();
    scratch
}

#[test]
fn its_options_are_refused_on_a_gpu_and_with_bad_values() {
    let scratch = Scratch::new();
    for (options, advice) in [
        ("gpu --stats s.jsonl", "--stats does not work on a real GPU"),
        ("gpu --check race", "needs `hipsan run --device emulator`"),
        ("gpu --check align,init", "--check init does not work"),
        ("gpu --check sync", "--check sync does not work"),
        ("gpu --gpus 2", "--gpus does not work on a real GPU"),
        ("gpu --timeout 1", "--timeout does not work on a real GPU"),
        ("emulator --gpus 0", "1..=16"),
        ("emulator --timeout 0", "seconds above 0"),
        ("emulator --timeout nan", "seconds above 0"),
        ("emulator --stats absent/s", "cannot write absent/s"),
    ] {
        scratch
            .hipsan(&format!("run --device {options} true"))
            .refuses(advice);
    }
}

#[test]
fn an_endless_kernel_is_stopped_with_its_line_and_the_findings_so_far() {
    let scratch = built("endless.hip", "");
    let tells_all = |ran: Ran| {
        ran.prints("launching")
            .says("heap-buffer-overflow in spin")
            .says("its waves were:\n")
            .says(" in spin(int volatile*) ")
            .says("endless.hip:6:")
            .says("SUMMARY: hipsan: 1 finding; 1 launch checked")
    };
    let ran = scratch.hipsan("run --device emulator --timeout 1 ./app");
    tells_all(ran).refuses("FAILURE: hipsan: spin(int volatile*) ran past the time limit");

    // The tests may be a script's background job, which ignores SIGINT.
    let mut hipsan = scratch
        .command_of(Path::new("env"), "--default-signal=INT")
        .arg(HIPSAN)
        .args("run --device emulator --error-exitcode 0 --timeout 100 ./app".split(' '))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut errors, mut stderr) = (BufReader::new(hipsan.stderr.take().unwrap()), String::new());
    // The finding shows that the kernel is running.
    while !stderr.contains("ERROR") {
        assert_ne!(errors.read_line(&mut stderr).unwrap(), 0, "{stderr}");
    }
    send_signal("INT", &hipsan);
    errors.read_to_string(&mut stderr).unwrap();
    let output = hipsan.wait_with_output().unwrap();
    let ran = Ran {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr,
    };
    tells_all(ran).exits(130).says("was interrupted");
}

#[test]
fn a_fault_in_a_binary_has_its_kernel_thread_and_line() {
    let scratch = built("faults.hip", "-fno-hipsan -gline-tables-only");
    scratch
        .hipsan("run --device emulator ./app")
        .exits(1)
        .says("wild-access in poke(int*, bool)")
        .says("by thread (70,0,0) of block (1,0,0)")
        .says("faults.hip:7:")
        .says("0x123450 is in no memory")
        .says("0 launches checked, 1 checked as binaries, 0 unchecked");
    // Left out, its access is not skipped.
    scratch
        .hipsan("run --device emulator --skip-kernel poke ./app")
        .exits(1)
        .says("faults.hip:7:")
        .says("page fault: 0x123450");
    scratch
        .hipsan("run --device emulator ./app trap")
        .exits(1)
        .says("trap in poke(int*, bool)")
        .says("by thread (70,0,0) of block (1,0,0)")
        .says("faults.hip:6:");
}

#[test]
fn a_module_and_a_kernel_from_hiprtc_are_both_checked() {
    let scratch = built("modules.hip", "-lhiprtc");
    let genco = format!("cc --genco --offload-arch=gfx942 '{PROGRAMS}/module.hip' -o module.co");
    scratch.hipsan(&genco).succeeds();
    scratch
        .hipsan("run --device emulator ./app")
        .exits(1)
        .prints("ok")
        .says("heap-buffer-overflow in twice")
        .says("2 launches checked, 0 unchecked");
}

#[test]
fn a_peers_memory_is_checked_and_launches_are_counted() {
    let scratch = built("peers.hip", "");
    scratch
        .hipsan("run --device emulator --gpus 2 --stats stats.jsonl ./app")
        .exits(1)
        .prints("ok")
        .says("0 bytes after a 400-byte device allocation")
        .says("1 finding; 2 launches checked");
    let stats = scratch.read("stats.jsonl");
    let line = r#"{"kernel":"negate","launches":2,"waves":4,"instructions":"#;
    assert!(stats.contains(line), "{stats}");

    scratch.hipsan("run --device emulator --stats stats.jsonl true");
    assert_eq!(scratch.read("stats.jsonl"), "");
}

#[test]
fn launches_that_find_no_code_for_the_emulated_gpu_are_no_silent_pass() {
    Scratch::with_bugs()
        .hipsan("run --device emulator --arch gfx90a env ./bugs after")
        .refuses("no code for gfx90a:sramecc+:xnack-, only for gfx942");
}

#[test]
fn with_xnack_kernels_reach_what_the_host_can() {
    let scratch = Scratch::without_space();
    let source = format!("'{PROGRAMS}/pageable.hip'");
    let line = format!("cc -fno-hipsan --offload-arch=gfx942:xnack+ -O2 {source} -o app");
    scratch.hipsan(&line).succeeds();
    let run = |memory| {
        scratch.hipsan(&format!(
            "run --device emulator --arch gfx942:xnack+ ./app {memory}"
        ))
    };
    run("writable").prints("value 1");
    run("read-only").says("page fault: 0x");
    run("unmapped").says("0x7000 is an offset from a null pointer");
}

#[test]
fn race_init_and_sync_do_their_best_on_code_built_by_others() {
    let scratch = built("unordered.hip", "-fno-hipsan -gline-tables-only");
    scratch
        .hipsan("run --device emulator --check race,init,sync ./app")
        .says("data-race in racy(int*)")
        .says("unordered.hip:4:")
        .says("uninitialized-read in unwritten(int*)")
        .says("barrier-divergence in oneBarrierMore()")
        .says("SUMMARY: hipsan: 3 findings");
}
