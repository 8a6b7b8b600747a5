//! `hipsan cc` for AMD GPUs: the jobs that clang makes of our flags, and real builds.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::{EXAMPLE, FAKES, Job, KERNEL, Ran, Scratch};

const DEVICE: &str = "-triple amdgcn-amd-amdhsa";
const HOST: &str = "-triple x86_64-pc-linux-gnu";
const HOST_LINK: &str = "-m elf_x86_64";
const DEVICE_LINK: &str = "-m elf64_amdgpu";
const PLUGIN: &str = "libhipsan_plugin.so";

#[test]
fn only_the_device_gets_the_plugin() {
    let jobs = Job::all("-O2 -c a.hip");
    let (device, host) = (Job::find(&jobs, DEVICE), Job::find(&jobs, HOST));
    assert!(device.mentions(PLUGIN) && device.mentions("hipsan.no_sanitize"));
    assert!(device.has("-O2") && !device.has("-discard-value-names"));
    assert!(!host.mentions(PLUGIN) && !host.mentions("hipsan.no_sanitize"));
    assert!(host.has("-fno-optimize-sibling-calls"));
}

#[test]
fn a_plain_build_has_nothing_of_ours() {
    for job in Job::all("-fno-hipsan a.hip") {
        assert!(
            !job.mentions("libhipsan")
                && !job.mentions("__HIPSAN__")
                && !job.mentions("-debug-info-kind"),
            "{job:?}"
        );
    }
}

#[test]
fn debug_information_is_raised_but_never_lowered() {
    for flags in ["", "-g0", "-g -gline-tables-only", "-g"] {
        let jobs = Job::all(&format!("{flags} -c a.hip"));
        for side in [DEVICE, HOST] {
            assert!(
                Job::find(&jobs, side).has("-debug-info-kind=constructor"),
                "{flags}"
            );
        }
    }
    let jobs = Job::all("-g3 -fstandalone-debug -c a.hip");
    assert!(Job::find(&jobs, DEVICE).has("-debug-info-kind=standalone"));
}

#[test]
fn kernels_are_optimised_unless_a_level_is_given() {
    assert!(Job::find(&Job::all("-c a.hip"), DEVICE).has("-O3"));
    assert!(!Job::find(&Job::all("-O0 -c a.hip"), DEVICE).has("-O3"));
}

#[test]
fn each_architecture_gets_its_wavefront_size() {
    let jobs = Job::all("--offload-arch=gfx942:xnack-,gfx1100 --amdgpu-target=gfx90a -c a.hip");
    for (arch, size) in [("gfx942", 64), ("gfx1100", 32), ("gfx90a", 64)] {
        let job = Job::find(&jobs, &format!("-target-cpu {arch}"));
        assert!(
            job.has(&format!("-D __AMDGCN_WAVEFRONT_SIZE={size}")),
            "{job:?}"
        );
    }
}

#[test]
fn sources_get_the_languages_that_hipcc_gives_them() {
    let jobs = Job::all("b.cpp c.c d.cu e.o -x c++ a.hip -o out.cpp");
    for input in ["-x hip b.cpp", "-x c c.c", "-x hip d.cu", "-x c++ a.hip"] {
        Job::find(&jobs, input);
    }
    let link = Job::find(&jobs, HOST_LINK);
    assert!(link.has("e.o") && link.has("-o out.cpp"));
}

#[test]
fn relocatable_code_is_linked_with_the_plugin_in_one_partition() {
    for flag in ["-fgpu-rdc", "-fcuda-rdc"] {
        let jobs = Job::all(&format!("{flag} a.hip"));
        let link = Job::find(&jobs, DEVICE_LINK);
        assert!(
            link.mentions(PLUGIN) && link.has("--lto-partitions=1"),
            "{link:?}"
        );
    }
}

#[test]
fn the_hosts_address_sanitizer_stays_on_the_host() {
    let jobs = Job::all("-O2 -fsanitize=address -fno-gpu-sanitize a.hip");
    let device = Job::find(&jobs, DEVICE);
    assert!(device.has("-O2") && device.mentions(PLUGIN) && !device.has("-fsanitize=address"));
    assert!(Job::find(&jobs, HOST).has("-fsanitize=address"));
    assert!(Job::find(&Job::all("-fsanitize=address e.o"), HOST_LINK).mentions("clang_rt.asan"));
}

#[test]
fn a_plain_build_may_use_amds_own_device_sanitizer() {
    let scratch = Scratch::new();
    let doctor = scratch.hipsan("doctor").stdout;
    let line = doctor
        .lines()
        .find_map(|line| line.split_once("device libraries"));
    let copy = format!("cp -r '{}' peer; touch a.hip", line.unwrap().1.trim());
    scratch.shell(&copy).succeeds();
    let flags = "--offload-arch=gfx942:xnack+ -fsanitize=address -O2 -c a.hip";
    let peer = scratch.path("peer");
    let peer = peer.display();
    let jobs = Job::all(&format!(
        "-fno-hipsan {flags} '--rocm-device-lib-path={peer}'"
    ));
    let device = Job::find(&jobs, DEVICE);
    assert!(
        device.has("-fsanitize=address") && device.has("-O2"),
        "{device:?}"
    );
    assert!(device.mentions(&format!("{peer}/asanrtl.bc")), "{device:?}");
    assert!(!Job::find(&Job::all(flags), DEVICE).has("-fsanitize=address"));
}

#[test]
fn as_clang_it_leaves_cpp_files_to_the_host() {
    let jobs = Job::all("-c b.cpp d.cu -fhipsan-driver=clang");
    Job::find(&jobs, "-x c++ b.cpp");
    Job::find(&jobs, "-x hip d.cu");
}

