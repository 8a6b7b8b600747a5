//! Both ways to install, each used from another folder after the checkout is deleted.

use crate::support::{Ran, Scratch};

/// Commits the working tree to a repository of its own, and installs from that. The target folder
/// lasts between runs, which saves minutes, and is hidden while the installed commands run.
const INSTALL: &str = r#"
    mkdir hipsan-under-test; cd hipsan-under-test
    (cd "$SOURCE" && git ls-files -z --cached --others --exclude-standard |
        tar --create --null --files-from - --ignore-failed-read) | tar --extract --touch
    git init --quiet
    git add --all
    git -c user.name=test -c user.email=test@localhost commit --quiet --message test
    cd ..

    [ ! -e "$LASTING-hidden" ] || mv -T "$LASTING-hidden" "$LASTING"
    # Cargo takes sources that came from git to be unchanged, so it must forget our crates.
    rm -rf "$LASTING"/release/.fingerprint/hipsan*
    export CARGO_TARGET_DIR="$LASTING" CARGO_INCREMENTAL=0
    # What is tested is where the files go, and optimising would take most of the time.
    export CARGO_PROFILE_RELEASE_OPT_LEVEL=0
    unset HIPSAN_EMBED_LIBRARIES

    mkdir unpacked
    tarball=$(CARGO_TARGET_DIR=$LASTING/libraries hipsan-under-test/x dist)
    tar --extract --file "$tarball" --strip-components 1 -C unpacked
    cargo install --locked --git "file://$PWD/hipsan-under-test" hipsan --root installed

    # Cargo has made two more copies of the sources.
    rm -rf hipsan-under-test "${CARGO_HOME:-$HOME/.cargo}"/git/*/hipsan-under-test-*
    mv -T "$LASTING" "$LASTING-hidden"
"#;

const USE: &str = r#"
    mkdir "work-$1"; cd "work-$1"
    PATH=$(dirname "$PWD")/$1/bin:$PATH
    hipsan setup
    hipsan doctor
    echo '#include <hipsan.h>' | hipsan cc -x c -fsyntax-only -
    cmake -S "$PROJECT" -B build -DSTYLE=language --toolchain "$(hipsan cmake-toolchain)"
    cmake --build build
    hipsan run --device emulator --error-exitcode 0 --json r -- ctest --test-dir build
    hipsan report r
"#;

#[test]
fn cargo_install_and_the_tarball_need_no_checkout() {
    let scratch = Scratch::without_space();
    let mut install = scratch.shell_command(INSTALL);
    install.env("SOURCE", concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    install.env("LASTING", concat!(env!("CARGO_TARGET_TMPDIR"), "/install"));
    // It leads to this checkout's libraries.
    Ran::of(install.env_remove("LD_LIBRARY_PATH")).succeeds();

    for (prefix, libraries) in [
        ("unpacked", "/unpacked/lib/hipsan/"),
        ("installed", "/libraries-"),
    ] {
        let mut command = scratch.shell_command(USE);
        Ran::of(command.args(["sh", prefix]).env_remove("LD_LIBRARY_PATH"))
            .exits(1)
            .prints(libraries)
            .prints("heap-buffer-overflow in fill(int*)")
            .prints("2 launches checked, 0 unchecked");
    }
    assert!(
        scratch
            .read("unpacked/include/hipsan.h")
            .contains("hipsan_mark_freed")
    );
    assert!(
        scratch
            .read("unpacked/share/bash-completion/completions/hipsan")
            .contains("report")
    );
}
