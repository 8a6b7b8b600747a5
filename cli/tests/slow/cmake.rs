//! A CMake project that knows nothing of hipsan, built with the one documented setting.

use crate::support::Scratch;

/// Builds tests/project, and sees that its suite passes and that the run fails even so.
fn check(settings: &str, arch: &str) -> Scratch {
    let scratch = Scratch::without_space();
    let script = format!(
        r#"cp -r "$PROJECT" 'my project'
        cmake -S 'my project' -B build --toolchain "$(hipsan cmake-toolchain)" {settings}
        cmake --build build"#
    );
    scratch.shell(&script).succeeds().never_says("arning");
    scratch
        .hipsan(&format!(
            "run --arch {arch} --require-checked --json r -- ctest --test-dir build -j3"
        ))
        .exits(1)
        .prints("100% tests passed");
    scratch
        .hipsan("report r")
        .prints("fill(int*) my project/ramp.cpp:5:")
        .prints(&format!(
            "1 finding; 2 launches checked, 0 unchecked; emulator, {arch}"
        ));
    scratch
}

#[test]
fn with_hip_as_a_language() {
    check("-DSTYLE=language", "gfx942");
}

#[test]
fn with_hip_as_a_language_and_relocatable_code() {
    let settings = "-DCMAKE_HIP_FLAGS=-fgpu-rdc -DCMAKE_HIP_ARCHITECTURES='gfx90a;gfx1100'";
    check(
        &format!("-DSTYLE=language -GNinja -DCMAKE_BUILD_TYPE=Release {settings}"),
        "gfx1100",
    );
}

#[test]
fn with_hip_as_a_package() {
    let scratch = check("-DSTYLE=package -DGPU_TARGETS=gfx90a", "gfx90a");
    let sections = scratch
        .shell("readelf --sections build/app")
        .succeeds()
        .stdout;
    assert!(!sections.contains("hip"), "main.cpp was compiled as HIP");
}

#[test]
fn with_hipcc_as_the_cpp_compiler() {
    check("-DSTYLE=hipcc -DHIPSAN_LIKE_HIPCC=ON -GNinja", "gfx942");
}

#[test]
fn the_ci_job_of_the_manual_fails_on_a_finding_and_saves_it() {
    let step = |name: &str| {
        let manual = include_str!("../../../docs/builds.md");
        let (_, rest) = manual.split_once(&format!("- name: {name}\n")).unwrap();
        let (_, rest) = rest.split_once("run: |\n").unwrap();
        rest.split_once("      - ").unwrap().0
    };
    let scratch = Scratch::without_space();
    scratch.shell("cp \"$PROJECT\"/* .").succeeds();
    scratch
        .shell(step("Check"))
        .exits(1)
        .says("see `hipsan report findings.jsonl`");
    scratch
        .shell(step("Show the findings"))
        .succeeds()
        .prints("heap-buffer-overflow");
    assert!(
        scratch
            .read("findings.sarif")
            .contains(r#""uri": "ramp.cpp""#)
    );
}
