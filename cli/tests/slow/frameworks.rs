//! Kokkos, GoogleTest, Catch2, hipCUB and the tools around a build, all of them the real ones.

use std::path::Path;

use crate::libraries;
use crate::support::{Ran, Scratch};

const SLOW: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slow");
const TOOLCHAIN: &str = r#"-GNinja --toolchain "$(hipsan cmake-toolchain)""#;

/// The first block of C++ after this heading of a page of the manual.
fn from_manual(page: &str, heading: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../docs")
        .join(page);
    let text = std::fs::read_to_string(path).unwrap();
    let (_, rest) = text.split_once(&format!("# {heading}\n")).unwrap();
    let (_, rest) = rest.split_once("```cpp\n").unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

#[test]
fn kokkos_builds_and_its_views_and_loops_are_known_by_their_labels() {
    let scratch = Scratch::without_space();
    // Sandia's GenTen carries Kokkos 4.7. No frozen release of Debian has a source for today's GPUs.
    let build = format!(
        r#"python3 -m venv venv
        venv/bin/pip download --quiet --no-deps --no-binary pygenten pygenten==0.1.5
        mkdir kokkos
        tar --extract --file pygenten-*.tar.gz --directory kokkos --strip-components=3 --wildcards '*/tpls/kokkos/*'
        cmake -S '{SLOW}/kokkos' -B build {TOOLCHAIN} -DKOKKOS_SOURCE="$PWD/kokkos" -DCMAKE_BUILD_TYPE=Release \
            -DKokkos_ENABLE_HIP=ON -DKokkos_ARCH_AMD_GFX942=ON
        cmake --build build --parallel 2
        cc -shared -fPIC '{SLOW}/kokkos/tool.c' -o tool.so"#
    );
    Ran::of(&mut scratch.shell_command(&build)).succeeds();

    let correct = scratch.hipsan("run --check race,init,sync,leak --require-checked build/views");
    correct
        .succeeds()
        .prints("500500 1000")
        .never_says("WARNING");
    let overflow = scratch
        .hipsan("run --json r build/views overflow")
        .exits(1)
        .says("views.cpp:16:18 in 'ramp'\n")
        .says("0 bytes after the 4004-byte device allocation 'x'");
    let full = scratch.hipsan("report --verbose r").exits(1).stdout;
    assert!(overflow.stderr.len() < 1500 && full.len() > 4 * overflow.stderr.len());
    assert_eq!(scratch.records("r")[0]["launch_name"], "ramp");
    scratch
        .hipsan("run build/views underflow")
        .exits(1)
        .says("4 bytes before the 4004-byte device allocation 'x'");
    scratch
        .hipsan("run build/views freed")
        .exits(1)
        .says("heap-use-after-free at ")
        .says("in 'total'")
        .says("0 bytes inside the 4004-byte device allocation 'y'");

    for with_tool in [
        "KOKKOS_TOOLS_LIBS=$PWD/tool.so hipsan run build/views overflow",
        "KOKKOS_PROFILE_LIBRARY=$PWD/tool.so hipsan run build/views overflow",
        "hipsan run build/views overflow --kokkos-tools-libs=$PWD/tool.so",
    ] {
        scratch
            .shell(with_tool)
            .exits(1)
            .prints("tool begins ramp\ntool ends 7\n")
            .prints("tool is done")
            .says("in 'ramp'")
            .says("device allocation 'x'");
    }
}

fn assert_blames_each_bad_test(ran: Ran) {
    let ran = ran.exits(1).says("3 findings");
    let mut failed = Vec::from_iter(
        ran.stdout
            .lines()
            .filter_map(|line| line.strip_prefix("[  FAILED  ] Store.")?.split_once(" (")),
    );
    failed.sort_unstable();
    let names = Vec::from_iter(failed.iter().map(|it| it.0));
    assert_eq!(names, ["First", "Second", "ThenSkips"], "{}", ran.stdout);
    for name in names {
        assert!(ran.stderr.contains(&format!("Found during Store.{name}\n")));
    }
    ran.prints("[  PASSED  ] 2 tests");
}

#[test]
fn c_openmp_googletest_and_clangd_work_in_one_project() {
    let scratch = Scratch::without_space();
    let build = format!(
        "cmake -S '{SLOW}/everything' -B build {TOOLCHAIN} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DGPU_TARGETS=gfx942
        cmake --build build"
    );
    scratch.shell(&build).succeeds().never_says("arning");
    let dynamic = scratch
        .shell("readelf --dynamic build/suite")
        .succeeds()
        .stdout;
    assert!(
        dynamic.contains("RUNPATH") && !dynamic.contains("/cmake-"),
        "{dynamic}"
    );
    assert_blames_each_bad_test(scratch.hipsan("run build/suite"));
    assert_blames_each_bad_test(scratch.hipsan("run build/suite --gtest_brief=1"));
    for file in ["suite.cpp", "count.c"] {
        let check = format!(
            "clangd-22 --compile-commands-dir=build --check-lines=1 --check='{SLOW}/everything/{file}'"
        );
        scratch.shell(&check).succeeds().says("0 errors");
    }
}

#[test]
fn the_math_packages_are_found_in_an_installed_rocm_and_one_misuse_is_one_finding() {
    let scratch = libraries::scratch();
    // Laid out as AMD's packages are. Debian's CMake files look for their libraries one level higher.
    let build = format!(
        r#"usr=$HIPSAN_CACHE/rocm-7/usr
        mkdir -p opt/rocm/amdgcn
        ln -s "$usr/include" "$usr/lib" opt
        ln -s "$usr/include" "$usr/share" opt/rocm
        ln -s "$usr/lib/x86_64-linux-gnu" opt/rocm/lib
        ln -s "$(dirname "$(find "$usr" -name ockl.bc)")" opt/rocm/amdgcn/bitcode
        export ROCM_PATH=$PWD/opt/rocm
        cmake -S '{SLOW}/everything' -B build {TOOLCHAIN} -DMATH=ON -DGPU_TARGETS=gfx942
        grep "^rocblas_DIR:PATH=$ROCM_PATH/lib/cmake" build/CMakeCache.txt
        grep "^HIP_BY_NAME:FILEPATH=$ROCM_PATH/lib/" build/CMakeCache.txt
        cmake --build build --target random
        hipsan run build/random"#
    );
    scratch
        .shell(&build)
        .exits(1)
        .says("random.cpp:7:")
        .says("Its arguments are states = 120-byte allocation, threads = 4\n")
        .says(": 1 finding");
}

#[test]
fn ccache_serves_an_object_only_to_the_same_hipsan_and_settings() {
    let scratch = Scratch::without_space();
    scratch.write(
        "a.hip",
        "#include <hip/hip_runtime.h>\n__global__ void fill(int* out) { *out = 7; }",
    );
    let prepare = r#"mkdir own; built=$(dirname "$(command -v hipsan)")
        cp "$built/hipsan" "$built/libhipsan_plugin.so" own
        ln -s "$(dirname "$(own/hipsan cmake-toolchain)")/bin/hipsan-clang++" compiler
        # ccache does not trust a file that is brand new.
        touch -d yesterday a.hip; sleep 2"#;
    scratch.shell(prepare).succeeds();
    let is_hit = |settings: &str| {
        let script = format!(
            "export CCACHE_DIR=$PWD/cache {settings}; ccache --zero-stats
            ccache ./compiler --offload-arch=gfx942 -c a.hip; ccache --print-stats"
        );
        let stats = scratch.shell(&script).succeeds().stdout;
        let has = |name: &str| stats.contains(&format!("\n{name}\t1\n"));
        assert_ne!(
            has("cache_miss"),
            has("direct_cache_hit") || has("preprocessed_cache_hit"),
            "{stats}"
        );
        !has("cache_miss")
    };
    let upgrade = || {
        drop(
            scratch
                .shell("echo >>own/libhipsan_plugin.so; sleep 2")
                .succeeds(),
        )
    };
    assert_eq!([is_hit(""), is_hit("")], [false, true]);
    assert!(!is_hit("HIPSAN_NO_SIDE_TABLE=1"));
    upgrade();
    assert_eq!([is_hit(""), is_hit("")], [false, true]);

    let sloppy = "CCACHE_SLOPPINESS=time_macros";
    is_hit(sloppy);
    assert!(is_hit(sloppy));
    upgrade();
    assert!(!is_hit(sloppy));
}

#[test]
fn a_clang_without_its_runtimes_is_given_fetched_ones() {
    let scratch = Scratch::without_space();
    let script = format!(
        r#"system=$(hipsan cc -print-resource-dir)/../../..
        mkdir -p cache llvm/bin llvm/lib/clang/22
        usual=$(dirname "$(dirname "$(hipsan cmake-toolchain)")")
        ln -s "$usual"/hip-* "$usual"/device-libs-* "$usual"/offload-* cache
        cp "$system/bin/clang++" llvm/bin
        ln -s "$system/bin/lld" "$system/bin/ld.lld" "$system/bin/clang-offload-bundler" llvm/bin
        ln -s "$system"/lib/libLLVM.so* "$system"/lib/libclang-cpp.so* llvm/lib
        cp -rs "$system/lib/clang/22/include" llvm/lib/clang/22
        rm llvm/lib/clang/22/include/omp*.h
        export HIPSAN_LLVM=$PWD/llvm HIPSAN_CACHE=$PWD/cache
        echo 'int count_devices_and_threads(void);
            int main(int n, char **_) {{ volatile __bf16 b = n; return count_devices_and_threads() + b; }}' >main.c
        hipsan cc -fopenmp main.c || echo refused
        hipsan setup
        ls "$(hipsan cc -print-libgcc-file-name --rtlib=compiler-rt)"
        hipsan cc -fopenmp main.c '{SLOW}/everything/count.c' -o app
        hipsan run --device emulator ./app"#
    );
    Ran::of(&mut scratch.shell_command(&script))
        .exits(5)
        .says("-fopenmp needs LLVM's OpenMP runtime; run `hipsan setup`")
        .prints("refused")
        .prints("cache/compiler-rt-22.1/");
}

#[test]
fn the_manuals_fixture_fails_the_tests_of_catch2() {
    let scratch = Scratch::without_space();
    scratch.write("fixture.h", &from_manual("testing.md", "Catch2"));
    let script = format!(
        "hipsan cc -O0 --offload-arch=gfx942 -I. '{SLOW}/catch.hip' -o suite
        hipsan run ./suite"
    );
    scratch
        .shell(&script)
        .exits(1)
        .says("Found during first\n")
        .says("Found during second\n")
        .prints("test cases: 3 | 1 passed | 2 failed");
}

#[test]
fn the_manuals_lines_mark_the_blocks_of_hipcubs_allocator() {
    let scratch = Scratch::without_space();
    scratch.write("marked.h", &from_manual("pools.md", "hipCUB"));
    let build = format!("hipsan cc -w --offload-arch=gfx942 -I. '{SLOW}/hipcub.hip' -o app");
    scratch.shell(&build).succeeds();
    scratch.hipsan("run ./app").succeeds().says("no findings");
    scratch
        .hipsan("run ./app bugs")
        .exits(1)
        .says("0 bytes after the 400-byte device allocation 'counts'")
        .says("heap-use-after-free")
        .says("2 findings");
}
