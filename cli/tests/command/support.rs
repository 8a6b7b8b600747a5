//! A scratch folder to run hipsan in, and assertions on what it did.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

/// Compiles quickly, since it includes no header.
pub(crate) const KERNEL: &str = "\
__attribute__((global)) void fill(int *out) {
    out[0] = 7;
}
";

pub(crate) const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/overflow.hip");

pub(crate) const HIPSAN: &str = env!("CARGO_BIN_EXE_hipsan");
pub(crate) const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/programs");
/// A code base with a Makefile and a CMakeLists.txt.
pub(crate) const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/project");
/// Files in the formats that are frozen. Add samples, and never change one.
pub(crate) const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

/// Scripts that stand in for the tools of the same names.
pub(crate) const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/fakes");

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        // The space is deliberate.
        Self(TempDir::with_prefix("hipsan test ").unwrap())
    }

    /// For what starts without hipsan's runtime, or cannot quote.
    pub(crate) fn without_space() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With programs/bugs.hip in it as `bugs`, which is built once.
    pub(crate) fn with_bugs() -> Self {
        static BUILT: LazyLock<String> = LazyLock::new(|| {
            let program = concat!(env!("CARGO_TARGET_TMPDIR"), "/bugs");
            let line = format!("cc --offload-arch=gfx942 -O1 '{PROGRAMS}/bugs.hip' -o '{program}'");
            Scratch::new().hipsan(&line).succeeds();
            program.to_owned()
        });
        let scratch = Self::without_space();
        scratch.shell(&format!("cp '{}' bugs", *BUILT)).succeeds();
        scratch
    }

    /// Links the usual cache's entries that match this pattern into the folder `cache`.
    pub(crate) fn borrow_from_cache(&self, pattern: &str) {
        let usual = r#""${HIPSAN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hipsan}""#;
        self.shell(&format!("mkdir -p cache; ln -s {usual}/{pattern} cache"))
            .succeeds();
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn records(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    /// A script that stops at its first failure, with `hipsan` on its PATH.
    pub(crate) fn shell_command(&self, script: &str) -> Command {
        let folder = Path::new(HIPSAN).parent().unwrap().display();
        let mut command = self.command_of(Path::new("sh"), "-ec");
        command.arg(script);
        command.env(
            "PATH",
            format!("{folder}:{}", std::env::var("PATH").unwrap()),
        );
        command.envs([
            ("PROGRAMS", PROGRAMS),
            ("PROJECT", PROJECT),
            ("SAMPLES", SAMPLES),
        ]);
        command
    }

    pub(crate) fn shell(&self, script: &str) -> Ran {
        Ran::of(&mut with_time_limit(&self.shell_command(script)))
    }

    /// hipsan with `line` split as a shell would, to be run in this folder.
    pub(crate) fn command(&self, line: &str) -> Command {
        self.command_of(Path::new(HIPSAN), line)
    }

    pub(crate) fn command_of(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(line).unwrap())
            .current_dir(&self.0);
        command.env_remove("HIPSAN_OPTIONS");
        command
    }

    pub(crate) fn hipsan(&self, line: &str) -> Ran {
        Ran::of(&mut with_time_limit(&self.command(line)))
    }

    /// Makes this folder pass for an LLVM whose compiler is `bin/clang++`, and returns it.
    pub(crate) fn llvm_around_compiler(&self) -> PathBuf {
        for file in [
            "lib/clang/22/include",
            "bin/lld",
            "bin/clang-offload-bundler",
        ] {
            self.write(file, "");
        }
        self.path("")
    }

    /// The libraries that a program names, in order.
    pub(crate) fn needed_libraries(&self, program: &str) -> Vec<String> {
        let mut readelf = self.command_of(Path::new("readelf"), &format!("--dynamic {program}"));
        let dynamic = Ran::of(&mut readelf).succeeds().stdout;
        let needed = dynamic.lines().filter(|line| line.contains("(NEEDED)"));
        needed
            .map(|line| line.split(['[', ']']).nth(1).unwrap().to_owned())
            .collect()
    }
}

/// A hang then fails its test with status 124, instead of stopping the suite.
fn with_time_limit(command: &Command) -> Command {
    let mut limited = Command::new("timeout");
    limited
        .args(["--kill-after=5", "300"])
        .arg(command.get_program())
        .args(command.get_args());
    limited.current_dir(command.get_current_dir().unwrap());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => limited.env(name, value),
            None => limited.env_remove(name),
        };
    }
    limited
}

pub(crate) fn send_signal(name: &str, to: &Child) {
    let kill = format!("kill -{name} {}", to.id());
    Ran::of(Command::new("sh").args(["-c", &kill])).succeeds();
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text.lines().map(parse).collect()
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words),
            "no `{words}` in:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, words: &str) -> Self {
        assert!(
            !self.stderr.contains(words),
            "`{words}` in:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words),
            "no `{words}` in:\n{}",
            self.stdout
        );
        self
    }

    /// hipsan could not do its job, and said why.
    #[track_caller]
    pub(crate) fn refuses(self, words: &str) -> Self {
        self.exits(2).says(words)
    }
}

/// One command that clang's driver would run.
#[derive(Debug)]
pub(crate) struct Job(Vec<String>);

impl Job {
    /// The jobs for these arguments of `hipsan cc`, under `-Werror`.
    pub(crate) fn all(args: &str) -> Vec<Self> {
        let scratch = Scratch::new();
        for file in ["a.hip", "b.cpp", "c.c", "d.cu", "e.o", "f g.hip"] {
            scratch.write(file, "");
        }
        scratch.write("flags", "-O1 '-DGREETING=a b'\n\"f g.hip\" -fno-hipsan");
        let listing = scratch
            .hipsan(&format!("cc -### -Werror {args}"))
            .succeeds()
            .stderr;
        assert!(
            !listing.contains("warning: ") && !listing.contains("error: "),
            "{listing}"
        );
        let jobs = listing.lines().filter(|line| line.starts_with(" \""));
        jobs.map(|line| Self(shlex::split(line).unwrap())).collect()
    }

    /// The first job that has these arguments, side by side.
    #[track_caller]
    pub(crate) fn find<'a>(jobs: &'a [Self], args: &str) -> &'a Self {
        let job = jobs.iter().find(|job| job.has(args));
        job.unwrap_or_else(|| panic!("no job has `{args}`: {jobs:?}"))
    }

    pub(crate) fn has(&self, args: &str) -> bool {
        let args = shlex::split(args).unwrap();
        self.0.windows(args.len()).any(|window| window == args)
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.0.iter().any(|arg| arg.contains(text))
    }
}
