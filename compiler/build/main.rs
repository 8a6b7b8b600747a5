//! Builds what the plugin embeds or links: device-lib's bitcode, and the C++ shim.

mod device_lib;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hipsan_abi::side_table;

const SHIMS: [&str; 25] = [
    "back_end",
    "forks",
    "from_spirv",
    "handles",
    "headroom",
    "inputs",
    "invariants",
    "linking",
    "literals",
    "loops",
    "members",
    "ranges",
    "packing",
    "parameters",
    "plugin",
    "prologue",
    "saved_scalars",
    "scalar_spills",
    "side_table",
    "ptx",
    "sinking",
    "skips",
    "spared",
    "uniformity",
    "utilities",
];
/// The macros that the shim takes the side table's names from.
const NAMES: [(&str, &str); 8] = [
    ("SECTION", side_table::SECTION),
    ("WAVE_FENCE", side_table::WAVE_FENCE),
    ("WORKGROUP_FENCE", side_table::WORKGROUP_FENCE),
    ("DEVICE_FENCE", side_table::DEVICE_FENCE),
    ("ATOMIC", side_table::ATOMIC),
    ("COMPLETE", side_table::COMPLETE),
    ("TAGGED", side_table::TAGGED),
    ("REQUEST", side_table::REQUEST),
];

fn main() -> Result<()> {
    // Clippy links nothing, and would compile the shim a second time.
    if !cfg!(clippy) {
        build_shim()?;
    }
    device_lib::build()
}

fn build_shim() -> Result<()> {
    println!("cargo::rerun-if-changed=shim");
    let llvm_config = std::env::var("DEP_LLVM_22_CONFIG_PATH")
        .map(PathBuf::from)
        .context("LLVM 22 was not found")?;
    let flags = output(Command::new(&llvm_config).arg("--cxxflags"))?;
    let mut build = cc::Build::new();
    for flag in flags.split_whitespace() {
        build.flag(flag);
    }
    // More would take long over LLVM's headers.
    build
        .cpp(true)
        .warnings(false)
        .opt_level(1)
        .define("NDEBUG", None);
    // Cargo runs this script again for any change to device-lib, and the shim takes a while.
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    for name in SHIMS {
        let source = Path::new("shim").join(name).with_extension("cpp");
        let object = out.join(name).with_extension("o");
        let mut compiler = build.try_get_compiler()?.to_command();
        let mut inputs = with_headers(source.clone())?;
        inputs.push(llvm_config.clone());
        let mut newest = inputs.iter().filter_map(|it| modified(it)).max();
        if name == "back_end" {
            compiler.args(NAMES.map(|(name, text)| format!("-DHIPSAN_{name}={text:?}")));
            newest = newest.max(modified(Path::new("../abi/src/side_table.rs")));
        }
        if modified(&object) < newest {
            output(compiler.arg("-c").arg(&source).arg("-o").arg(&object))?;
        }
        build.object(object);
    }
    Ok(build.try_compile("hipsan_shim")?)
}

/// A file of the shim, and those of its headers that it includes.
fn with_headers(file: PathBuf) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for line in std::fs::read_to_string(&file)?.lines() {
        let included = line
            .strip_prefix("#include ")
            .map(|it| it.trim_matches('"'));
        let header = included.map(|name| Path::new("shim").join(name));
        if let Some(header) = header.filter(|it| it.is_file()) {
            files.extend(with_headers(header)?);
        }
    }
    files.push(file);
    Ok(files)
}

/// Runs `command` and returns what it printed.
fn output(command: &mut Command) -> Result<String> {
    let ran = command
        .output()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(
        ran.status.success(),
        "{:?} failed:\n{}",
        command.get_program(),
        String::from_utf8_lossy(&ran.stderr)
    );
    Ok(String::from_utf8(ran.stdout)?)
}
