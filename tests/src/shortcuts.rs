//! Flags that make a test program build about five times as fast.
//!
//! Most of a small program's build goes into reading HIP's headers, for the device and again for
//! the host, and the rest into GNU ld reading HIP's libraries. So the headers are precompiled, and
//! lld links.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{hipsan, hipsan_path, succeed};

const HEADERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/precompiled.h");

/// Any flag but hipsan's own may change what HIP's headers mean.
pub fn suits_shortcuts(flags: &[String]) -> bool {
    flags.iter().all(|flag| flag.starts_with("-fhipsan"))
}

/// More flags for a checked build with this architecture and `-O` flag. They do not suit one
/// whose own flags or macros change what HIP's headers mean.
pub fn shortcuts(arch: &str, level: &str) -> Result<Vec<String>> {
    /// The files that this run has made.
    static READY: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut ready = READY.lock().unwrap_or_else(PoisonError::into_inner);
    // Each run makes them afresh, so they never outlive the SDK or the flags of `hipsan cc`.
    let test = env::current_exe()?;
    let folder = hipsan_path()?.with_file_name("precompiled");
    let folder = folder.join(test.file_name().context("the test has no name")?);
    fs::create_dir_all(&folder)?;

    let mut flags = vec!["-fuse-ld=lld".to_owned()];
    // The host's side is the same for all of AMD's GPUs. CUDA's has a macro that lists them.
    let for_host = if arch.starts_with("gfx") { "amd" } else { arch };
    for (side, name) in [("device", arch), ("host", for_host)] {
        let name = format!("{side}-{name}{level}.pch");
        let file = folder.join(&name);
        if !ready.contains(&name) {
            precompile(arch, level, side, &file)?;
            ready.insert(name);
        }
        flags.push(format!("-Xarch_{side}"));
        flags.push(format!("-Wp,-include-pch,{}", file.display()));
    }
    Ok(flags)
}

/// clang's driver has no such mode for HIP, so its front end is told directly.
fn precompile(arch: &str, level: &str, side: &str, output: &Path) -> Result<()> {
    let mut cc = hipsan()?;
    cc.args(["cc", level, "-fsyntax-only", "-fpch-instantiate-templates"])
        .arg(format!("--offload-arch={arch}"))
        .arg(format!("--offload-{side}-only"))
        .args(["-xhip", HEADERS])
        .args(["-Xclang", "-emit-pch", "-Xclang", "-o", "-Xclang"])
        .arg(output);
    succeed(&mut cc).map(drop)
}
