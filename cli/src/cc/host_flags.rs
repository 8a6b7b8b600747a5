//! The flags that distributions and CI jobs set for the processor that they know of. clang would
//! give them to the device's compilation too, and then fail, or count in memory that nobody reads.

#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    // Coverage and profiles.
    "--coverage", "-coverage", "-fprofile-", "-fno-profile-", "-fcs-profile-", "-ftest-coverage",
    "-fno-test-coverage", "-fcoverage-", "-fno-coverage-", "-fsanitize-coverage", "-fmemory-profile",
    "-fno-memory-profile", "-finstrument-function", "-fxray-", "-fno-xray-", "-mfentry",
    "-fpatchable-function-entry",
    // Hardening.
    "-fcf-protection", "-fstack-clash-protection", "-fno-stack-clash-protection",
    "-fzero-call-used-regs", "-mfunction-return", "-fsplit-stack", "-fno-split-stack",
    // Code for x86-64.
    "-mfpmath", "-mtls-dialect", "-mtune", "-mlong-double-", "-fplt", "-fno-plt",
    "-fsplit-machine-functions", "-fno-split-machine-functions", "-fbasic-block-",
    "-fno-basic-block-",
];

pub(super) fn is_for_the_host(flag: &str) -> bool {
    PREFIXES.iter().any(|prefix| flag.starts_with(prefix))
}

/// Whether the flag chooses sanitizers, or says what they do.
pub(super) fn is_sanitizer_flag(flag: &str) -> bool {
    let rest = flag
        .strip_prefix("-fsanitize")
        .or(flag.strip_prefix("-fno-sanitize"));
    rest.is_some_and(|it| {
        ["=", "-trap", "-recover", "-undefined-", "-ignorelist="]
            .iter()
            .any(|start| it.starts_with(start))
    })
}
