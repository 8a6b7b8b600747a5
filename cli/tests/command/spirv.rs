//! `--offload-arch=amdgcnspirv`. Variants of the programs in `tests` hold its reports to a native build's.

use std::fs;

use crate::support::Scratch;

const CC: &str = r#"hipsan cc -O1 --offload-arch=amdgcnspirv "$PROGRAMS/locals.hip""#;
const OVERFLOW: &str = "0 bytes after the 52-byte local variable 'bytes'";

#[test]
fn one_program_runs_on_each_gpu_and_is_compiled_once_for_it() {
    let scratch = Scratch::new();
    // A cache of its own, with all that has been fetched.
    let cache = r#"export HIPSAN_CACHE=$PWD/cache"#;
    scratch.borrow_from_cache("*-*");
    let build = format!("{CC} -o app; {CC} --genco -o module.co");
    scratch.shell(&build).succeeds().never_says("warning");
    let run = |line: &str| scratch.shell(&format!("{cache}; hipsan run {line}"));
    let files = || {
        let kept = fs::read_dir(scratch.path("cache/lowered")).unwrap();
        let inode = |file: fs::DirEntry| std::os::unix::fs::DirEntryExt::ino(&file);
        std::collections::BTreeSet::from_iter(kept.flatten().map(inode))
    };
    run("--require-checked ./app 12").succeeds().says("gfx942");
    let first = files();
    run("./app 13")
        .exits(1)
        .says(OVERFLOW)
        .never_says("test driver");
    assert_eq!((files(), first.len()), (first, 1));
    for gpu in ["gfx908", "gfx1030", "gfx1201"] {
        run(&format!("--arch {gpu} ./app 13"))
            .exits(1)
            .says(OVERFLOW)
            .says(gpu);
    }
    run("./app 13 module.co").exits(1).says(OVERFLOW);
}

#[test]
fn the_output_is_valid_and_arrays_keep_their_sizes() {
    let line = format!(
        "{CC} --genco --no-gpu-bundle-output -o pun.spv
        spirv-val pun.spv; spirv-dis pun.spv | grep OpVariable"
    );
    let listing = Scratch::new().shell(&line).succeeds();
    listing
        .prints("%bytes = OpVariable %_ptr_Function__arr_uchar_uint_52")
        .prints("%floats = OpVariable %_ptr_Function__arr_float_uint_12");
}

#[test]
fn spirv_that_cannot_be_compiled_fails_the_run_with_the_cause() {
    let scratch = Scratch::without_space();
    let build = format!("{CC} -fno-hipsan -o plain; {CC} --offload-arch=gfx1100 -o both");
    scratch.shell(&build).succeeds();
    scratch
        .hipsan("run ./plain 12")
        .refuses("this HIP cannot load the SPIR-V of pun")
        .says("build it with `hipsan cc`");
    let without_command = |gpu| {
        let line = format!("run --arch {gpu} env HIPSAN_COMMAND=/absent ./both 13");
        scratch.hipsan(&line)
    };
    without_command("gfx942").refuses("cannot run /absent");
    without_command("gfx1100").exits(1).says(OVERFLOW);
}
