//! Packs a few programs for AMD, and runs the pack on the emulator.

use std::fs;
use std::path::Path;
use std::process::Command;

const GPU_CHECK: &str = env!("CARGO_BIN_EXE_gpu-check");

/// The exit status, and all that was printed.
fn finish(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    let text = [output.stdout, output.stderr].concat();
    (output.status.code(), String::from_utf8(text).unwrap())
}

fn pack(out: &Path) -> (Option<i32>, String) {
    let arguments = [
        "pack",
        "--arch=gfx942",
        "fail/heap/past-end",
        "saxpy",
        "--out",
    ];
    finish(Command::new(GPU_CHECK).args(arguments).arg(out))
}

fn run(pack: &Path) -> (Option<i32>, String) {
    let hipsan = Path::new(GPU_CHECK).with_file_name("hipsan");
    let through = format!("'{}' run --device emulator --", hipsan.display());
    let arguments = ["--size=small", "--repeats=1", "--through", &through];
    finish(Command::new(pack.join("run")).args(arguments))
}

#[test]
fn a_pack_judges_its_programs_and_times_its_benchmarks() {
    let scratch = tempfile::tempdir().unwrap();
    let out = scratch.path();
    let (status, text) = pack(out);
    assert_eq!(status, Some(0), "{text}");
    let (status, text) = pack(out);
    assert!(status == Some(0) && !text.contains("building"), "{text}");

    let (status, text) = run(out);
    assert_eq!(status, Some(0), "{text}");
    for expected in [
        "1 of 1 test programs passed",
        "In an arena, marked:",
        "| saxpy |",
        "| Geometric mean |",
    ] {
        assert!(text.contains(expected), "{text}");
    }

    let source = out.join("tests/fail/heap/past-end.hip");
    let header = fs::read_to_string(&source).unwrap();
    fs::write(source, header.replace("access=write", "access=read")).unwrap();
    let (status, text) = run(out);
    assert!(
        status == Some(1) && text.contains("FAILED  fail/heap/past-end"),
        "{text}"
    );
}

#[test]
fn a_folder_with_other_files_is_not_emptied() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("notes");
    fs::write(&file, "").unwrap();
    let (status, text) = pack(scratch.path());
    assert!(
        status == Some(2) && text.contains("holds other files"),
        "{text}"
    );
    assert!(file.exists());
}
