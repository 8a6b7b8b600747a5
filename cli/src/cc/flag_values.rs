//! Which of clang's flags take the next argument as their value.

/// Flags whose value is the next argument, which must not be taken for an input or a flag.
#[rustfmt::skip]
const TAKES_VALUE: &[&str] = &[
    "-o", "--output", "-I", "-D", "-U", "-L", "-l", "-B", "-T", "-u", "-z", "-e", "-rpath",
    "-MF", "-MT", "-MQ", "-MJ", "-include", "-include-pch", "-imacros", "-isystem", "-iquote",
    "-idirafter", "-isysroot", "-iprefix", "-iwithprefix", "-iwithprefixbefore", "-isystem-after",
    "-cxx-isystem", "-ivfsoverlay", "--sysroot", "--config", "--param", "-target", "-mllvm",
    "-dumpdir", "-resource-dir", "-working-directory", "--serialize-diagnostics",
];

pub(super) fn takes_value(flag: &str) -> bool {
    // -Xclang, -Xlinker, -Xarch_device, -Xoffload-linker and so on.
    let forwards =
        flag.starts_with("-X") && !flag.contains('=') || flag.starts_with("-Xopenmp-target=");
    forwards || flag == "-x" || TAKES_VALUE.contains(&flag)
}
