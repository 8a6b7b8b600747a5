//! Pools that the program does not mark: ggml's, and those that hipsan can only point out.

use crate::support::Scratch;

#[test]
fn a_tensor_has_its_own_bounds_and_name_however_ggml_is_loaded() {
    let scratch = Scratch::without_space();
    scratch.write(
        "linked.c",
        "int run(char*); int main(int n, char** v) { return run(v[1]); }",
    );
    // As Python loads an extension, outside the global scope.
    scratch.write(
        "opens.c",
        r#"#include <dlfcn.h>
        int main(int n, char** v) { return ((int (*)(char*))dlsym(dlopen("./libtensors.so", RTLD_NOW), "run"))(v[1]); }"#,
    );
    let build = r#"hipsan cc -shared -fPIC "$PROGRAMS/ggml-stand-in.c" -o libbase.so
        hipsan cc -shared -fPIC --offload-arch=gfx942 "$PROGRAMS/tensors.hip" "$PWD/libbase.so" -o libtensors.so
        hipsan cc linked.c "$PWD/libtensors.so" -o linked
        cc opens.c -o opens"#;
    scratch.shell(build).succeeds();
    for program in ["linked", "opens"] {
        let run = |bug| scratch.hipsan(&format!("run --device emulator ./{program} {bug}"));
        run("none")
            .succeeds()
            .says("no findings; 3 launches checked");
        for (bug, words) in [
            (
                "neighbour",
                "0 bytes after the 128-byte device allocation 'weights'",
            ),
            (
                "padding",
                "0 bytes after the 40-byte device allocation 'bias'",
            ),
            (
                "shared",
                "0 bytes after the 1024-byte device allocation 'early and others'",
            ),
            (
                "freed",
                "values = freed 40-byte allocation 'bias', index = 0\n",
            ),
        ] {
            run(bug).exits(1).says(words).says("1 finding;");
        }
    }
}

#[test]
fn the_summary_points_out_an_unmarked_pool_once() {
    const HINT: &str = "many pointers into one 2097152-byte allocation";
    let scratch = Scratch::without_space();
    scratch
        .shell(r#"hipsan cc --offload-arch=gfx942 "$PROGRAMS/pool.hip" -o pool"#)
        .succeeds();
    let run = |arguments| {
        scratch
            .hipsan(&format!(
                "run --device emulator --json r ./pool {arguments}"
            ))
            .succeeds()
    };
    run("15").never_says(HINT);
    run("40 marked").never_says(HINT);
    assert_eq!(
        run("40").says("docs/pools.md").stderr.matches(HINT).count(),
        1
    );
    scratch.hipsan("report r").succeeds().prints(HINT);
}
