//! `hipsan run`: what the program is given, and how the exit status comes about.

use std::fs;
use std::path::Path;

use crate::support::{EXAMPLE, Ran, Scratch};

#[test]
fn the_programs_own_status_is_passed_on() {
    let scratch = Scratch::new();
    scratch
        .hipsan("run -- sh -c 'exit 7'")
        .exits(7)
        .says("nothing was checked");
    scratch
        .hipsan("run sh -c 'kill -TERM $$'")
        .exits(143)
        .says("SIGTERM");
}

#[test]
fn what_follows_the_program_belongs_to_it() {
    let ran = Scratch::new().hipsan("run printf '%s,' --json x -- --help");
    assert_eq!(ran.succeeds().stdout, "--json,x,--,--help,");
}

#[test]
fn the_worst_outcome_of_any_child_decides() {
    let scratch = Scratch::new();
    let run = |options, markers, status| {
        let script = format!("(cd \"$HIPSAN_RUN_DIR\" && touch {markers}); exit {status}");
        scratch.hipsan(&format!("run {options} -- sh -c '{script}'"))
    };
    assert_eq!(run("", "clean checked", 5).exits(5).stderr, "");
    run("", "clean finding", 0)
        .exits(1)
        .says("there were findings; if a test driver hid");
    run("--error-exitcode 42", "finding", 5).exits(42);
    run("--error-exitcode 0", "finding", 5).exits(5);
    run("", "clean unchecked", 0).refuses("none was checked");
    run("", "unchecked checked", 0).succeeds();
    run("", "finding failure", 0).exits(2);
}

#[test]
fn a_finding_under_an_inner_run_fails_the_outer_one() {
    Scratch::with_bugs()
        .shell("hipsan run sh -c 'hipsan run ./bugs after; true'")
        .exits(1)
        .never_says("nothing was checked");
}

#[test]
fn a_file_in_place_of_the_command_gets_advice() {
    let scratch = Scratch::new();
    scratch
        .hipsan("app.hip")
        .refuses("write `hipsan run app.hip`");
    scratch.hipsan("cc -h").succeeds().prints("-fno-hipsan");
}

#[test]
fn our_libraries_are_preloaded_ahead_of_the_users() {
    let scratch = Scratch::new();
    let line = "run --device emulator --arch gfx942 printenv LD_PRELOAD HIPSAN_DEVICE HIPSAN_EMULATOR_ARCH HIPSAN_LIBLLVM";
    let ran = Ran::of(scratch.command(line).env("LD_PRELOAD", "libm.so.6")).succeeds();
    let [preload, device, arch, llvm] = ran.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{ran:?}");
    };
    let names: Vec<_> = preload
        .split(':')
        .map(|path| Path::new(path).file_name().unwrap())
        .collect();
    assert_eq!(
        names,
        ["libhipsan_runtime.so", "libhipsan_hsa.so", "libm.so.6"]
    );
    assert_eq!((device, arch), ("emulator", "gfx942"));
    assert!(Path::new(llvm).is_file(), "{llvm}");
}

#[test]
fn libraries_in_a_path_with_a_space_are_still_preloaded() {
    let scratch = Scratch::new();
    let built = Path::new(env!("CARGO_BIN_EXE_hipsan"));
    let hipsan = scratch.path("hipsan");
    // Copied by a child, so that no other test's fork holds the executable open for writing.
    let mut copy = scratch.command_of(Path::new("cp"), "--target-directory .");
    let files = ["hipsan", "libhipsan_runtime.so", "libhipsan_hsa.so"];
    Ran::of(copy.args(files.map(|file| built.with_file_name(file)))).succeeds();

    let run =
        || Ran::of(&mut scratch.command_of(&hipsan, "run --device emulator cat /proc/self/maps"));
    run()
        .succeeds()
        .prints(scratch.path("libhipsan_runtime.so").to_str().unwrap());
    fs::remove_file(scratch.path("libhipsan_hsa.so")).unwrap();
    run().refuses("libhipsan_hsa.so is missing; run `./x build`");
}

#[test]
fn flags_override_the_options_in_the_environment() {
    let scratch = Scratch::new();
    let run = |options| {
        let mut command = scratch.command("run --redzone 64 printenv HIPSAN_OPTIONS");
        Ran::of(command.env("HIPSAN_OPTIONS", options))
    };
    run("--redzone=32 --error-exitcode=9")
        .prints("--error-exitcode=9")
        .prints("--redzone=64");
    run("--redzon=32")
        .refuses("HIPSAN_OPTIONS")
        .says("--redzone");
}

#[test]
fn the_json_file_is_emptied_and_named_absolutely() {
    let scratch = Scratch::new();
    scratch.write("out.jsonl", "an earlier run\n");
    let ran = scratch
        .hipsan("run --json out.jsonl printenv HIPSAN_OPTIONS")
        .succeeds();
    ran.prints(scratch.path("out.jsonl").to_str().unwrap());
    assert_eq!(scratch.read("out.jsonl"), "");
}

#[test]
fn a_source_that_does_not_compile_gives_clangs_status() {
    let scratch = Scratch::new();
    scratch.write("a.hip", "#error broken");
    scratch
        .hipsan("run a.hip")
        .exits(1)
        .says("a.hip:1:2: error: broken");
}

#[test]
fn a_program_for_another_architecture_is_refused() {
    let scratch = Scratch::new();
    scratch
        .hipsan(&format!(
            "cc -fno-hipsan --offload-arch=gfx906 '{EXAMPLE}' -o app"
        ))
        .succeeds();
    let ran = scratch.hipsan("run --device emulator ./app");
    ran.refuses("built for gfx906")
        .says("--offload-arch=gfx942");
    scratch
        .hipsan("run --arch gfx942 ./app")
        .refuses("no code for gfx942");
    scratch.hipsan("run app").refuses("write ./app");
}

#[test]
fn bad_input_is_refused_with_advice() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "");
    for (args, advice) in [
        ("./absent", "cannot find the program ./absent"),
        ("absent.hip", "cannot find the source file absent.hip"),
        ("./notes.txt", "neither an executable nor a HIP source file"),
        (
            "--device emulator --arch gfx906 true",
            "give --arch one of: gfx908, gfx90a",
        ),
        (
            "--json absent/out.jsonl true",
            "absent/out.jsonl: No such file",
        ),
        ("--devise gpu true", "--device"),
    ] {
        scratch.hipsan(&format!("run {args}")).refuses(advice);
    }
}
