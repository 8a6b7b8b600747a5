//! Builds what is selected and out of date, and gathers it in a folder.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hipsan_tests::{Benchmark, Program, Vendor, succeed};

use crate::{Selection, in_parallel, programs, vendor};

const TESTS_DIR: &str = env!("CARGO_MANIFEST_DIR");
const SHARED_HEADERS: [&str; 3] = ["support.h", "buffers.h", "on_device.h"];
const MAX_PACK_BYTES: u64 = 60 << 20;
/// Tells a pack from a folder of the user's, which must not be emptied.
const MARKER: &str = "bin/gpu-check";
const SCRIPT: &str = r#"#!/bin/sh
# Runs hipsan's test programs and benchmarks on this machine's GPU. See ./run --help.
exec "$(dirname "$0")/bin/gpu-check" run "$@"
"#;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The GPU's architecture, such as sm_90 or gfx942
    #[arg(long)]
    arch: String,
    /// The folder to fill [default: target/gpu-check/ARCH]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// The optimisation level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    level: String,
    /// How many programs to build at once [default: one for each core]
    #[arg(short, long)]
    jobs: Option<usize>,
    #[command(flatten)]
    selection: Selection,
}

struct Target {
    /// Within the pack.
    path: PathBuf,
    source: PathBuf,
    flags: Vec<String>,
    is_checked: bool,
}

struct Builder {
    /// Holds `hipsan` and its libraries.
    tools: PathBuf,
    cache: PathBuf,
    flags: [String; 2],
    /// Digests of the command and of the plugin.
    command: u64,
    plugin: u64,
}

/// False if some program did not build. The pack then holds the others.
pub(crate) fn pack(args: &Args) -> Result<bool> {
    let this = env::current_exe()?;
    let tools = this.parent().context("the executable is in no folder")?;
    let home = tools.with_file_name("gpu-check");
    let out = args.out.clone().unwrap_or_else(|| home.join(&args.arch));
    let builder = Builder {
        tools: tools.to_owned(),
        cache: home.join(format!("cache/{}-O{}", args.arch, args.level)),
        flags: [
            format!("--offload-arch={}", args.arch),
            format!("-O{}", args.level),
        ],
        command: digest(&[tools.join("hipsan")])?,
        plugin: digest(&[tools.join("libhipsan_plugin.so")])?,
    };
    let (targets, sources) = select(args)?;
    ensure!(!targets.is_empty(), "no program has such a name");
    empty(&out)?;

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let built = in_parallel(&targets, args.jobs.unwrap_or(cores), |target| {
        let built = builder.build(target);
        let packed = built.and_then(|built| copy(&built, &out.join(&target.path)));
        packed.inspect_err(|error| eprintln!("{}: {error:#}", target.path.display()))
    });
    for source in sources {
        copy(
            &source,
            &out.join("tests").join(source.strip_prefix(TESTS_DIR)?),
        )?;
    }
    for verdict in ["fail", "pass"] {
        fs::create_dir_all(out.join("tests").join(verdict))?;
    }
    for (library, name) in builder.libraries(vendor(&args.arch))? {
        copy(&library, &out.join("lib").join(name))?;
    }
    fs::write(out.join("arch"), &args.arch)?;
    fs::write(out.join("run"), SCRIPT)?;
    fs::set_permissions(out.join("run"), fs::Permissions::from_mode(0o755))?;

    let sizes = files_below(&out)?.into_iter().map(fs::metadata);
    let bytes: u64 = sizes.flatten().map(|file| file.len()).sum();
    let (size, shown) = (bytes.div_ceil(1 << 20), out.display());
    ensure!(
        bytes < MAX_PACK_BYTES,
        "{shown} holds {size} MiB, which is too much; name fewer programs"
    );
    let failed = built.iter().filter(|built| built.is_err()).count();
    if failed > 0 {
        eprintln!("{failed} of {} programs did not build", built.len());
    }
    println!("Copy {shown} ({size} MiB) to the machine with the GPU, and start `run` in it.");
    Ok(failed == 0)
}

