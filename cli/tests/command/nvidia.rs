//! `hipsan cc` and `run` for NVIDIA GPUs. Those that need the toolkit are part of `./x test --all`.

use std::env;
use std::path::Path;

use crate::support::{EXAMPLE, Job, Ran, Scratch};

/// Checks the refusal that stands in for a build where the toolkit is not set up.
fn refuses_without_toolkit(line: &str) {
    let scratch = Scratch::new();
    let ran = Ran::of(
        scratch
            .command(line)
            .env("HIPSAN_CACHE", scratch.path("cache")),
    );
    ran.refuses("cannot find the CUDA toolkit; run `hipsan setup --nvidia`");
}

#[test]
fn a_missing_toolkit_is_named() {
    refuses_without_toolkit("cc --offload-arch=sm_90 a.cu");
    refuses_without_toolkit("setup --print-cuda-path");
}

#[test]
fn an_unknown_architecture_is_refused() {
    Scratch::new()
        .hipsan("cc --offload-arch=sm_91 a.cu")
        .refuses("choose from sm_70");
}

#[test]
fn nvidia_code_is_never_emulated() {
    let scratch = Scratch::new();
    scratch.write(
        "a.c",
        "__attribute__((section(\".nv_fatbin\"))) char code[8]; int main() {}",
    );
    Ran::of(&mut scratch.command_of(Path::new("cc"), "a.c -o app")).succeeds();
    scratch
        .hipsan("run --device emulator ./app")
        .refuses("NVIDIA code cannot be emulated");
    if !Path::new("/dev/nvidiactl").exists() {
        scratch
            .hipsan("run ./app")
            .refuses("there is no NVIDIA GPU");
    }
}

#[test]
fn builds_with_the_toolkit() {
    if env::var_os("HIPSAN_TEST_ALL").is_none() {
        return;
    }
    checks_leave_ptxas_optimising();
    a_hip_program_links_the_shared_cudart();
    relocatable_code_links_across_files();
    device_new_needs_no_header();
}

fn checks_leave_ptxas_optimising() {
    let jobs = Job::all("--offload-arch=sm_90 -O2 -g -c a.hip");
    let device = Job::find(&jobs, "-triple nvptx64-nvidia-cuda");
    assert!(device.has("-x cuda a.hip") && device.mentions("libhipsan_plugin.so"));
    let ptxas = Job::find(&jobs, "--gpu-name sm_90");
    assert!(ptxas.has("-O2") && !ptxas.has("-g"), "{ptxas:?}");
}

fn a_hip_program_links_the_shared_cudart() {
    let scratch = Scratch::new();
    let build =
        format!("cc -fno-hipsan --offload-arch=sm_80,sm_90 -Wall -Werror '{EXAMPLE}' -o app");
    scratch.hipsan(&build).succeeds();
    assert_eq!(scratch.needed_libraries("app")[0], "libcudart.so.12");
    scratch
        .hipsan("run --device emulator ./app")
        .refuses("NVIDIA code cannot be emulated");
}

fn relocatable_code_links_across_files() {
    let scratch = Scratch::new();
    scratch.write("a.cu", "__device__ int next(int x) { return x + 1; }");
    scratch.write(
        "b.cu",
        "__device__ int next(int); __global__ void step(int *p) { *p = next(*p); } int main() {}",
    );
    let cc = "cc -fno-hipsan --offload-arch=sm_90 -fgpu-rdc -Werror";
    scratch.hipsan(&format!("{cc} -c a.cu b.cu")).succeeds();
    scratch.hipsan(&format!("{cc} a.o b.o -o app")).succeeds();
    scratch
        .hipsan("run --device emulator ./app")
        .refuses("NVIDIA code cannot be emulated");
}

fn device_new_needs_no_header() {
    let scratch = Scratch::new();
    scratch.write(
        "a.cu",
        "__global__ void renew(int **p) { delete *p; *p = new int; }",
    );
    scratch
        .hipsan("cc -fno-hipsan --offload-arch=sm_90 -Werror -c a.cu")
        .succeeds();
}
