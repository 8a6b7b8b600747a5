//! Builds a program of hiprtc's with `hipsan cc`, in surroundings like those that hiprtc gives it.

use std::fmt::Write;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Component, Path};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::os::loader::{hipsan_command, own_path};
use crate::registry::amd::programs::Source;

/// What hiprtc declares without being asked, each with a word that shows that it is used.
const BUILT_IN_HEADERS: [(&str, &str); 6] = [
    ("hip_runtime.h", ""),
    ("hip_fp16.h", "half"),
    ("hip_bfloat16.h", "bfloat16"),
    ("hip_complex.h", "Complex"),
    ("hip_cooperative_groups.h", "cooperative_groups"),
    ("hip_math_constants.h", "HIP_"),
];

/// A code object that defines `symbols`. `arch` is empty if no device is known.
pub(super) fn build(source: &Source, arch: &str, symbols: &[String]) -> Result<Vec<u8>> {
    let options = source.options.iter().flatten();
    let options = options.filter(|option| !matches!(option.as_str(), "" | "-hip-pch"));
    let mut options: Vec<_> = options
        .map(|option| option.replacen("--gpu-architecture=", "--offload-arch=", 1))
        .collect();
    let has = |options: &[String], prefix| options.iter().any(|it| it.starts_with(prefix));
    ensure!(!has(&options, "-fgpu-rdc"), "it is linked at run time");
    if !has(&options, "--offload-arch=") && !arch.is_empty() {
        options.push(format!("--offload-arch={arch}"));
    }

    let folder = tempfile::Builder::new().prefix("hipsan-rtc-").tempdir()?;
    let [include, main, output] =
        ["include", "main.hip", "main.co"].map(|it| folder.path().join(it));
    write_headers(source, &include)?;
    let hipsan = hipsan_command();
    let compile = |text: String| {
        fs::write(&main, text)?;
        let mut cc = Command::new(&hipsan);
        cc.args(["cc", "--genco", "--no-gpu-bundle-output", "-O3", "-I"])
            .arg(&include);
        cc.args(reproducible(folder.path(), &hipsan)).args(&options);
        cc.arg("-w").arg(&main).arg("-o").arg(&output);
        let built = cc.env_remove("LD_PRELOAD").stdin(Stdio::null()).output();
        let built = built
            .with_context(|| format!("cannot run {}; set HIPSAN_COMMAND", hipsan.display()))?;
        let log = String::from_utf8_lossy(&built.stderr);
        let first_error = log.lines().find(|line| line.contains("error"));
        ensure!(
            built.status.success(),
            "{}",
            first_error.unwrap_or("`hipsan cc` failed")
        );
        Ok(())
    };
    // Each header costs time. But a file that the program includes may use one that it does not.
    let texts = || {
        source
            .headers
            .iter()
            .map(|(_, text)| text)
            .chain([&source.text])
    };
    compile(main_file(source, |word| {
        texts().any(|text| text.contains(word))
    }))
    .or_else(|_: anyhow::Error| compile(main_file(source, |_| true)))?;

    let code = fs::read(output)?;
    // Two versions of clang may mangle a name differently.
    for symbol in symbols.iter().filter(|symbol| !symbol.is_empty()) {
        let defines = code.windows(symbol.len()).any(|it| it == symbol.as_bytes());
        ensure!(defines, "`hipsan cc` gives {symbol} another name");
    }
    Ok(code)
}

/// Flags with which the same source gives the same code for as long as hipsan stays the same, and
/// no longer. CuPy, for one, keys its cache by the code of an empty kernel.
fn reproducible(folder: &Path, hipsan: &Path) -> [String; 2] {
    let stamps = [Some(hipsan), own_path()].map(|file| fs::metadata(file?).ok()?.modified().ok());
    let edition = BuildHasherDefault::<DefaultHasher>::new().hash_one(stamps);
    [
        format!("-ffile-prefix-map={}=/hiprtc", folder.display()),
        format!("-cuid={edition:x}"),
    ]
}

fn write_headers(source: &Source, folder: &Path) -> Result<()> {
    for (name, text) in &source.headers {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            Path::new(name).components().all(stays_inside),
            "the name of its header {name:?} leads out of the include folder"
        );
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, named(name, text))?;
    }
    Ok(())
}

fn main_file(source: &Source, is_used: impl Fn(&str) -> bool) -> String {
    let mut file = String::new();
    for (header, word) in BUILT_IN_HEADERS {
        if is_used(word) {
            let _ = writeln!(file, "#include <hip/{header}>");
        }
    }
    file += "#define __HIPCC_RTC__ 1\n";
    let name = if source.name.is_empty() {
        "hiprtc"
    } else {
        &source.name
    };
    file += &named(name, &source.text);
    for (number, expression) in source.expressions.iter().enumerate() {
        let entity = expression.trim().trim_start_matches('&');
        let _ = writeln!(
            file,
            "__attribute__((used)) __device__ const void* hipsanRtcName{number} = (void*)&{entity};"
        );
    }
    file
}

/// The text, with the name that reports are to give it.
fn named(name: &str, text: &str) -> String {
    let name = name.replace(|it: char| it.is_control() || matches!(it, '"' | '\\'), "_");
    format!("#line 1 \"{name}\"\n{text}\n")
}
