//! Compiles device-lib to bitcode for each kind of GPU.
//!
//! No `core` is shipped for these targets, so it is compiled from source, to metadata only: all
//! that device-lib uses of it is generic or inline. That takes a sixth of the time of `-Zbuild-std`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::output;

/// Each triple with the oldest processor that serves. The plugin puts the real one in its place.
const TARGETS: [(&str, &str); 2] = [
    ("amdgcn-amd-amdhsa", "gfx900"),
    ("nvptx64-nvidia-cuda", "sm_70"),
];

/// Every `no_std` crate depends on a crate of this name. Device code calls nothing in it.
const EMPTY_BUILTINS: &str = "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]";

pub(crate) fn build() -> Result<()> {
    println!("cargo::rerun-if-changed=../abi/src");
    println!("cargo::rerun-if-changed=../device-lib/src");
    let version = output(rustc().arg("-vV"))?;
    let field = |name| {
        version
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap_or("")
    };
    let (release, llvm) = (field("release: "), field("LLVM version: "));
    ensure!(
        llvm.starts_with("22."),
        "rustc {release} emits bitcode for LLVM {llvm}, and hipsan needs LLVM 22: use Rust 1.95"
    );
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for (triple, processor) in TARGETS {
        let sysroot = out.join(format!("sysroot-{release}"));
        let libraries = sysroot.join("lib/rustlib").join(triple).join("lib");
        let compile = |name: &str, source: &Path| {
            let mut command = rustc();
            command
                .arg(source)
                .args(["--crate-name", name, "--crate-type=rlib", "--edition=2024"]);
            command.args(["--target", triple, &format!("-Ctarget-cpu={processor}")]);
            command.args(["-Copt-level=2", "-Cpanic=abort", "-Zalways-encode-mir"]);
            command
                .arg("--sysroot")
                .arg(&sysroot)
                .env("RUSTC_BOOTSTRAP", "1");
            command
        };
        let add_to_sysroot = |name, source: &Path| {
            let flags = ["--emit=metadata", "--cap-lints=allow", "--out-dir"];
            output(compile(name, source).args(flags).arg(&libraries))
        };
        if !libraries.join("libcompiler_builtins.rmeta").exists() {
            add_to_sysroot("core", &library_sources(release)?.join("core/src/lib.rs"))?;
            let builtins = out.join("compiler_builtins.rs");
            fs::write(&builtins, EMPTY_BUILTINS)?;
            add_to_sysroot("compiler_builtins", &builtins)?;
        }
        add_to_sysroot("hipsan_abi", Path::new("../abi/src/lib.rs"))?;
        let abi = libraries.join("libhipsan_abi.rmeta");
        output(
            compile("hipsan_device_lib", Path::new("../device-lib/src/lib.rs"))
                .args([
                    "--emit=llvm-bc",
                    "-Ccodegen-units=1",
                    "-Zcross-crate-inline-threshold=always",
                ])
                .args([
                    "-Zmerge-functions=disabled",
                    // An unrolled loop nests its exits, and each level keeps a mask in registers.
                    "-Cllvm-args=-unroll-threshold=0 -unroll-partial-threshold=0",
                ])
                .args(["-Ainternal_features", "-Dwarnings", "--extern"])
                .arg(format!("hipsan_abi={}", abi.display()))
                .arg("-o")
                .arg(out.join(format!("{triple}.bc"))),
        )?;
    }
    Ok(())
}

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// The standard library's sources: rustup's component, or else what `./x` has put in hipsan's cache.
fn library_sources(release: &str) -> Result<PathBuf> {
    let sysroot = PathBuf::from(output(rustc().args(["--print", "sysroot"]))?.trim());
    let cached = cache_folder().join(format!("rust-src-{release}"));
    let places = [&sysroot, &cached].map(|prefix| prefix.join("lib/rustlib/src/rust/library"));
    let found = places.into_iter().find(|place| place.exists());
    found.with_context(|| {
        format!(
            "hipsan needs the source of Rust's `core`. Get it with one of these, and build again:\n  \
             ./x build    (in a checkout)\n  \
             rustup component add rust-src --toolchain {release}\n  \
             micromamba create --yes --no-deps --channel conda-forge --prefix {cached:?} rust-src={release}"
        )
    })
}

/// As the command finds it.
fn cache_folder() -> PathBuf {
    let folder = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    folder("HIPSAN_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("hipsan")))
        .unwrap_or_else(|| folder("HOME").unwrap_or_default().join(".cache/hipsan"))
}
