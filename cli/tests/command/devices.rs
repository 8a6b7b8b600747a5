//! Each process gets a device that its code runs on, and a run that checked nothing is no pass.

use crate::support::{HIPSAN, Scratch};

const OVERFLOW: &str = "heap-buffer-overflow in fill(int*)";

#[test]
fn each_process_gets_a_device_for_its_own_code() {
    let scratch = Scratch::new();
    let build = r#"
        cc='hipsan cc -O1 -fPIC'
        $cc --offload-arch=gfx1100 --offload-compress -c "$PROJECT/ramp.cpp" -o radeon.o
        $cc --offload-arch=gfx90a:xnack+ -shared "$PROJECT/ramp.cpp" -o libxnack.so
        g++ -c "$PROJECT/main.cpp"; gcc -c "$PROGRAMS/early.c"; gcc "$PROGRAMS/loads.c" -o loads
        $cc main.o early.o radeon.o -o early
        $cc -shared radeon.o -o libradeon.so
        $cc main.o ./libxnack.so -o linked"#;
    scratch.shell(build).succeeds();
    scratch.write(
        "suite",
        "./early 63; ./linked 63; ./loads ./libradeon.so 63; true",
    );
    scratch.hipsan("run --json r sh suite").exits(1);
    let records = scratch.records("r");
    let fields = |name| Vec::from_iter(records.iter().filter_map(|record| record[name].as_str()));
    assert_eq!(fields("kind"), ["heap-buffer-overflow"; 3]);
    assert_eq!(fields("arch"), ["gfx1100", "gfx90a", "gfx1100"]);

    scratch
        .hipsan("run --arch gfx942 sh -c './early 64; true'")
        .refuses("no code for gfx942:sramecc+:xnack-, only for gfx1100")
        .never_says("no findings");
    scratch
        .hipsan("run --arch gfx90a:xnack- ./linked 64")
        .refuses("only for gfx90a:xnack+");
    // Its second library comes too late for the choice.
    scratch
        .hipsan("run ./loads ./libradeon.so 64 ./libxnack.so 64")
        .refuses("fill(int*) has no code for gfx1100, only for gfx90a:xnack+")
        .never_says("launch-failure");
    scratch
        .hipsan("run --arch gfx90a ./early 64")
        .refuses("no code for gfx90a");
}

#[test]
fn hip_6_gets_gpus_and_generic_code_that_came_after_it() {
    let scratch = Scratch::without_space();
    let cc = r#"hipsan cc -O1 "$PROGRAMS/describes.hip" -lhiprtc"#;
    let run = |line: &str| scratch.shell(line).succeeds();
    run(&format!(
        "{cc} --offload-arch=gfx11-generic --offload-compress -o generic"
    ));
    run(&format!(
        "{cc} --offload-arch=gfx950:xnack- --offload-compress -o instinct"
    ));
    for (line, device, launches) in [
        ("./generic", "gfx1100 32 lanes 64 KiB", "1 launch"),
        (
            "--arch gfx11-generic ./generic",
            "gfx1100 32 lanes 64 KiB",
            "1 launch",
        ),
        (
            "--arch gfx1153 ./generic",
            "gfx1153 32 lanes 64 KiB",
            "1 launch",
        ),
        (
            "./instinct hiprtc",
            "gfx950:sramecc+:xnack- 64 lanes 160 KiB",
            "2 launches",
        ),
    ] {
        run(&format!("hipsan run --device emulator {line}"))
            .prints(device)
            .says(&format!("no findings; {launches} checked"));
    }
}

#[test]
fn code_that_hip_6_cannot_read_as_it_lies_is_checked() {
    let scratch = Scratch::new();
    // Other builds write clang's newest format, and here the path has a space too.
    let build = r#"
        export COMPRESSED_BUNDLE_FORMAT_VERSION=3; cc='hipsan cc -O1 --offload-arch=gfx942'
        $cc --offload-compress --genco "$PROGRAMS/module.hip" -o module.co
        $cc "$PROGRAMS/embeds.hip" -o embeds
        $cc --offload-compress "$PROJECT/main.cpp" "$PROJECT/ramp.cpp" -o app"#;
    scratch.shell(build).succeeds();
    assert!(
        std::fs::read(scratch.path("module.co"))
            .unwrap()
            .starts_with(b"CCOB\x03")
    );
    scratch
        .hipsan("run ./embeds")
        .succeeds()
        .says("no findings; 2 launches checked");
    scratch
        .hipsan("run --arch gfx1100 ./embeds")
        .refuses("a module has no code for gfx1100, only for gfx942");
    scratch.hipsan("run ./app 63").exits(1).says(OVERFLOW);

    let plain = Scratch::without_space();
    let copy = format!("cp '{}' app", scratch.path("app").display());
    plain.shell(&copy).succeeds();
    plain.hipsan("run ./app 63").exits(1).says(OVERFLOW);
}

#[test]
fn spaces_and_colons_may_be_in_any_path() {
    let scratch = Scratch::new();
    let script = format!(
        r#"mkdir 'my: tools' 'my: tmp'; export TMPDIR="$PWD/my: tmp"
        cp '{HIPSAN}' "$(dirname '{HIPSAN}')"/libhipsan_*.so 'my: tools'
        'my: tools/hipsan' cc -O1 --offload-arch=gfx942 "$PROJECT/main.cpp" "$PROJECT/ramp.cpp" -o 'my: app'
        './my: app' 0
        'my: tools/hipsan' run './my: app' 63"#
    );
    scratch.shell(&script).exits(1).says(OVERFLOW);
}

#[test]
fn a_direct_run_without_a_gpu_is_no_pass() {
    let scratch = Scratch::with_bugs();
    scratch
        .shell("ROCR_VISIBLE_DEVICES=-1 ./bugs after")
        .refuses("there is no usable AMD GPU")
        .never_says("no findings");
}

#[test]
fn a_gpu_is_what_hsa_makes_of_it() {
    let scratch = Scratch::new();
    // The emulator stands in for an HSA that was told to present another architecture.
    let script = format!(
        r#"mkdir -p include/hip lib amdgcn/bitcode
        touch include/hip/hip_runtime.h lib/libamdhip64.so amdgcn/bitcode/ockl.bc amdgcn/bitcode/oclc_isa_version_1100.bc a.hip
        ln -s "$(dirname '{HIPSAN}')/libhipsan_hsa.so" lib/libhsa-runtime64.so.1
        export ROCM_PATH=$PWD HSA_OVERRIDE_GFX_VERSION=11.0.0 HIPSAN_EMULATOR_ARCH=gfx1100
        hipsan cc -### -nogpuinc -nogpulib -c a.hip
        hipsan run printenv HIPSAN_DEVICE"#
    );
    let ran = scratch.shell(&script).succeeds();
    assert_eq!(ran.says("\"-target-cpu\" \"gfx1100\"").stdout, "gpu\n");
}

#[test]
fn what_the_emulator_cannot_do_fails_the_run_whoever_ignores_it() {
    let scratch = Scratch::new();
    scratch
        .shell(r#"gcc -D_GNU_SOURCE "$PROGRAMS/needs-svm.c" -o app"#)
        .succeeds();
    scratch
        .hipsan("run --device emulator ./app")
        .refuses("FAILURE: hipsan: the emulator does not support hsa_amd_svm_prefetch_async")
        .never_says("no findings");
    scratch
        .hipsan("run --device emulator sh -c 'HIPSAN_EMULATOR_ARCH=gfx906 ./app; true'")
        .refuses("cannot emulate `gfx906`");
}
