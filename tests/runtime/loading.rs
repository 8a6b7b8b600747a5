//! Kernels that come from modules, libraries and hiprtc, and programs built in other ways.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hipsan_host::Kind::{GlobalBufferOverflow, HeapBufferOverflow, HeapUseAfterFree};
use hipsan_tests::Run;

use crate::{build, found, function, launches, run};

/// Built without checks, as an interpreter that loads extensions would be.
pub(crate) static LOADER: LazyLock<PathBuf> =
    LazyLock::new(|| build("loader", &["-fno-hipsan", "-g", "loader.hip"]));

fn load(scenario: &str, file: &Path) -> Run {
    run(&[], &LOADER, &[scenario, file.to_str().unwrap()])
}

#[test]
fn a_checked_module_is_checked_each_time_that_it_is_loaded() {
    let run = load("module", &build("checked.co", &["--genco", "module.hip"]));
    assert_eq!(found(&run), [(HeapBufferOverflow, 16)]);
    assert!(function(&run.findings[0].launched).starts_with("launch"));
    assert_eq!(run.summary().unwrap().counts, [2]);
    assert_eq!(launches(&run), (2, 0));
}

#[test]
fn a_module_for_another_version_of_the_abi_is_refused_by_name() {
    let flags = ["--genco", "-fno-hipsan", "-DFORGED_STATE=999", "module.hip"];
    let run = load("module", &build("other.co", &flags));
    let message = "cannot check the code object that holds mark: it was built for version 999 of hipsan's ABI";
    assert!(run.stderr.contains(message));
    assert_eq!((run.status, run.stdout.as_str()), (Some(2), ""));
}

#[test]
fn a_module_whose_table_of_sites_is_beyond_the_limit_is_refused() {
    let state = format!("-DFORGED_STATE={},{}", hipsan_abi::VERSION, u32::MAX);
    let flags = ["--genco", "-fno-hipsan", &state, "module.hip"];
    let run = load("module", &build("large.co", &flags));
    assert!(run.stderr.contains("larger than 1073741824 bytes"));
    assert_eq!((run.status, run.stdout.as_str()), (Some(2), ""));
}

#[test]
fn compressed_debug_information_gives_the_hosts_lines() {
    for format in ["zlib", "zstd"] {
        let flags = ["-shared", "-fPIC", &format!("-gz={format}"), "library.hip"];
        let run = load("library", &build(&format!("{format}.so"), &flags));
        assert_eq!(run.findings[1].launched[0].line, Some(12), "{format}");
    }
}

#[test]
fn a_library_is_checked_each_time_that_it_is_opened() {
    let run = load(
        "library",
        &build("library.so", &["-shared", "-fPIC", "library.hip"]),
    );
    assert_eq!(
        found(&run),
        [(GlobalBufferOverflow, 12), (HeapBufferOverflow, 8)]
    );
    assert_eq!(function(&run.findings[1].launched), "work");
    assert_eq!(run.summary().unwrap().counts, [2, 2]);
    assert_eq!((launches(&run), run.stdout.as_str()), ((2, 0), "ok\n"));
}

#[test]
fn hiprtc_kernels_are_checked_with_their_headers_options_and_templates() {
    let run = run(&[], &LOADER, &["hiprtc"]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 16)]);
    let stack = run.findings[0].stack.iter();
    let places = stack.map(|it| {
        (
            it.file.as_ref().unwrap().rsplit('/').next().unwrap(),
            it.line.unwrap(),
        )
    });
    assert!(places.eq([("put.h", 1), ("fill.cu", 3)]));
    assert_eq!((launches(&run), run.stdout.as_str()), ((1, 0), "ok\n"));
}

#[test]
fn a_hiprtc_kernel_that_only_hiprtc_can_build_is_checked_as_a_binary() {
    let run = run(&[], &LOADER, &["hiprtc-only"]);
    assert!(
        run.stderr
            .contains("\"fill.cu\" is not built with checks: fill.cu:2:2: error: not for hipsan")
    );
    assert_eq!(run.summary().unwrap().launches.binary, 1);
    assert_eq!((launches(&run), run.stdout.as_str()), ((0, 0), "ok\n"));
}

#[test]
fn functions_that_are_looked_up_by_name_are_followed_too() {
    let run = run(&[], &LOADER, &["look-up"]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 10)]);
}

#[test]
fn the_example_allocator_has_its_bugs_found_beside_host_address_sanitizer() {
    let flags = [
        "-fsanitize=address",
        "../../../examples/caching-allocator.hip",
    ];
    let run = run(&[], &build("caching-allocator", &flags), &[]);
    assert_eq!(
        found(&run),
        [(HeapBufferOverflow, 400), (HeapUseAfterFree, 4)]
    );
    let objects = run.findings.iter().map(|it| it.object.as_ref().unwrap());
    assert!(
        objects
            .clone()
            .map(|it| it.name.as_deref().unwrap())
            .eq(["weights", "bias"])
    );
    assert!(
        objects
            .clone()
            .all(|it| function(&it.allocated).contains("CachingAllocator::allocate"))
    );
    assert!(!run.stderr.contains("Sanitizer"));
    assert_eq!((run.status, run.stdout.as_str()), (Some(1), "hipSuccess\n"));
}

#[test]
fn the_header_is_c_and_needs_no_library_in_a_plain_build() {
    let program = build(
        "plain-c",
        &[
            "-fno-hipsan",
            "-x",
            "c",
            "-std=c99",
            "-pedantic-errors",
            "-Wall",
            "-Wextra",
            "-Werror",
            "header.c",
        ],
    );
    let run = run(&[], &program, &[]);
    assert_eq!(run.stdout, "ok\n");
    assert!(run.summaries.is_empty(), "checking has started");
}

/// It is linked with no HIP, and knows no folder of one.
#[test]
fn a_program_that_opens_hip_by_name_after_the_cxx_library_is_followed() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("opens-hip");
    let mut cc = std::process::Command::new("cc");
    cc.arg(Path::new(crate::PROGRAMS).join("opens-hip.c"));
    hipsan_tests::succeed(cc.arg("-o").arg(&program)).unwrap();
    let run = run(&[], &program, &[]);
    assert_eq!(found(&run), [(HeapBufferOverflow, 10)]);
    assert_eq!(run.stdout, "ok\n");
}
