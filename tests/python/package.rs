//! The Python package: how it starts, its installed form, and what it does to PyTorch.

use std::fs;
use std::process::Command;

use hipsan_tests::succeed;

use crate::pytest::KERNELS;
use crate::support::{FOLDER, PYTHON, python, python_with};

#[test]
fn the_users_own_path_and_sitecustomize_stay_even_if_a_script_sets_them() {
    let own = tempfile::tempdir().unwrap();
    fs::write(own.path().join("sitecustomize.py"), "print('own')").unwrap();
    let script = "import sys; print('hipsan._startup' in sys.modules)";
    let run = python_with(&[], &["-c", script], |command| {
        command.env("PYTHONPATH", own.path());
    });
    assert_eq!(run.stdout, "own\nTrue\n");

    let path = own.path().to_str().unwrap();
    let parent = "import os, sys; \
        os.execve(sys.executable, [sys.executable, '-c', sys.argv[1]], \
                  {**os.environ, 'PYTHONPATH': sys.argv[2]})";
    let run = python(&[], &["-c", parent, script, path]);
    assert_eq!(run.stdout, "own\nTrue\n");
}

#[test]
fn the_package_starts_without_a_cache() {
    let run = python_with(&[], &["-c", "import hipsan; print('ok')"], |command| {
        command.env("HIPSAN_CACHE", "/dev/null/cache");
    });
    assert_eq!(run.stdout, "ok\n");
}

#[test]
fn an_installed_copy_does_nothing_alone_and_nothing_twice() {
    let site = tempfile::tempdir().unwrap();
    let mut pip = Command::new(&*PYTHON);
    pip.args(["-m", "pip", "install", "--target"])
        .arg(site.path());
    succeed(pip.arg(format!("{FOLDER}/../../python"))).unwrap();
    assert!(site.path().join("hipsan/py.typed").exists());

    let pytest = [
        "-B",
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-W",
        "error",
    ];
    let prepare = |command: &mut Command| {
        command.current_dir(format!("{FOLDER}/suite"));
        command.env("PYTHONPATH", site.path());
        command.env("KERNELS", &*KERNELS);
    };
    fs::write(site.path().join("test_plain.py"), "def test(): pass").unwrap();
    let mut alone = Command::new(&*PYTHON);
    prepare(alone.args(pytest).arg(site.path().join("test_plain.py")));
    let alone = alone.output().unwrap();
    let plugins = format!("hipsan-{}", env!("CARGO_PKG_VERSION"));
    assert!(alone.status.success() && String::from_utf8_lossy(&alone.stdout).contains(&plugins));

    let one_test = [&pytest[..], &["test_trap.py::test_bad_first"]].concat();
    let run = python_with(&[], &one_test, prepare);
    assert_eq!(run.stdout.matches("Found during").count(), 1);
}

/// `stand-ins/torch.py` has the names that hipsan uses, and prints what is done with them.
#[test]
fn a_stand_in_for_pytorch_has_its_cache_off_until_it_needs_it() {
    let calls = |script: &str| {
        let script = format!("import os, torch; {script}");
        let run = python_with(&[], &["-c", &script], |command| {
            command.env("PYTHONPATH", format!("{FOLDER}/stand-ins"));
        });
        assert_eq!(run.status, Some(0));
        run.stdout
    };
    assert_eq!(calls("pass"), "");
    assert_eq!(calls("torch.cuda.init()"), "caching False\n");
    let capture = "torch.cuda.CUDAGraph().capture_begin(capture_error_mode='global')";
    assert_eq!(
        calls(&format!("torch.cuda.init(); {capture}; {capture}")),
        "caching False\ncaching True\ncapture relaxed\ncapture relaxed\n"
    );
    assert_eq!(
        calls("torch.cuda.init(); torch.cuda.MemPool()"),
        "caching False\ncaching True\npool\n"
    );
    assert_eq!(
        calls("torch.cuda.init(); torch.accelerator.Graph().capture_begin()"),
        "caching False\ncaching True\ncapture relaxed\n"
    );
    for own in [
        "os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '0'",
        "os.environ['PYTORCH_NO_HIP_MEMORY_CACHING'] = '1'",
        "torch.cuda.backend = 'pluggable'",
    ] {
        let script = format!("{own}; torch.cuda.init(); {capture}");
        assert_eq!(calls(&script), "capture global\n");
    }
}