#[test]
fn the_header_is_always_there_and_the_macro_only_with_checks() {
    let scratch = Scratch::new();
    let source = "#include <hipsan.h>\nint main(void) { hipsan_set_name(0, \"\"); }\n";
    scratch.write("a.c", source);
    let symbols = |flag| {
        let script = format!("hipsan cc -Wall -Werror {flag} -c a.c; nm --undefined-only a.o");
        scratch.shell(&script).succeeds().stdout
    };
    assert!(symbols("").contains("hipsan_set_name"));
    assert!(!symbols("-fno-hipsan").contains("hipsan"));
    assert!(Job::find(&Job::all("-c a.hip"), DEVICE).has("-D __HIPSAN__=1"));
}

#[test]
fn genco_builds_device_code_alone() {
    let jobs = Job::all("--genco a.hip -o a.co");
    assert!(Job::find(&jobs, DEVICE).mentions(PLUGIN));
    assert!(!jobs.iter().any(|job| job.has(HOST) || job.has(HOST_LINK)));
}

#[test]
fn response_files_may_hold_our_flags_too() {
    let jobs = Job::all("-c @flags");
    let device = Job::find(&jobs, DEVICE);
    assert!(device.has("-D 'GREETING=a b'") && device.has("-x hip 'f g.hip'"));
    assert!(device.has("-O1") && !device.mentions(PLUGIN));
}

#[test]
fn a_command_line_above_the_kernels_limit_reaches_clang() {
    let scratch = Scratch::new();
    scratch.write("flags", &format!("-DLONG={}", "x".repeat(200_000)));
    scratch.write("a.c", "LONG");
    scratch
        .hipsan("cc -E @flags a.c")
        .succeeds()
        .prints(&"x".repeat(200_000));
}

#[test]
fn the_plugin_is_told_the_passes_and_the_lds_mode() {
    let scratch = Scratch::new();
    let llvm = scratch.llvm_around_compiler();
    symlink(
        Path::new(FAKES).join("clang++"),
        scratch.path("bin/clang++"),
    )
    .unwrap();
    let told = |line| Ran::of(scratch.command(line).env("HIPSAN_LLVM", &llvm)).succeeds();
    assert_eq!(
        told("cc -c a.hip").stdout,
        "trap,globals,lds,stack,bounds native\n"
    );
    assert_eq!(
        told("cc -fhipsan-lds=heap -fhipsan-passes=lds,trap a.o").stdout,
        "lds,trap heap\n"
    );
}

#[test]
fn a_query_links_nothing() {
    let scratch = Scratch::new();
    scratch.hipsan("cc -v").succeeds().says("clang version 22");
    assert!(!scratch.path("a.out").exists());
}

#[test]
fn our_runtime_is_loaded_before_hips() {
    let scratch = Scratch::new();
    scratch
        .hipsan(&format!("cc -Wall -Werror -c '{EXAMPLE}' -o a.o"))
        .succeeds();
    scratch
        .hipsan("cc -Werror -Wl,--as-needed -lamdhip64 a.o -o app")
        .succeeds();
    let needed = scratch.needed_libraries("app");
    assert_eq!(needed[0], "libhipsan_runtime.so");
    assert!(needed[1].starts_with("libamdhip64.so"), "{needed:?}");
}

#[test]
fn every_spelling_of_no_sanitize_still_compiles() {
    let scratch = Scratch::new();
    let source = r#"
        #if !__has_attribute(no_sanitize) || !__has_attribute(no_sanitize_address)
        #error
        #endif
        #define DEVICE __attribute__((device))
        DEVICE __attribute__((no_sanitize("address"))) void a() {}
        DEVICE __attribute__((__no_sanitize__("address", "thread"))) void b() {}
        DEVICE __attribute__((no_sanitize_address)) void c() {}
        [[clang::no_sanitize("address")]] DEVICE void d() {}
        [[gnu::no_sanitize("address")]] DEVICE void e() {}
        [[gnu::no_sanitize_address]] DEVICE void f() {}
    "#;
    scratch.write("a.hip", source);
    let dump = "cc -Werror -nogpuinc --cuda-device-only -fsyntax-only -Xclang -ast-dump a.hip";
    let tree = scratch.hipsan(dump).succeeds().stdout;
    assert_eq!(tree.matches("\"hipsan.no_sanitize\"").count(), 3, "{tree}");
    assert_eq!(
        tree.matches("DisableSanitizerInstrumentationAttr").count(),
        1,
        "{tree}"
    );
}

#[test]
fn a_compile_error_is_clangs_own() {
    let scratch = Scratch::new();
    scratch.write("a.hip", &KERNEL.replace('7', "seven"));
    let ran = scratch.hipsan("cc -nogpuinc -c a.hip");
    ran.exits(1)
        .says("a.hip:2:14: error: use of undeclared identifier 'seven'");
}

#[test]
fn bad_flags_are_refused_with_advice() {
    let scratch = Scratch::new();
    scratch.write("loop", "@loop");
    for (args, advice) in [
        (
            "--offload-arch=gfx999",
            "unknown architecture `gfx999`; choose from gfx",
        ),
        ("--offload-arch=mi300", "give a name such as gfx942"),
        ("--offload-arch=gfx942,sm_90", "build once for each"),
        ("-fhipsan-lds=global", "choose from native, heap"),
        ("-fhipsan-passes=trap,bound", "unknown value `bound`"),
        ("-fhipsan-pass=trap", "-fhipsan-passes=LIST"),
        ("-o", "-o needs a value"),
        ("@absent", "cannot read the response file absent"),
        ("@/dev/zero", "smaller than 64 MiB"),
        ("@loop", "includes itself"),
    ] {
        scratch.hipsan(&format!("cc a.hip {args}")).refuses(advice);
    }
}
