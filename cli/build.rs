//! Embeds the Python package in the executable, and hipsan's shared libraries too, unless this is a
//! build in a checkout.
//!
//! `cargo install` copies nothing but the executable, and stable Cargo cannot depend on another
//! package's `cdylib`, so the libraries are built here by a second Cargo.

use std::env;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

const SWITCH: &str = "HIPSAN_EMBED_LIBRARIES";

/// Each package, with the file that it builds.
const LIBRARIES: [(&str, &str); 3] = [
    ("hipsan-compiler", "libhipsan_plugin.so"),
    ("hipsan-runtime", "libhipsan_runtime.so"),
    ("hipsan-hsa", "libhipsan_hsa.so"),
];

const CUDA_RUNTIME: &str = "libhipsan_runtime_cuda.so";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={SWITCH}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("python.rs"), python_files()?)?;
    let libraries = match env::var(SWITCH).as_deref() {
        Ok("0") => Vec::new(),
        _ => build_libraries(&target_folder(&out))?,
    };

    let mut hasher = DefaultHasher::new();
    let mut entries = String::new();
    for (name, path) in libraries {
        hasher.write(&fs::read(&path)?);
        write!(entries, "({name:?}, include_bytes!({path:?})),")?;
    }
    let hash = hasher.finish();
    let source = format!(
        "static EMBEDDED: &[(&str, &[u8])] = &[{entries}];\n\
         const EMBEDDED_HASH: &str = \"{hash:016x}\";\n"
    );
    Ok(fs::write(out.join("embedded.rs"), source)?)
}

/// A slice of each file's name on `PYTHONPATH`, and its text.
fn python_files() -> Result<String, Box<dyn Error>> {
    let mut entries = Vec::new();
    for (folder, prefix) in [("../python/startup", ""), ("../python/hipsan", "hipsan/")] {
        println!("cargo::rerun-if-changed={folder}");
        for file in fs::read_dir(fs::canonicalize(folder)?)? {
            let path = file?.path();
            if let Some(name) = path.file_name().and_then(|name| name.to_str())
                && name.ends_with(".py")
            {
                entries.push(format!("(\"{prefix}{name}\", include_str!({path:?})),"));
            }
        }
    }
    entries.sort();
    Ok(format!("&[{}]", entries.concat()))
}

/// `out` differs for each commit that is installed. A lasting target folder saves most of the work.
fn target_folder(out: &Path) -> PathBuf {
    let lasting = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
    let lasting = lasting.filter(|folder| folder.is_absolute());
    lasting.as_deref().unwrap_or(out).join("libraries")
}

fn build_libraries(target: &Path) -> Result<Vec<(&'static str, PathBuf)>, Box<dyn Error>> {
    for folder in [
        "abi",
        "compiler",
        "device-lib",
        "emulator",
        "host",
        "metadata",
        "runtime",
    ] {
        println!("cargo::rerun-if-changed=../{folder}");
    }
    cargo(
        "build",
        target,
        LIBRARIES.iter().flat_map(|&(package, _)| ["-p", package]),
    )?;
    let mut built = Vec::from(LIBRARIES.map(|(_, file)| (file, target.join("release").join(file))));

    if env::var_os("CARGO_FEATURE_CUDA").is_some() {
        // Cargo gives this build of the runtime the same file name as the other.
        let target = target.join("cuda");
        let soname = format!("-Clink-arg=-Wl,-soname,{CUDA_RUNTIME}");
        cargo(
            "rustc",
            &target,
            [
                "-p",
                "hipsan-runtime",
                "--lib",
                "--features=cuda",
                "--",
                &soname,
            ],
        )?;
        built.push((CUDA_RUNTIME, target.join("release/libhipsan_runtime.so")));
    }
    Ok(built)
}

fn cargo<'a>(
    subcommand: &str,
    target: &Path,
    args: impl IntoIterator<Item = &'a str>,
) -> Result<(), Box<dyn Error>> {
    let status = Command::new(env::var("CARGO")?)
        .args([subcommand, "--release", "--locked", "--target-dir"])
        .arg(target)
        .args(args)
        .env("CARGO_INCREMENTAL", "0")
        .status()?;
    if !status.success() {
        return Err(
            "hipsan's libraries did not build; see the requirements in docs/getting-started.md"
                .into(),
        );
    }
    Ok(())
}
