//! `hipsan setup` and `doctor`, with stand-ins for the package managers.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::support::{FAKES, Ran, Scratch};

const HEADER: &str = "cache/hip-headers/usr/include/hip/hip_runtime.h";

/// hipsan on a machine with an empty cache and no ROCm.
fn fresh(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.command(line);
    command
        .env("HIPSAN_CACHE", scratch.path("cache"))
        .env("PATH", format!("{FAKES}:{}", env::var("PATH").unwrap()))
        .env("ROCM_PATH", "none");
    command
}

fn fetched(scratch: &Scratch) -> Vec<String> {
    let log = scratch.read("cache/fetched");
    log.lines()
        .map(|line| line.split('=').next().unwrap().to_owned())
        .collect()
}

#[test]
fn setup_fetches_only_what_is_missing() {
    let scratch = Scratch::new();
    scratch.borrow_from_cache("offload-*");
    let hipsan = |line| Ran::of(&mut fresh(&scratch, line));
    hipsan("cc a.hip").refuses("cannot find the HIP runtime; run `hipsan setup`");
    hipsan("doctor")
        .exits(2)
        .prints("MISSING  HIP SDK")
        .prints("run `hipsan setup`");

    hipsan("setup").succeeds().says("fetching the HIP runtime");
    assert!(
        scratch
            .read(HEADER)
            .contains("file:/mirror/debian/ forky main")
    );
    // The parts are all there, but they are empty files.
    hipsan("doctor")
        .exits(2)
        .prints("ok       HIP runtime")
        .prints("FAILED   trial kernel");
    assert_eq!(hipsan("setup").succeeds().stderr, "");
    assert_eq!(fetched(&scratch), ["hip-runtime-amd", "rocm-device-libs"]);

    fs::remove_file(scratch.path(HEADER)).unwrap();
    hipsan("cc a.hip").refuses("cannot find the HIP headers; run `hipsan setup`");
    hipsan("setup").succeeds().says("fetching the HIP headers");
    assert_eq!(fetched(&scratch).len(), 2);
}

#[test]
fn after_setup_the_cache_is_only_read() {
    let scratch = Scratch::new();
    let listing = || scratch.shell("find cache | sort").succeeds().stdout;
    Ran::of(&mut fresh(&scratch, "setup")).succeeds();
    scratch.write(
        "cache/device-libs-6.4.3/lib/amdgcn/bitcode/oclc_isa_version_942.bc",
        "",
    );
    scratch.write("a.c", "#include <hipsan.h>");
    let before = listing();
    Ran::of(&mut fresh(&scratch, "cc --offload-arch=gfx942 -E a.c")).succeeds();
    assert_eq!(listing(), before);
}

#[test]
fn a_cache_that_cannot_be_written_is_named() {
    let scratch = Scratch::new();
    scratch.write("cache", "a file, which stops even root");
    Ran::of(&mut fresh(&scratch, "setup")).refuses("set HIPSAN_CACHE to a writable folder");
}

#[test]
fn an_interrupted_setup_leaves_nothing_that_looks_complete() {
    let scratch = Scratch::new();
    let killed = Ran::of(fresh(&scratch, "setup").env("THEN", "interrupt"));
    assert_eq!(killed.status, None);
    Ran::of(&mut fresh(&scratch, "cc a.hip")).refuses("cannot find the HIP runtime");

    Ran::of(&mut fresh(&scratch, "setup")).succeeds();
    assert_eq!(
        fetched(&scratch),
        ["hip-runtime-amd", "hip-runtime-amd", "rocm-device-libs"]
    );
}

#[test]
fn a_failed_download_shows_the_tools_message() {
    let scratch = Scratch::new();
    let ran = Ran::of(fresh(&scratch, "setup").env("THEN", "fail"));
    ran.refuses("cannot fetch the HIP runtime")
        .says("the channel is out of reach");
    Ran::of(fresh(&scratch, "setup").env("PATH", "")).refuses("micromamba is not on PATH");
}

#[test]
fn setups_side_by_side_fetch_once() {
    let scratch = Scratch::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Ran::of(&mut fresh(&scratch, "setup")).succeeds());
        }
    });
    assert_eq!(fetched(&scratch), ["hip-runtime-amd", "rocm-device-libs"]);
}

#[test]
fn headers_newer_than_the_runtime_give_way_to_the_standby() {
    let scratch = Scratch::new();
    let ran = Ran::of(fresh(&scratch, "setup").env("FORKY_HIP", "7.1.0-1"));
    ran.succeeds().says("forky has moved on to HIP 7.1.0-1");
    assert!(scratch.read(HEADER).contains(" trixie main"));
}

