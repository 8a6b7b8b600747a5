//! Code that hipsan did not build: how its verdicts compare with instrumented code's, and what a
//! report says where there are no lines.

use hipsan_host::Kind::HeapBufferOverflow;

use crate::loading::LOADER;
use crate::{build, found, function, hipsan, run};

#[test]
fn instrumented_code_and_the_emulator_agree_on_what_a_descriptor_reaches() {
    let folder = tempfile::tempdir().unwrap();
    for arch in ["gfx942", "gfx1100"] {
        let verdicts = |flag: &str| {
            let (program, arch) = (
                folder.path().join("program"),
                format!("--offload-arch={arch}"),
            );
            let mut cc = hipsan();
            // Without the table, the emulator judges nothing in instrumented code.
            cc.env("HIPSAN_NO_SIDE_TABLE", "1");
            cc.args(["cc", &arch, "-O2", "-g", flag, "descriptors.hip", "-o"]);
            assert!(cc.arg(&program).status().unwrap().success());
            let run = run(&[], &program, &[]);
            assert_eq!(found(&run), [(HeapBufferOverflow, 256); 3]);
            let places = run.findings.iter().map(|it| (it.thread, it.stack[0].line));
            (
                Vec::from_iter(places),
                run.summary().unwrap().counts.clone(),
                run.stdout,
            )
        };
        assert_eq!(verdicts("-fno-hipsan"), verdicts("-Wall"), "{arch}");
    }
}

#[test]
fn without_lines_a_finding_has_its_instruction_and_is_one_for_each_call() {
    let strip = ["-Xoffload-linker", "--strip-debug"];
    let program = build(
        "stripped",
        &[
            &strip[..],
            &["-fno-hipsan", "-Xarch_host", "-g", "unrolled.hip"],
        ]
        .concat(),
    );
    let run = run(&[], &program, &[]);
    assert_eq!(
        found(&run),
        [(HeapBufferOverflow, 4), (HeapBufferOverflow, 8)]
    );
    for (finding, line) in run.findings.iter().zip([13, 14]) {
        assert_eq!(finding.kernel.as_deref(), Some("spread(int*, int)"));
        assert!(
            finding
                .instruction
                .as_ref()
                .unwrap()
                .starts_with("global_store_dword ")
        );
        assert!(finding.stack[0].line.is_none() && finding.stack[0].offset.is_some());
        assert_eq!(
            (function(&finding.launched), finding.launched[0].line),
            ("main", Some(line))
        );
    }
    assert!(
        run.stderr
            .contains("The instruction is `global_store_dword ")
    );
    assert_eq!(run.summary().unwrap().counts, [7, 7]);
}

#[test]
fn code_that_hip_cannot_load_is_refused_and_crashes_nothing() {
    let strip = ["-fno-hipsan", "-Xoffload-linker", "--strip-all"];
    let program = build("symbolless", &[&strip[..], &["unrolled.hip"]].concat());
    let refused = run(&[], &program, &[]);
    assert_eq!(refused.status, Some(2));
    assert!(
        refused.stderr.contains("stripped of its symbol table")
            && !refused.stderr.contains("signal")
    );

    let genco = [
        "-fno-hipsan",
        "--offload-device-only",
        "--no-gpu-bundle-output",
        "module.hip",
    ];
    let whole = std::fs::read(build("bare.co", &genco)).unwrap();
    let mut misplaced = whole.clone();
    // The upper half of the offset of the sections' table.
    misplaced[44] = 1;
    let folder = tempfile::tempdir().unwrap();
    for damaged in [&whole[..whole.len() / 2], &misplaced] {
        let path = folder.path().join("damaged.co");
        std::fs::write(&path, damaged).unwrap();
        let refused = run(&[], &LOADER, &["module", path.to_str().unwrap()]);
        assert_eq!(refused.status, Some(2));
        assert!(
            refused.stderr.contains("code object is damaged") && !refused.stderr.contains("signal")
        );
    }
}