/// What to build, and the sources of the test programs among it.
fn select(args: &Args) -> Result<(Vec<Target>, Vec<PathBuf>)> {
    let (mut targets, mut sources) = (Vec::new(), Vec::new());
    for program in Program::find_all(Path::new(TESTS_DIR))? {
        let builds = program.builds(vendor(&args.arch));
        if builds.is_empty()
            || !program.applies_to_hardware(&args.arch)
            || !args.selection.has_test(&program.name)
        {
            continue;
        }
        targets.extend(builds.into_iter().enumerate().map(|(index, build)| Target {
            path: programs::executable(&program, index),
            source: program.source.clone(),
            flags: build.flags,
            is_checked: true,
        }));
        sources.push(program.source);
    }
    for Benchmark { name, source, .. } in Benchmark::find_all()? {
        if !args.selection.has_benchmark(&name) {
            continue;
        }
        for (kind, flag) in [("plain", Some("-fno-hipsan")), ("checked", None)] {
            targets.push(Target {
                path: format!("benchmarks/{name}.{kind}").into(),
                source: source.clone(),
                flags: flag.into_iter().map(str::to_owned).collect(),
                is_checked: flag.is_none(),
            });
        }
    }
    Ok((targets, sources))
}

impl Builder {
    fn hipsan(&self) -> Command {
        Command::new(self.tools.join("hipsan"))
    }

    /// The executable in the cache. It is built again only if something that goes into it changed.
    fn build(&self, target: &Target) -> Result<PathBuf> {
        let folder = target.source.parent().context("a source has a folder")?;
        let mut inputs = files_below(folder)?;
        // Headers, and what is in `auxiliary/`.
        inputs.retain(|file| {
            file.parent() != Some(folder) || file.extension().is_some_and(|it| it == "h")
        });
        inputs.push(target.source.clone());
        inputs.extend(SHARED_HEADERS.map(|name| Path::new(TESTS_DIR).join(name)));
        let plugin = target.is_checked.then_some(self.plugin);
        let stamp = format!(
            "{:?}",
            (digest(&inputs)?, self.command, plugin, &target.flags)
        );

        let executable = self.cache.join(&target.path);
        let stamp_file = executable.with_added_extension("stamp");
        if executable.exists() && fs::read_to_string(&stamp_file).is_ok_and(|old| old == stamp) {
            return Ok(executable);
        }
        eprintln!("building {}", target.path.display());
        create_parent(&executable)?;
        fs::write(&stamp_file, "")?;
        let mut command = self.hipsan();
        command.current_dir(folder).arg("cc").args(&self.flags);
        command.args(&target.flags).arg(&target.source);
        succeed(command.arg("-o").arg(&executable))?;
        fs::write(stamp_file, stamp)?;
        Ok(executable)
    }

    /// Each with the name that programs ask for. AMD's libraries come with the machine's ROCm.
    fn libraries(&self, vendor: Vendor) -> Result<Vec<(PathBuf, &'static str)>> {
        let own = |name| (self.tools.join(name), name);
        if vendor == Vendor::Amd {
            return Ok(vec![own("libhipsan_runtime.so")]);
        }
        let output = succeed(self.hipsan().args(["setup", "--print-cuda-path"]))?;
        let toolkit = PathBuf::from(String::from_utf8(output.stdout)?.trim_end());
        let cudart = "libcudart.so.12";
        Ok(vec![
            own("libhipsan_runtime_cuda.so"),
            (toolkit.join("lib64").join(cudart), cudart),
        ])
    }
}

/// Leaves only the marker in `out`.
fn empty(out: &Path) -> Result<()> {
    if out.join(MARKER).exists() {
        fs::remove_dir_all(out)?;
    }
    ensure!(
        fs::read_dir(out).map_or(true, |mut entries| entries.next().is_none()),
        "{} holds other files; name an empty folder",
        out.display()
    );
    copy(&env::current_exe()?, &out.join(MARKER))
}

fn create_parent(file: &Path) -> Result<()> {
    Ok(file.parent().map_or(Ok(()), fs::create_dir_all)?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    create_parent(to)?;
    let copied = fs::copy(from, to).map(drop);
    copied.with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn digest(files: &[PathBuf]) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        bytes.hash(&mut hasher);
    }
    Ok(hasher.finish())
}

fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => files.extend(files_below(&path)?),
            path => files.push(path),
        }
    }
    files.sort();
    Ok(files)
}