#[test]
fn an_installed_rocm_is_used_and_must_be_whole() {
    let scratch = Scratch::new();
    let rocm = scratch.path("rocm");
    let hipsan = |line| Ran::of(fresh(&scratch, line).env("ROCM_PATH", &rocm));
    for file in [
        "include/hip/hip_runtime.h",
        "lib/libamdhip64.so",
        "amdgcn/bitcode/ockl.bc",
    ] {
        hipsan("setup")
            .refuses("cannot use ROCM_PATH")
            .says(&format!("it has no {file}"));
        scratch.write(&format!("rocm/{file}"), "");
    }
    scratch.write("rocm/amdgcn/bitcode/oclc_isa_version_942.bc", "");
    scratch.write("a.c", "#include <hip/hip_runtime.h>");

    let shown = |file| rocm.join(file).to_str().unwrap().to_owned();
    hipsan("setup")
        .succeeds()
        .prints(&shown("lib/libamdhip64.so"));
    hipsan("doctor").prints(&shown("amdgcn/bitcode"));
    let preprocessed = hipsan("cc --offload-arch=gfx942 -E a.c").succeeds();
    preprocessed.prints(&shown("include/hip/hip_runtime.h"));
    hipsan("setup --libraries").refuses("has no rocBLAS; install it, or set ROCM_PATH=none");
    scratch.write("rocm/lib/librocblas.so", "");
    hipsan("setup --libraries").succeeds().prints(&shown("lib"));
    hipsan("doctor").prints(&shown("lib/librocblas.so"));
    assert!(!scratch.path("cache/fetched").exists());

    // The flag, and a ROCm that `module load` has put on PATH.
    let line = "cc --offload-arch=gfx942 -E a.c";
    let by_flag = Ran::of(&mut fresh(&scratch, &format!("{line} --rocm-path=rocm")));
    by_flag
        .succeeds()
        .prints(&shown("include/hip/hip_runtime.h"));
    let script = format!(
        "mkdir rocm/bin; install /dev/null rocm/bin/hipconfig; unset ROCM_PATH
         PATH=$PWD/rocm/bin:$PATH hipsan {line}"
    );
    scratch
        .shell(&script)
        .succeeds()
        .prints(&shown("include/hip/hip_runtime.h"));
}

#[test]
fn doctor_names_a_wrong_llvm() {
    let scratch = Scratch::new();
    let ran = Ran::of(
        scratch
            .command("doctor")
            .env("HIPSAN_LLVM", Path::new("elsewhere")),
    );
    ran.exits(2)
        .prints("MISSING  clang 22")
        .prints("holds no clang 22");
}

#[test]
fn device_libraries_are_found_where_newer_releases_keep_them() {
    for folder in ["lib/llvm/lib/clang/20/lib", "lib/llvm-22/lib/clang/22"] {
        let scratch = Scratch::new();
        let bitcode = format!("{folder}/amdgcn/bitcode");
        for file in [
            "include/hip/hip_runtime.h",
            "lib/libamdhip64.so",
            &format!("{bitcode}/ockl.bc"),
        ] {
            scratch.write(file, "");
        }
        let doctor = Ran::of(scratch.command("doctor").env("ROCM_PATH", scratch.path("")));
        doctor.prints(&bitcode);
    }
}

#[test]
fn doctor_runs_a_kernel_and_names_the_packages_for_the_hosts_runtimes() {
    let scratch = Scratch::new();
    scratch
        .hipsan("doctor")
        .succeeds()
        .prints("ok       compiler-rt")
        .prints("ok       OpenMP")
        .prints("ok       trial kernel      built, run and its bug found");
    let llvm = scratch.llvm_around_compiler();
    Ran::of(fresh(&scratch, "doctor").env("HIPSAN_LLVM", llvm))
        .prints("apt-get install libclang-rt-22-dev")
        .prints("apt-get install libomp-22-dev");
}

#[test]
fn device_libraries_from_a_later_llvm_give_way_to_the_caches() {
    let scratch = Scratch::new();
    scratch.borrow_from_cache("offload-*");
    for file in [
        "include/hip/hip_runtime.h",
        "lib/libamdhip64.so",
        "amdgcn/bitcode/ockl.bc",
        "a.c",
    ] {
        scratch.write(file, "");
    }
    let ockl = "amdgcn/bitcode/ockl.bc";
    scratch
        .hipsan(&format!("cc -fno-hipsan -c -emit-llvm a.c -o {ockl}"))
        .succeeds();
    let hipsan = |line| Ran::of(fresh(&scratch, line).env("ROCM_PATH", scratch.path("")));
    hipsan("doctor").prints(scratch.path("amdgcn/bitcode").to_str().unwrap());
    hipsan("setup").succeeds().never_says("fetching");

    // The sixth character of "LLVM22" starts at bit 164, and its code goes from 54 to 55.
    let mut bitcode = fs::read(scratch.path(ockl)).unwrap();
    bitcode[164 / 8] |= 1 << (164 % 8);
    fs::write(scratch.path(ockl), bitcode).unwrap();
    hipsan("cc a.hip")
        .refuses("are from LLVM 23, too new for clang 22")
        .says("run `hipsan setup`");
    hipsan("doctor").exits(2).prints("are from LLVM 23");
    hipsan("setup").succeeds();
    assert_eq!(fetched(&scratch), ["rocm-device-libs"]);
    hipsan("doctor")
        .prints("cache/device-libs-6.4.3/lib/amdgcn/bitcode\n")
        .prints("These stand in");
}
