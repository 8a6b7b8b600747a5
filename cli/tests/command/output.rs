//! Reports arrive whole, whatever the program and its surroundings do to descriptors and files.

use crate::support::Scratch;

#[test]
fn what_a_program_does_to_its_descriptors_loses_nothing() {
    let scratch = Scratch::new();
    let build = r#"hipsan cc -O1 -fPIC -shared --offload-arch=gfx942 "$PROJECT/ramp.cpp" -o libramp.so
        gcc "$PROGRAMS/meddles.c" -o meddles"#;
    scratch.shell(build).succeeds();
    for deed in ["close", "replace"] {
        let line = format!("run --json r --log-file log ./meddles {deed}");
        scratch.hipsan(&line).exits(1);
        assert_eq!(scratch.read("own"), "");
        assert!(
            scratch
                .read("log")
                .contains("1 finding; 2 launches checked")
        );
        scratch
            .hipsan("report r")
            .exits(1)
            .prints("1 finding; 2 launches checked");
    }
    // That name now leads to the program's file.
    scratch
        .shell("hipsan run --json /dev/fd/9 ./meddles replace 9>r")
        .refuses("cannot write /dev/fd/9: the program has closed it");
    assert_eq!(scratch.read("own"), "");

    let late_reader = "until [ -e full ]; do sleep 0.1; done; sleep 1; tr -d '\\0'";
    scratch
        .shell(&format!("hipsan run ./meddles fill 2>&1 | ({late_reader})"))
        .prints("ERROR: hipsan: heap-buffer-overflow")
        .prints("1 finding; 2 launches checked");
}

#[test]
fn a_limit_on_file_sizes_is_a_failure_with_a_cause() {
    let scratch = Scratch::with_bugs();
    // HIP writes files of its own when it starts. The report is at the limit, or 10 bytes short.
    for size in [20 << 20, (20 << 20) - 10] {
        let limited = |options| {
            scratch.shell(&format!(
                "truncate -s {size} big; ulimit -f 40960; hipsan run {options}"
            ))
        };
        for option in ["--json", "--log-file"] {
            limited(format!("{option} /dev/fd/9 ./bugs after 9>>big"))
                .refuses("cannot write /dev/fd/9: File too large")
                .says("ERROR: hipsan: heap-buffer-overflow");
        }
        limited("./bugs after 2>>big".into())
            .exits(1)
            .prints("did after");
    }
    scratch
        .shell("ulimit -f 8; TMPDIR=$PWD hipsan run ./bugs after")
        .says("raise `ulimit -f`");
}
