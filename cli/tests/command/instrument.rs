//! `hipsan instrument`: the forms of its output, and its failures. The passes have their own tests.

use std::fs;

use crate::support::Scratch;

const TRAP: &str = r#"
target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @stop() {
  call void @llvm.trap()
  ret void
}
"#;

#[test]
fn the_output_name_chooses_text_or_bitcode() {
    let scratch = Scratch::new();
    scratch.write("in.ll", TRAP);
    let ran = scratch.hipsan("instrument in.ll --passes trap -o -");
    ran.succeeds().prints("call void @__offload_san_trap_info");

    scratch
        .hipsan("instrument in.ll --passes trap -o out.bc")
        .succeeds();
    assert!(
        fs::read(scratch.path("out.bc"))
            .unwrap()
            .starts_with(b"BC\xc0\xde")
    );
    scratch.hipsan("instrument out.bc -o out.ll").succeeds();
    assert!(
        scratch
            .read("out.ll")
            .contains("call void @__offload_san_trap_info")
    );
}

#[test]
fn a_failure_writes_no_file() {
    let scratch = Scratch::new();
    scratch.write("malformed.ll", &TRAP.replace("ret void", "return"));
    let host = TRAP.replace("amdgcn-amd-amdhsa", "x86_64-pc-linux-gnu");
    scratch.write("host.ll", &host.replace("amdgpu_kernel", ""));
    for (args, message) in [
        ("malformed.ll", "malformed.ll:5:3: error:"),
        ("host.ll --passes trap", "x86_64-pc-linux-gnu"),
        ("absent.ll", "cannot read absent.ll"),
        (
            "host.ll --passes traps",
            "trap, globals, lds, stack, bounds",
        ),
    ] {
        scratch
            .hipsan(&format!("instrument {args} -o out.ll"))
            .refuses(message);
        assert!(!scratch.path("out.ll").exists(), "{args}");
    }
}
