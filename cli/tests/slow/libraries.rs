//! ROCm's math libraries, as `hipsan setup --libraries` fetches them.

use std::ops::Deref;
use std::sync::Once;

use crate::support::{Ran, Scratch};

/// Not the user's cache, where the libraries would move every other test to HIP 7.
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/libraries-cache");
const MATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slow/math");

/// A scratch folder whose `shell` has the libraries.
pub(crate) struct WithLibraries(Scratch);

pub(crate) fn scratch() -> WithLibraries {
    static FETCH: Once = Once::new();
    let scratch = Scratch::without_space();
    // With no time limit, since the download is large.
    FETCH.call_once(|| {
        Ran::of(&mut scratch.shell_command(&with_settings("hipsan setup --libraries"))).succeeds();
    });
    WithLibraries(scratch)
}

fn with_settings(script: &str) -> String {
    format!("export HIPSAN_CACHE='{CACHE}' ROCM_PATH=none MATH='{MATH}'; {script}")
}

impl WithLibraries {
    pub(crate) fn shell(&self, script: &str) -> Ran {
        self.0.shell(&with_settings(script))
    }
}

impl Deref for WithLibraries {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

#[test]
fn each_library_builds_loads_and_computes() {
    let script = r#"hipsan cc -O1 --offload-arch=gfx942 "$MATH/others.hip" -o app \
            -lhipblas -lrocblas -lrocsolver -lhiprand -lhipfft
        hipsan run --device emulator ./app"#;
    scratch()
        .shell(script)
        .succeeds()
        .prints("ok")
        .says("no findings")
        .never_says("error");
}

#[test]
fn correct_calls_of_rocblas_are_silent_under_every_check() {
    let scratch = scratch();
    let build = r#"hipsan cc -O1 --offload-arch=gfx942,gfx1100 "$MATH/blas.hip" -lrocblas -o app"#;
    scratch.shell(build).succeeds();
    for arch in ["gfx942", "gfx1100"] {
        let run = "hipsan run --device emulator --require-checked --check race,init,sync,leak";
        scratch
            .shell(&format!("{run} --arch {arch} --stats stats ./app"))
            .succeeds()
            .prints("ok")
            .says("no findings")
            .says("checked as binaries")
            .never_says("WARNING");
        assert!(
            scratch.read("stats").contains("Cijk_"),
            "no kernel of Tensile's ran"
        );
    }
}

/// On this GPU, `reduce_by_key` has a tuple of registers that spans the one which verdicts are lent.
#[test]
fn rocprim_builds_and_is_silent_under_every_check() {
    let script = format!(
        "hipsan cc -O2 --offload-arch=gfx1100 '{MATH}/select.hip' -o app
        hipsan run --device emulator --check all ./app"
    );
    Scratch::without_space()
        .shell(&script)
        .succeeds()
        .prints("ok");
}

#[test]
fn a_bad_buffer_is_reported_at_the_call_of_rocblas() {
    let scratch = scratch();
    let build = r#"cp "$MATH/bugs.hip" "$MATH/common.h" .
        hipsan cc -O1 --offload-arch=gfx942,gfx1100 bugs.hip -lrocblas -o app"#;
    scratch.shell(build).succeeds();
    let source = scratch.read("bugs.hip");
    let line_of = |label: &str| {
        let marker = format!("// <- {label}");
        1 + source.lines().position(|it| it.ends_with(&marker)).unwrap()
    };
    let overflow = "heap-buffer-overflow";
    let expected = [
        ("axpy", overflow, "rocblas_saxpy", "rocblas_saxpy"),
        ("gemm result", overflow, "Cijk_", "rocblas_sgemm"),
        ("gemm factor", overflow, "Cijk_", "rocblas_sgemm"),
        (
            "scal",
            "heap-use-after-free",
            "rocblas_sscal",
            "rocblas_sscal",
        ),
        (
            "unwritten",
            "uninitialized-read",
            "rocblas_saxpy",
            "rocblas_saxpy",
        ),
    ];
    for arch in ["gfx942", "gfx1100"] {
        let run = format!("hipsan run --device emulator --arch {arch} --check init --json r ./app");
        let text = scratch.shell(&run).exits(1).says("5 findings").stderr;
        let reports = text.split("ERROR: hipsan: ").skip(1);
        for (report, (label, kind, kernel, function)) in reports.zip(expected) {
            let (title, line) = (report.lines().next().unwrap(), line_of(label));
            assert!(
                title.starts_with(kind) && title.contains(kernel),
                "{report}"
            );
            let (object, launch) = report.split_once("The kernel was launched").unwrap();
            let launch = Vec::from_iter(launch.lines().skip(1));
            assert!(
                launch[0].contains(&format!(" {function} (in librocblas.so")),
                "{report}"
            );
            assert!(
                launch[1].ends_with(&format!("main bugs.hip:{line}:3")),
                "{report}"
            );
            assert!(launch[2].ends_with(label), "{report}");
            let history = match label {
                "scal" => format!("freed at\n    #0 main bugs.hip:{}:", line_of("freed")),
                "unwritten" => "0 bytes inside a 268-byte device allocation".into(),
                _ => format!(
                    "0 bytes after a 17952-byte device allocation, allocated at\n    #0 main bugs.hip:{}:",
                    line_of("short")
                ),
            };
            assert!(object.contains(&history), "{report}");
        }
        let launched = &scratch.records("r")[1]["launched"];
        assert!(launched.as_array().unwrap().len() > 2, "{launched}");
        let sarif = scratch
            .shell("hipsan report --format sarif r")
            .exits(1)
            .stdout;
        let sarif: serde_json::Value = serde_json::from_str(&sarif).unwrap();
        let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
        assert_eq!(place["region"]["startLine"], line_of("axpy"));
    }
}

#[test]
fn cmake_finds_rocblas_and_a_gpu_that_it_has_no_kernels_for_is_named() {
    let scratch = scratch();
    let project = r#"cmake_minimum_required(VERSION 3.21)
        project(app HIP CXX)
        find_package(rocblas REQUIRED)
        add_executable(app "$ENV{MATH}/blas.hip")
        target_link_libraries(app roc::rocblas)"#;
    scratch.write("CMakeLists.txt", project);
    let build = r#"cmake -B . --toolchain "$(hipsan cmake-toolchain)"
        cmake --build ."#;
    scratch.shell(build).succeeds();
    scratch
        .shell("hipsan run --device emulator --arch gfx1103 ./app")
        .says("librocblas.so.5 has no code for gfx1103, only for")
        .says("build the program for one of those")
        .exits(2);
}
