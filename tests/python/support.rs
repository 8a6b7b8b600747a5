//! The virtual environment of the tests, and runs of its interpreter under hipsan.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use hipsan_host::Frame;
use hipsan_tests::{Run, finish, hipsan, succeed};

pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/python");

/// The interpreter that has the packages of `requirements.txt`. They are installed once.
pub(crate) static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let (python, installed) = (
        environment.join("bin/python"),
        environment.join("installed.txt"),
    );
    let pinned = Path::new(FOLDER).join("requirements.txt");
    let lock = File::create(environment.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !python.exists() || fs::read(&installed).ok() != Some(fs::read(&pinned).unwrap()) {
        let mut create = Command::new("python3");
        succeed(create.args(["-m", "venv"]).arg(&environment)).unwrap();
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", "--no-compile", "--requirement"]);
        succeed(pip.arg(&pinned)).unwrap();
        fs::copy(pinned, installed).unwrap();
    }
    python
});

/// Runs `hipsan run OPTIONS -- python ARGUMENTS` on the emulator, in this folder.
pub(crate) fn python(options: &[&str], arguments: &[&str]) -> Run {
    python_with(options, arguments, |_| {})
}

/// The same, after `prepare` has set variables or another working folder.
pub(crate) fn python_with(
    options: &[&str],
    arguments: &[&str],
    prepare: impl FnOnce(&mut Command),
) -> Run {
    run_interpreter(&PYTHON, options, arguments, prepare)
}

pub(crate) fn run_interpreter(
    interpreter: &Path,
    options: &[&str],
    arguments: &[&str],
    prepare: impl FnOnce(&mut Command),
) -> Run {
    let scratch = tempfile::tempdir().unwrap();
    let json = scratch.path().join("report.jsonl");
    let caches = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-caches");
    let mut command = hipsan().unwrap();
    command.args(["run", "--device", "emulator", "--json"]);
    command.arg(&json).args(options).arg("--");
    command.arg(interpreter).args(arguments).current_dir(FOLDER);
    command.env("PYTHONPYCACHEPREFIX", caches.join("bytecode"));
    command.env("TRITON_CACHE_DIR", caches.join("triton"));
    prepare(&mut command);
    let run = Run::collect(&finish(&mut command).unwrap(), &json).unwrap();
    // Shown if the test fails.
    println!("{}--- stderr\n{}", run.stdout, run.stderr);
    run
}

/// For a frame in `script`, what follows `# <- ` on its line. For any other, its file's name.
pub(crate) fn labels(stack: &[Frame], script: &Path) -> Vec<String> {
    let source = fs::read_to_string(script).unwrap();
    let label = |frame: &Frame| {
        let file = Path::new(frame.file.as_ref().or(frame.module.as_ref())?);
        if file != script {
            return Some(file.file_name()?.to_str()?.to_owned());
        }
        let line = source.lines().nth((frame.line? as usize).checked_sub(1)?)?;
        Some(line.rsplit("# <- ").next()?.to_owned())
    };
    Vec::from_iter(stack.iter().map(|frame| label(frame).unwrap_or_default()))
}
