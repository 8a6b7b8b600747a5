//! `hipsan cc` in the shapes that real builds have, each run to its finding.

use hipsan_host::fatbin;

use crate::support::Scratch;

const OVERFLOW: &str = "heap-buffer-overflow in fill(int*)";

#[test]
fn it_is_a_makefiles_hipcc_and_make_check_fails_on_a_finding() {
    let scratch = Scratch::without_space();
    let script =
        "cp \"$PROJECT\"/* .; make HIPCC='hipsan cc'; make -q app; touch ramp.h; make -n app";
    let ran = scratch.shell(script).succeeds();
    // The dependency file made `make` see the header.
    assert_eq!(
        ran.stdout.matches("-c ramp.cpp").count(),
        2,
        "{}",
        ran.stdout
    );

    // Neither architecture needs XNACK. The Makefile's own test passes.
    for arch in ["gfx942", "gfx1100"] {
        scratch
            .hipsan(&format!(
                "run --arch {arch} --require-checked -- make -o app check"
            ))
            .exits(1)
            .says(OVERFLOW)
            .says(arch)
            .never_says("make:");
    }

    // Whatever the code objects lack would show only when they are loaded.
    let program = std::fs::read(scratch.path("app")).unwrap();
    let objects = fatbin::code_objects(&program).unwrap();
    assert_eq!(objects.len(), 2);
    for object in objects {
        std::fs::write(scratch.path("code"), object.bytes).unwrap();
        assert_eq!(
            scratch.shell("nm --undefined-only code").succeeds().stdout,
            ""
        );
    }
    // Nor does the host's object need anything of ours, so any linker will do.
    let undefined = scratch
        .shell("nm --undefined-only ramp.o")
        .prints("hipMalloc")
        .stdout;
    assert!(!undefined.contains("san"), "{undefined}");
}

#[test]
fn relocatable_code_links_from_static_libraries() {
    let scratch = Scratch::without_space();
    let compile = r#"
        mkdir 'my libs'; cp "$PROGRAMS/store.hip" 'my libs/store it.cu'
        g++ -c "$PROJECT/main.cpp"
        cc='hipsan cc -fgpu-rdc -O2 --offload-arch=gfx942'
        echo "-c -fPIC 'my libs/store it.cu' -o store.o" >flags
        $cc @flags
        $cc -c -fPIC "$PROGRAMS/calls-store.hip" -o calls.o
        $cc -c -fno-hipsan "$PROGRAMS/store.hip" -o plain.o
        ar rcs 'my libs/libstore.a' store.o; ar rcs libcalls.a calls.o
        $cc main.o libcalls.a -L'my libs' -lstore -o archives
        $cc --emit-static-lib calls.o store.o -o liblinked.a; hipsan cc main.o liblinked.a -o prelinked
        $cc -shared calls.o store.o -o libshared.so; hipsan cc main.o ./libshared.so -o shared
        $cc main.o calls.o plain.o -o mixed
        HIPSAN_NO_SIDE_TABLE=1 $cc main.o calls.o plain.o -o opaque"#;
    scratch.shell(compile).succeeds();
    for program in ["archives", "prelinked", "shared"] {
        scratch
            .hipsan(&format!("run ./{program} 4"))
            .exits(1)
            .says("heap-buffer-overflow in call(")
            .says("global-buffer-overflow in call(")
            .says("my libs/store it.cu:6:");
    }
    let whole = scratch.hipsan("run --require-checked ./archives 3");
    whole.succeeds().prints("last 3");
    // Its kernel was built with checks, and the function that makes the store without.
    let mixed = scratch.hipsan("run --require-checked ./mixed 3");
    mixed
        .exits(2)
        .prints("last 3")
        .says("only checked as binaries, first call(");
    let overflow = scratch.hipsan("run ./mixed 4");
    overflow.exits(1).says("heap-buffer-overflow in call(");
    // With no side table, the emulator cannot tell which part lacks checks.
    let nothing = scratch.hipsan("run --json r sh -c './opaque 3; true'");
    nothing
        .exits(2)
        .says("ran unchecked: call(")
        .never_says("no findings");
    scratch
        .hipsan("report r")
        .exits(2)
        .prints("none was checked");
    let incomplete = scratch.hipsan("cc -fgpu-rdc --offload-arch=gfx942 main.o calls.o");
    incomplete.exits(1).says("undefined hidden symbol: store(");
}

