//! HIP 7's runtime, headers and device libraries, in the newest release that Debian has.

use crate::support::{EXAMPLE, Scratch};

const UNPACK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slow/unpack-hip-7");
const CORRECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/pass");

#[test]
fn programs_are_checked_on_hip_7() {
    let scratch = Scratch::without_space();
    scratch.shell(&format!("'{UNPACK}'")).succeeds();
    let run_with = |source: &str, flags: &str, options: &str, arguments: &str| {
        scratch.shell(&format!(
            r#"export ROCM_PATH=$PWD/root/usr; lib=$ROCM_PATH/lib/x86_64-linux-gnu
            export COMPRESSED_BUNDLE_FORMAT_VERSION=3
            hipsan cc -O2 {flags} '{source}' -o app \
                -Wl,--dynamic-linker="$lib/ld-linux-x86-64.so.2",--allow-shlib-undefined
            hipsan run --device emulator --require-checked {options} env LD_LIBRARY_PATH="$lib" ./app {arguments}"#
        ))
    };
    let run = |source: &str, flags: &str| run_with(source, flags, "", "");
    for (flags, device) in [
        ("--offload-arch=gfx90a", "gfx90a"),
        ("--offload-arch=gfx11-generic", "gfx1100"),
        ("--offload-arch=gfx9-4-generic --offload-compress", "gfx942"),
    ] {
        run(EXAMPLE, flags)
            .exits(1)
            .says("0 bytes after a 4000-byte device allocation")
            .says(&format!(
                "1 finding (24 times); 1 launch checked, 0 unchecked; emulator, {device}"
            ));
    }
    assert!(
        scratch
            .needed_libraries("app")
            .contains(&"libamdhip64.so.7".into())
    );

    // The command that compiles it must not inherit the other C library.
    let spirv = |flags| {
        scratch.shell(&format!(
            r#"export ROCM_PATH=$PWD/root/usr; lib=$ROCM_PATH/lib/x86_64-linux-gnu
            hipsan cc -O2 --offload-arch=amdgcnspirv {flags} '{EXAMPLE}' -o app -Wl,--allow-shlib-undefined
            hipsan run --arch gfx1100 "$lib/ld-linux-x86-64.so.2" --library-path "$lib" ./app"#
        ))
    };
    spirv("").exits(1).says("1 launch checked, 0 unchecked");
    spirv("-fno-hipsan").refuses("SPIR-V");

    // There a call that succeeds leaves the last error in place.
    run(
        &format!("{CORRECT}/../fail/launch/refused.hip"),
        "--offload-arch=gfx942",
    )
    .exits(1)
    .says("7 findings (9 times)");

    // Its graphs and copies are scheduled in other ways.
    let racing = |program: &str, arguments| {
        run_with(
            &format!("{CORRECT}/../{program}.hip"),
            "--offload-arch=gfx942",
            "--check race",
            arguments,
        )
    };
    racing("runtime/programs/random-order", "0 300")
        .exits(1)
        .prints("ok");
    racing("pass/race/streams", "").succeeds().prints("ok");
    racing("fail/race/host", "").exits(1).says("7 findings;");

    for program in [
        "api/allocators",
        "devheap/divergent",
        "features/launches",
        "features/math",
        "global/managed",
        "launch/asks",
    ] {
        run(&format!("{CORRECT}/{program}.hip"), "--offload-arch=gfx942")
            .succeeds()
            .prints("ok")
            .says("no findings");
    }
}
