//! Makes the IR that goes to LLVM's NVPTX back end fit for its x86 one, which takes all address spaces for one.

use std::fmt::Write;

use anyhow::Result;
use regex_lite::{Captures, Regex};

/// Each pattern, and what replaces it. `threads.cpp` has the functions.
const REWRITES: [(&str, &str); 14] = [
    (r"(?m)^target .*", ""),
    (r#""target-(cpu|features)"="[^"]*""#, ""),
    (r"@llvm\.trap\b", "@cpu_trap"),
    (r"@llvm\.ubsantrap\b", "@cpu_ubsantrap"),
    (r"\bimmarg\b", ""),
    (r"@__assertfail\b", "@cpu_assertfail"),
    (r#"asm sideeffect "", "=l,0""#, r#"asm "", "=r,0""#),
    (
        r#"asm "mov.u32 \$0, %dynamic_smem_size;", "[^"]*""#,
        "@cpu_dynamic_shared_bytes",
    ),
    (
        r#"asm "bfind.shiftamt.u32 [^"]*", "[^"]*""#,
        "@cpu_leading_zeros",
    ),
    (r#"asm "dp4a.s32.s32 [^"]*", "[^"]*""#, "@cpu_dot_of_bytes"),
    (
        r"(?m)^(@\S+) = external [^\n]*addrspace\(3\) global [^\n]*",
        "$1 = internal alias i8, ptr addrspace(3) @dynamic_shared",
    ),
    (
        r"(?m)^(@\S+ = [\w ]*addrspace\(3\) global [^\n]*?)(, (comdat|align) )",
        r#"$1, section "cpu_shared"$2"#,
    ),
    (
        r"(?m)^(@\S+ = [\w ]*addrspace\(4\) [\w ]*?)(?:constant|global) ([^\n]*?)(, (comdat|align) )",
        r#"${1}global $2, section "cpu_constant"$3"#,
    ),
    (r"\bptx_kernel ", ""),
];

const ADDITIONS: &str = r#"
@dynamic_shared = internal addrspace(3) global [49152 x i8] undef, section "cpu_shared", align 1024
declare i32 @cpu_dynamic_shared_bytes()
declare i32 @cpu_leading_zeros(i32)
declare i32 @cpu_dot_of_bytes(i32, i32, i32)
"#;

pub(super) fn to_x86(code: &str) -> Result<String> {
    let function = |found: &Captures| format!("@cpu_{}", found[1].replace('.', "_"));
    let intrinsic = Regex::new(r"@llvm\.nvvm\.([\w.]+)")?;
    let mut rewritten = intrinsic.replace_all(code, function).into_owned();
    for (pattern, instead) in REWRITES {
        rewritten = (Regex::new(pattern)?.replace_all(&rewritten, instead)).into_owned();
    }
    Ok(rewritten + ADDITIONS + &entries(code)?)
}

/// For each kernel, a function that takes CUDA's array of pointers to its arguments.
fn entries(code: &str) -> Result<String> {
    let kernel = Regex::new(r"(?m)^define .*ptx_kernel void @(\w+)\((.*%[\w.]+)?\)")?;
    let parameter = Regex::new(r"((\S+).*?) %[\w.]+(?:, |$)")?;
    let mut text = String::new();
    for found in kernel.captures_iter(code) {
        let (name, parameters) = (&found[1], found.get(2).map_or("", |it| it.as_str()));
        writeln!(text, "define void @launch.{name}(ptr %all) {{")?;
        let mut arguments = Vec::new();
        for (n, declared) in parameter.captures_iter(parameters).enumerate() {
            let (with_attributes, ty) = (&declared[1], &declared[2]);
            writeln!(text, "%slot{n} = getelementptr ptr, ptr %all, i32 {n}")?;
            writeln!(text, "%place{n} = load ptr, ptr %slot{n}")?;
            if with_attributes.contains("byval(") {
                arguments.push(format!("{with_attributes} %place{n}"));
            } else {
                writeln!(text, "%value{n} = load {ty}, ptr %place{n}")?;
                arguments.push(format!("{with_attributes} %value{n}"));
            }
        }
        let arguments = arguments.join(", ");
        writeln!(text, "call void @{name}({arguments})\nret void\n}}")?;
    }
    Ok(text)
}
