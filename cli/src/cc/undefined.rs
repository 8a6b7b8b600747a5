//! Gives the device the checks of `-fsanitize=undefined` and its kin, which clang's driver keeps from it.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::host_flags::is_sanitizer_flag;
use super::invocation::Invocation;
use super::request::{Arg, Request};

/// Those that device-lib reports. Null and misaligned pointers are hipsan's own to find, and the others
/// need tables that only a host has.
#[rustfmt::skip]
const ON_DEVICE: &[&str] = &[
    "signed-integer-overflow", "unsigned-integer-overflow", "integer-divide-by-zero", "float-divide-by-zero",
    "shift-base", "shift-exponent", "unsigned-shift-base", "float-cast-overflow", "array-bounds", "bool", "enum",
    "unreachable", "return", "vla-bound", "builtin", "pointer-overflow", "implicit-unsigned-integer-truncation",
    "implicit-signed-integer-truncation", "implicit-integer-sign-change", "implicit-bitfield-conversion",
];

pub(super) fn add(clang: &mut Invocation, request: &Request, driver: &Path) -> Result<()> {
    let flags = Vec::from_iter(request.args.iter().filter_map(|arg| match arg {
        Arg::Flag(flag) => flag.to_str().filter(|it| is_sanitizer_flag(it)),
        _ => None,
    }));
    if flags.is_empty() {
        return Ok(());
    }
    // The driver knows the groups, and how later flags undo earlier ones. If it refuses them, so will the build.
    let mut asked = Command::new(driver);
    asked
        .args(["-###", "-fsyntax-only", "-xc++", "-"])
        .args(flags);
    let listing = asked.stdin(Stdio::null()).output()?.stderr;
    let words = shlex::split(
        String::from_utf8_lossy(&listing)
            .lines()
            .last()
            .unwrap_or_default(),
    );
    for word in words.unwrap_or_default() {
        let Some((flag, list)) = word.split_once('=') else {
            continue;
        };
        // `-Wp` is the one way past the driver that it sends to the device alone. It splits at commas.
        let checks = list.split(',').filter(|it| ON_DEVICE.contains(it));
        match flag {
            "-fsanitize" | "-fsanitize-trap" => {
                checks.for_each(|it| clang.for_device(format!("-Wp,{flag}={it}")))
            }
            "-fsanitize-ignorelist" => clang.for_device(format!("-Wp,{word}")),
            _ => {}
        }
    }
    // The run goes on after each, unless `--halt-on-error` is given.
    let recoverable = ON_DEVICE
        .iter()
        .filter(|it| !["unreachable", "return"].contains(it));
    recoverable.for_each(|it| clang.for_device(format!("-Wp,-fsanitize-recover={it}")));
    Ok(())
}
