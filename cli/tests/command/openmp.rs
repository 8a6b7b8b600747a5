//! How OpenMP's target regions are built, and what becomes of those that reach no GPU.

use crate::support::Scratch;

const OVERFLOW: &str = "heap-buffer-overflow in target region at line 7 of main";
const CC: &str = "hipsan cc -O1 -fhipsan-driver=clang -fopenmp";

#[test]
fn regions_are_checked_however_the_build_names_its_gpu() {
    let scratch = Scratch::new();
    let build = format!(
        r#"
        cp "$PROGRAMS/region.cpp" region.c
        amd='-fopenmp -fopenmp-targets=amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx90a'
        hipsan cc $amd region.c -o as-amd-writes
        {CC} --offload-arch=gfx1100,gfx950 -c "$PROGRAMS/region.cpp"
        ar rc libregion.a region.o
        hipsan cc -fopenmp --offload-arch=gfx1100,gfx950 libregion.a -o in-steps"#
    );
    scratch.shell(&build).succeeds().never_says("warning");
    for (line, gpu) in [
        ("./as-amd-writes", "gfx90a"),
        ("--arch gfx950 ./in-steps", "gfx950"),
        ("./in-steps", "gfx1100"),
    ] {
        let ran = scratch.hipsan(&format!("run {line} 65")).exits(1);
        ran.says(OVERFLOW).says("mapped section 'y[:64]'").says(gpu);
    }
    scratch
        .hipsan("run --require-checked ./in-steps 64")
        .succeeds()
        .prints("2");
}

#[test]
fn a_region_that_falls_back_to_the_host_is_no_pass() {
    let scratch = Scratch::new();
    let build = format!(r#"{CC} --offload-arch=gfx942 "$PROGRAMS/region.cpp" -o app"#);
    scratch.shell(&build).succeeds();
    let on_host = "region.cpp:7 ran on the host, where nothing checks it";
    let refuses = |line, cause| scratch.shell(line).prints("2").refuses(on_host).says(cause);
    refuses(
        "OMP_TARGET_OFFLOAD=disabled hipsan run ./app 64",
        "OMP_TARGET_OFFLOAD",
    );
    refuses(
        "OMP_DEFAULT_DEVICE=1 hipsan run ./app 64",
        "the default device is not a GPU",
    );
    refuses(
        "hipsan run --arch gfx1100 sh -c './app 64; true'",
        "no GPU that the program has code for",
    );
    // The program's own choice is no fallback.
    scratch
        .hipsan("run ./app 64 on-host")
        .succeeds()
        .says("no checked kernel ran");
}

#[test]
fn a_plain_build_is_checked_as_a_binary_but_not_for_races() {
    let scratch = Scratch::new();
    let build =
        format!(r#"{CC} -fno-hipsan -g --offload-arch=gfx942 "$PROGRAMS/region.cpp" -o app"#);
    scratch.shell(&build).succeeds();
    scratch
        .hipsan("run ./app 65")
        .exits(1)
        .says(OVERFLOW)
        .says("region.cpp:9");
    scratch.hipsan("run --check init,sync ./app 64").succeeds();
    scratch
        .hipsan("run --check race ./app 64")
        .refuses("only if `hipsan cc` has built it");
}

#[test]
fn a_build_that_leaves_regions_on_the_host_says_so() {
    let scratch = Scratch::new();
    let cc = |flags| {
        scratch.shell(&format!(
            r#"hipsan cc {flags} -fsyntax-only "$PROGRAMS/region.cpp""#
        ))
    };
    let advice = "region.cpp, so nothing checks them";
    cc("-fopenmp --offload-arch=gfx942").exits(1).says(advice);
    cc("-fopenmp -fhipsan-driver=clang").succeeds().says(advice);
    cc("-fopenmp -fopenmp-targets=amdgcn-amd-amdhsa").refuses("add -fhipsan-driver=clang");
    cc("-fopenmp -fhipsan-driver=clang --offload-arch=amdgcnspirv")
        .refuses("the GPU's own architecture");
}