#[test]
fn checked_and_plain_code_share_a_process_however_it_is_loaded() {
    let scratch = Scratch::without_space();
    let compile = r#"
        cc='hipsan cc -O1 -fPIC --offload-arch=gfx942'
        $cc -c "$PROJECT/ramp.cpp" -o checked.o
        $cc -c "$PROJECT/ramp.cpp" -o plain.o -fno-hipsan -Dfill=library_fill -Dramp=library_ramp
        $cc -shared checked.o -o checked.so
        $cc -shared plain.o -o plain.so -fno-hipsan -Wl,--defsym=ramp=library_ramp
        g++ -c "$PROJECT/main.cpp"
        $cc main.o checked.o plain.o -o both
        gcc "$PROGRAMS/loads.c" -o loads
        gcc "$PROGRAMS/loads.c" -o loads-with-asan -fsanitize=address"#;
    scratch.shell(compile).succeeds();
    scratch.hipsan("run ./both 63").exits(1).says(OVERFLOW);

    let libraries = "./checked.so 63 ./plain.so 64 ./checked.so 62";
    for program in ["loads", "loads-with-asan"] {
        // HIP itself leaks when it is unloaded.
        let ran = scratch.shell(&format!(
            "ASAN_OPTIONS=detect_leaks=0 hipsan run ./{program} {libraries}"
        ));
        ran.exits(1)
            .prints("last 62\nlast 63\nlast 61\n")
            .says("1 finding (3 times); 2 launches checked, 1 checked as binaries, 0 unchecked");
    }

    let run = |options| {
        scratch.hipsan(&format!(
            "run {options} ./loads ./plain.so 64 ./checked.so 64"
        ))
    };
    run("--require-checked").refuses("only checked as binaries, first library_fill(int*)");
    run("--require-checked --skip-kernel ^library_").succeeds();
    scratch.hipsan("run ./loads ./plain.so 64").succeeds();
    let short = scratch.hipsan("run ./loads ./plain.so 63");
    short
        .exits(1)
        .says("heap-buffer-overflow in library_fill(int*)");
    scratch
        .hipsan("run --skip-kernel * ./loads ./plain.so 63")
        .succeeds();
}

#[test]
fn the_hosts_address_sanitizer_works_at_the_same_time() {
    let scratch = Scratch::without_space();
    let compile = r#"hipsan cc -O1 --offload-arch=gfx942 -fsanitize=address -fhipsan-driver=clang \
        "$PROGRAMS/host-overflow.cpp" -x hip "$PROJECT/ramp.cpp" -o app"#;
    scratch.shell(compile).succeeds();
    let device_only = scratch.hipsan("run --error-exitcode 0 ./app");
    device_only
        .succeeds()
        .says(OVERFLOW)
        .never_says("Sanitizer");
    scratch
        .hipsan("run ./app host-too")
        .exits(1)
        .says(OVERFLOW)
        .says("AddressSanitizer: heap-buffer-overflow");
}

#[test]
fn flags_for_the_hosts_processor_stay_on_the_host() {
    let scratch = Scratch::new();
    let compile = r#"g++ -c "$PROJECT/main.cpp"
        hipsan cc -O1 -Werror --offload-arch=gfx942 -c "$PROJECT/ramp.cpp" --coverage \
            -fprofile-instr-generate -fcoverage-mapping -fcf-protection -fstack-clash-protection \
            -fstack-protector-strong -fzero-call-used-regs=used-gpr -fno-plt -mtls-dialect=gnu2 \
            -march=x86-64 -mtune=generic -mfpmath=sse -finstrument-functions -D_FORTIFY_SOURCE=3
        hipsan cc -Werror --offload-arch=gfx942 --coverage -fprofile-instr-generate main.o ramp.o -o app
        readelf --notes ramp.o"#;
    scratch.shell(compile).succeeds().prints("IBT, SHSTK");
    scratch.hipsan("run ./app 63").exits(1).says(OVERFLOW);
    for counts in ["ramp.gcda", "default.profraw"] {
        assert_ne!(scratch.path(counts).metadata().unwrap().len(), 0);
    }
}

#[test]
fn code_may_ask_about_its_gpu_as_hips_newest_headers_do() {
    let scratch = Scratch::new();
    scratch.write(
        "asks.hip",
        r#"extern "C" __attribute__((device, used)) int swapped(int x) {
            if (__builtin_amdgcn_is_invocable(__builtin_amdgcn_permlane64)) return __builtin_amdgcn_permlane64(x);
            return __builtin_amdgcn_is_invocable(__builtin_amdgcn_mbcnt_lo) ? 1234 : 0;
        }
        extern "C" __attribute__((device, used)) int model() {
            if constexpr (__builtin_amdgcn_processor_is("gfx942")) return 942;
            return __builtin_amdgcn_processor_is("gfx1100") ? 1100 : 0;
        }"#,
    );
    let build = |flags: &str| {
        scratch
            .hipsan(&format!(
                "cc -Werror -nogpuinc -S -emit-llvm -o - asks.hip {flags}"
            ))
            .succeeds()
    };
    build("--offload-arch=gfx942 --offload-device-only")
        .prints("ret i32 1234")
        .prints("ret i32 942");
    build("--offload-arch=gfx1100 --offload-device-only")
        .prints("@llvm.amdgcn.permlane64")
        .prints("ret i32 1100");
    build("--offload-arch=gfx942 --offload-host-only");
}
