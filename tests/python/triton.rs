//! Real Triton kernels: as they are in `kernels/`, and with a bug put in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipsan_host::Kind::{self, HeapBufferOverflow, HeapUseAfterFree};
use hipsan_host::{AccessKind, Finding};
use hipsan_tests::{Run, succeed};
use tempfile::TempDir;

use crate::support::{FOLDER, PYTHON, labels, python, python_with};

const GPUS: [&str; 3] = ["gfx942", "gfx1100", "gfx90a"];

/// A copy of a script, with each of some texts replaced.
struct Script {
    path: PathBuf,
    _folder: TempDir,
}

impl Script {
    fn with(name: &str, edits: &[(&str, &str)]) -> Self {
        let mut source = fs::read_to_string(original(name)).unwrap();
        for (old, new) in edits {
            assert_eq!(source.matches(old).count(), 1, "{old}");
            source = source.replace(old, new);
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().join(name);
        fs::write(&path, source).unwrap();
        Self {
            path,
            _folder: folder,
        }
    }

    fn run(&self, options: &[&str]) -> Run {
        python(options, &[self.path.to_str().unwrap()])
    }

    /// Gives the run's only finding, after holding it to the kind and to the labels of its stack.
    fn only_finding(&self, options: &[&str], kind: Kind, stack: &[&str]) -> Finding {
        let run = self.run(options);
        let [finding] = &run.findings[..] else {
            panic!("one finding was expected");
        };
        assert_eq!((finding.kind, run.status), (kind, Some(1)));
        assert_eq!(labels(&finding.stack, &self.path), stack);
        let excerpt = |line: &str| line.contains(" | ") && line.ends_with(stack[0]);
        assert!(run.stderr.lines().any(excerpt));
        finding.clone()
    }

    /// The same for a bad access, whose object was allocated on the line with this label.
    fn bad_access(&self, gpu: &str, kind: Kind, stack: &[&str], allocation: &str) -> Finding {
        let finding = self.only_finding(&["--arch", gpu], kind, stack);
        let allocated = &finding.object.as_ref().unwrap().allocated;
        assert_eq!(labels(allocated, &self.path)[0], allocation);
        assert_eq!(labels(&finding.launched, &self.path)[0], "launch");
        finding
    }
}

fn original(name: &str) -> PathBuf {
    Path::new(FOLDER).join("kernels").join(name)
}

fn assert_right_and_silent(name: &str, gpu: &str) -> Run {
    let script = original(name);
    let runs = [&[][..], &["--check", "race,init,sync"]].map(|checks| {
        let options = [&["--arch", gpu], checks].concat();
        let run = python(&options, &[script.to_str().unwrap()]);
        assert_eq!((run.status, run.findings.len()), (Some(0), 0));
        assert!(run.stdout.ends_with("ok\n") && !run.stderr.contains("WARNING: hipsan"));
        let launches = run.summary().unwrap().launches;
        assert!(launches.binary > 0);
        assert_eq!((launches.checked, launches.unchecked), (0, 0));
        run
    });
    runs[0].clone()
}

/// The access's kind, and the object's size.
fn access(finding: &Finding) -> (AccessKind, u64) {
    let object = finding.object.as_ref().unwrap();
    (finding.access.unwrap().kind, object.size)
}

#[test]
fn vector_add_and_a_dropped_mask() {
    assert_right_and_silent("vector_add.py", GPUS[0]);
    // The second copy differs only in its path, which Triton's own cache does not go by.
    for _ in 0..2 {
        let script = Script::with("vector_add.py", &[("total, mask=at < n)", "total)")]);
        let finding = script.bad_access(GPUS[0], HeapBufferOverflow, &["store"], "out");
        assert_eq!(access(&finding), (AccessKind::Write, 4000));
        assert_eq!(finding.stack[0].function.as_deref(), Some("add"));
        assert_eq!(labels(&finding.launched, &script.path), ["launch", "main"]);
    }
}

#[test]
fn an_index_below_zero_is_found_though_the_buffers_range_drops_it() {
    let script = Script::with("vector_add.py", &[("(x + at,", "(x + at - 2,")]);
    let finding = script.bad_access(GPUS[0], HeapBufferOverflow, &["load"], "x");
    assert_eq!(finding.object.unwrap().offset, -8);
}

#[test]
fn softmax_and_a_wrong_stride() {
    assert_right_and_silent("softmax.py", GPUS[1]);
    let script = Script::with("softmax.py", &[("(x + row * stride", "(x + row * BLOCK")]);
    let finding = script.bad_access(GPUS[1], HeapBufferOverflow, &["load"], "x");
    assert_eq!(access(&finding), (AccessKind::Read, 7 * 301 * 4));
}

#[test]
fn layer_norm_and_a_freed_tensor() {
    assert_right_and_silent("layer_norm.py", GPUS[2]);
    let free = ("  # <- before", "; weight.free()  # <- free");
    let script = Script::with("layer_norm.py", &[free]);
    let finding = script.bad_access(GPUS[2], HeapUseAfterFree, &["load", "call"], "weight");
    assert_eq!(finding.stack[0].function.as_deref(), Some("scaled"));
    let freed = labels(&finding.object.unwrap().freed, &script.path);
    assert_eq!(freed, ["free"]);
}

#[test]
fn matmul_and_a_wrong_stride() {
    for gpu in GPUS {
        assert_right_and_silent("matmul.py", gpu);
    }
    let script = Script::with("matmul.py", &[("(c + row * n", "(c + row * k")]);
    let finding = script.bad_access(GPUS[0], HeapBufferOverflow, &["store"], "c");
    assert_eq!(access(&finding), (AccessKind::Write, 50 * 48 * 4));
}

#[test]
fn attention_and_a_dropped_mask() {
    for gpu in GPUS {
        assert_right_and_silent("attention.py", gpu);
    }
    let unmasked = ("k + at, mask=inside, other=0.0", "k + at");
    let script = Script::with("attention.py", &[unmasked]);
    let finding = script.bad_access(GPUS[1], HeapBufferOverflow, &["keys"], "k");
    assert_eq!(access(&finding), (AccessKind::Read, 2 * 75 * 32 * 2));
}

#[test]
fn histogram_and_an_offset_of_32_bits() {
    for gpu in GPUS {
        assert_right_and_silent("histogram.py", gpu);
    }
    let narrow = ("(0).to(tl.int64)", "(0)");
    let script = Script::with("histogram.py", &[narrow]);
    let finding = script.bad_access(GPUS[2], HeapBufferOverflow, &["load"], "pictures");
    assert!((-1 << 31..(-1 << 31) + 1000).contains(&finding.object.unwrap().offset));

    let script = Script::with("histogram.py", &[("1, mask=at < n)", "1)")]);
    let finding = script.bad_access(GPUS[0], HeapBufferOverflow, &["count"], "counts");
    assert_eq!(access(&finding), (AccessKind::Atomic, 40));
}

#[test]
fn printing_is_silent_and_a_failed_assertion_is_not() {
    let run = assert_right_and_silent("debugging.py", GPUS[0]);
    assert!(run.stdout.contains("value: 44"));
    let script = Script::with("debugging.py", &[("< 50", "< 44")]);
    let finding = script.only_finding(&[], Kind::Trap, &["assert"]);
    assert_eq!(labels(&finding.launched, &script.path), ["launch"]);
}

#[test]
fn every_configuration_of_the_autotuner_is_checked_in_every_run() {
    assert_right_and_silent("tuned.py", GPUS[0]);
    let script = Script::with("tuned.py", &[("), mask=at < n)", "))")]);
    for _ in 0..2 {
        // Only the configuration that is not chosen goes too far.
        script.bad_access(GPUS[0], HeapBufferOverflow, &["store"], "x");
    }
}

#[test]
fn an_array_of_cupys_is_an_argument_with_its_own_bounds() {
    let cache = tempfile::tempdir().unwrap();
    let script = Script::with("on_cupy.py", &[("n=100", "n=101")]);
    let run = crate::cupy::cupy(&[], &[script.path.to_str().unwrap()], cache.path());
    let [finding] = &run.findings[..] else {
        panic!("one finding was expected");
    };
    assert_eq!(access(finding), (AccessKind::Write, 400));
    assert_eq!(labels(&finding.stack, &script.path), ["store"]);
    let allocated = &finding.object.as_ref().unwrap().allocated;
    assert_eq!(labels(allocated, &script.path).last().unwrap(), "first");
    assert_eq!(run.stdout, "ok\n");
}

#[test]
fn the_newest_gpus_run_what_tritons_newer_llvm_makes() {
    for gpu in ["gfx950", "gfx1201"] {
        assert_right_and_silent("attention.py", gpu);
    }
}

/// 3.4 needs a linker from outside, and 3.6 imports PyTorch at each launch.
#[test]
fn older_releases_run_too() {
    for release in ["3.4.0", "3.6.0"] {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("triton-{release}"));
        if !folder.join("triton").exists() {
            let mut pip = Command::new(&*PYTHON);
            pip.args([
                "-m",
                "pip",
                "install",
                "--no-compile",
                "--no-deps",
                "--target",
            ]);
            succeed(pip.arg(&folder).arg(format!("triton=={release}"))).unwrap();
        }
        let edits = [
            ("total, mask=at < n)", "total)"),
            ("\"ok\"", "triton.__version__"),
        ];
        let script = Script::with("vector_add.py", &edits);
        let run = python_with(&[], &[script.path.to_str().unwrap()], |command| {
            command.env("PYTHONPATH", &folder);
        });
        assert_eq!(run.stdout.trim(), release);
        assert_eq!(labels(&run.findings[0].stack, &script.path), ["store"]);
    }
}

#[test]
fn the_example_runs_with_one_command() {
    let folders = [&hipsan_tests::hipsan_path().unwrap(), &*PYTHON];
    let [hipsan, python] = folders.map(|file| file.parent().unwrap().display().to_string());
    let caches = tempfile::tempdir().unwrap();
    let mut example = hipsan_tests::with_time_limit("600s");
    example.arg(format!("{FOLDER}/../../examples/triton/run"));
    example.args(["--device", "emulator"]);
    example.env(
        "PATH",
        format!("{hipsan}:{python}:{}", std::env::var("PATH").unwrap()),
    );
    example.env("TRITON_CACHE_DIR", caches.path());
    let output = hipsan_tests::finish(&mut example).unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(
        report.contains("heap-buffer-overflow in softmax"),
        "{report}"
    );
    assert!(report.contains("|     values = tl.load(x + start + column)"));
    assert_eq!(output.stdout, b"The result is right.\n");
    assert_eq!(output.status.code(), Some(1));
}
