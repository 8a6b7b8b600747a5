#!/usr/bin/env bash
# The one script: installs what is missing, builds hipsan, and runs it, its tests or its lints.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
target=${CARGO_TARGET_DIR:-target}
[[ $target == /* ]] || target=$root/$target
built=$target/release
hipsan=$built/hipsan

build_packages=(g++ clang-22 clang-tools-22 lld-22 llvm-22-dev)
test_packages=(llvm-22-tools libclang-rt-22-dev libomp-22-dev make spirv-tools)
slow_test_packages=(catch2 ccache clangd-22 cmake git iproute2 libgtest-dev libopenmpi-dev ninja-build openmpi-bin
    python3-dev python3-venv)

usage() {
    cat <<'END'
Usage: ./x COMMAND [ARGS]

  ./x run examples/overflow.hip   Build hipsan and run it with these arguments (see ./x --help)
  ./x build                       Only build
  ./x test [--all] [ARGS]         Run the tests; --all adds the slow ones and NVIDIA's. ARGS go to cargo test
  ./x test --gpus LIST [FILTER]   Run every test program on each of these GPUs: `all`, or such as gfx950,gfx1201
  ./x bless [ARGS]                Rewrite the expected reports from what hipsan prints now
  ./x gpu-check [ARGS]            Pack the tests and benchmarks for a machine with a GPU (see its --help)
  ./x overhead [ARGS]             Measure the checks, and rewrite docs/performance.md; or measure a part (see its --help)
  ./x dist                        Pack hipsan into a tarball, and print its path
  ./x fuzz SECONDS [TARGET...]    Fuzz each of fuzz/targets, or those named, for this long
  ./x lint                        Run rustfmt, clippy, ruff, mypy and shellcheck on all code
  ./x lint python                 Only ruff and mypy
END
}

say() { echo "x: $*" >&2; }

fail() {
    say "$@"
    exit 2
}

install_packages() {
    # On other systems the build itself says what it cannot find.
    command -v apt-get >/dev/null || return 0
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "ask an administrator to run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all we need.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2 ||
        fail "apt could not install ${missing[*]}; add a package source that has LLVM 22"
}

# Cargo runs in the checkout, for its toolchain file and configuration; hipsan runs where the user is.
cargo() { (cd "$root" && command cargo "$@"); }

prepare() {
    type -P cargo >/dev/null || fail "cargo was not found; install Rust with rustup"
    install_packages "${build_packages[@]}" "$@"
    fetch_rust_source
}

# device-lib needs the source of `core`. The plugin's build looks in these two places, and downloads nothing.
fetch_rust_source() {
    local sysroot release cached partial
    sysroot=$(cd "$root" && rustc --print sysroot)
    release=$(cd "$root" && rustc --version | cut -d ' ' -f 2)
    cached=${HIPSAN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hipsan}/rust-src-$release
    [[ ! -d $sysroot/lib/rustlib/src && ! -d $cached/lib/rustlib/src ]] || return 0
    say "fetching the source of Rust's library"
    if ! command -v micromamba >/dev/null; then
        (cd "$root" && rustup component add rust-src) ||
            fail "rustup could not add rust-src; install micromamba, which can fetch it too"
        return
    fi
    # It gets its name only when it is complete.
    mkdir -p "${cached%/*}"
    partial=$(mktemp -d "$cached.XXXXXX")
    if micromamba create --yes --quiet --no-deps --channel conda-forge --prefix "$partial/prefix" "rust-src=$release" >&2; then
        # Another build may have been quicker.
        mv -T "$partial/prefix" "$cached" || true
    fi
    rm -rf "$partial"
    [[ -d $cached/lib/rustlib/src ]] || fail "micromamba could not fetch rust-src $release into $cached"
}

build() {
    local quiet=(--quiet)
    if [[ ! -x $hipsan ]]; then
        say "building hipsan; the first build takes a few minutes"
        quiet=()
    fi
    cargo build --release --workspace "${quiet[@]}" "$@" || fail "hipsan did not build"
    build_cuda_runtime
}

# Cargo gives this build of the runtime the same file name as the other, hence its own target folder.
build_cuda_runtime() {
    local toolkit name=libhipsan_runtime_cuda.so
    toolkit=$("$hipsan" setup --print-cuda-path 2>/dev/null) || return 0
    [[ -e $built/$name ]] || say "building the runtime for NVIDIA GPUs"
    CUDA_LIBRARY_PATH=$toolkit cargo build --quiet --release --target-dir "$target/cuda" \
        -p hipsan-runtime --features cuda ||
        fail "the runtime for NVIDIA GPUs did not build"
    cp --update --remove-destination "$target/cuda/release/libhipsan_runtime.so" "$built/$name"
}

# Progress goes to stderr. Stdout only says where things are.
set_up() { "$hipsan" setup "$@" >/dev/null; }

prepare_tests() {
    prepare "${test_packages[@]}"
    # The tests' dependencies turn on features, so a first build without them would be made again.
    if [[ -x $hipsan ]]; then build; else build --lib --bins --tests; fi
    set_up
}

# The command finds its libraries beside its real path, so they can all move together.
pack() {
    local name tree
    name=$("$hipsan" --version | tr ' ' -)-x86_64-linux
    tree=$target/dist/$name
    rm -rf "$tree"
    mkdir -p "$tree"/{bin,include,lib/hipsan,share/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions}}
    cp "$hipsan" "$built"/libhipsan_*.so "$tree/lib/hipsan"
    ln -s ../lib/hipsan/hipsan "$tree/bin"
    cp -r "$root"/include/* "$tree/include"
    cp -r "$root"/{README.md,CHANGELOG.md,LICENSE-*,docs,examples} "$tree"
    mkdir -p "$tree/python/hipsan"
    cp "$root/python/pyproject.toml" "$tree/python"
    cp "$root"/python/hipsan/{*.py,py.typed} "$tree/python/hipsan"
    "$hipsan" completions bash >"$tree/share/bash-completion/completions/hipsan"
    "$hipsan" completions fish >"$tree/share/fish/vendor_completions.d/hipsan.fish"
    "$hipsan" completions zsh >"$tree/share/zsh/site-functions/_hipsan"
    tar --create --gzip --owner=0 --group=0 --file "$tree.tar.gz" --directory "${tree%/*}" "$name"
    rm -r "$tree"
    echo "$tree.tar.gz"
}

# Without a sanitizer cargo-fuzz needs no nightly Rust. The seeded tests leave the first inputs.
fuzz() {
    local seconds=$1 names=("${@:2}") name
    ((${#names[@]})) || mapfile -t names < <(basename -s .rs "$root"/fuzz/targets/*.rs)
    export PATH=$PATH:$target/tools/bin
    type -P cargo-fuzz >/dev/null || cargo install --debug --locked --root "$target/tools" cargo-fuzz
    cargo test --release --workspace --test parsers
    cp "$root/Cargo.lock" "$root/fuzz"
    for name in "${names[@]}"; do
        mkdir -p "$root/fuzz/corpus/$name"
        cargo fuzz run --sanitizer none --codegen-units 16 "$name" "fuzz/corpus/$name" "$target/tmp/seeds/$name" -- \
            -max_total_time="$seconds" -timeout=10
    done
}

lint_python() {
    local tools=$target/tools/python pinned=$root/python/lint-requirements.txt
    if ! cmp -s "$pinned" "$tools/installed.txt"; then
        say "installing ruff and mypy"
        python3 -m venv --clear "$tools"
        "$tools/bin/pip" install --quiet --disable-pip-version-check --requirement "$pinned"
        cp "$pinned" "$tools/installed.txt"
    fi
    "$tools/bin/ruff" check --no-cache "$root"
    "$tools/bin/ruff" format --no-cache --check "$root"
    (cd "$root/python" && "$tools/bin/mypy" --cache-dir "$tools/mypy-cache")
}

lint() {
    local package manifest
    (cd "$root" && shellcheck x .ci/run cli/tests/command/fakes/* cli/tests/slow/unpack-hip-7 examples/triton/run)
    cargo fmt --all --check
    cargo clippy --release --workspace --all-targets --test slow --test python -- -D warnings
    for package in hipsan-machine hipsan-runtime hipsan-benches; do
        cargo clippy --release -p "$package" --features bench --benches -- -D warnings
    done
    # Nothing is linked, so the bindings are told not to look for HIP or CUDA, nor to build libFuzzer.
    export DOCS_RS=1 CUSTOM_LIBFUZZER_PATH=/absent/libfuzzer.a
    cargo clippy --release -p hipsan-runtime --features cuda -- -D warnings
    cp "$root/Cargo.lock" "$root/fuzz"
    for manifest in {examples/rust-launch,fuzz}/Cargo.toml; do
        cargo fmt --check --manifest-path "$manifest"
        cargo clippy --manifest-path "$manifest" --target-dir "$target/lint" -- -D warnings
    done
}

case ${1:-} in
"")
    usage
    ;;
build)
    prepare
    build
    ;;
fuzz)
    [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || fail "say for how many seconds, as in: ./x fuzz 600"
    prepare_tests
    fuzz "${@:2}"
    ;;
overhead)
    shift
    prepare_tests
    # Cargo runs a benchmark in its package's folder.
    cargo bench --quiet -p hipsan-benches --features bench --bench overhead -- --relative-to "$PWD" "$@"
    ;;
dist)
    prepare
    build
    pack
    ;;
lint)
    install_packages python3-venv
    lint_python
    [[ ${2:-} != python ]] || exit 0
    prepare shellcheck
    lint
    ;;
test)
    shift
    prepare_tests
    if [[ ${1:-} == --gpus ]]; then
        [[ -n ${2:-} ]] || fail "say which GPUs, as in: ./x test --gpus all"
        HIPSAN_TEST_GPUS=$2 cargo test --release --workspace --test programs -- "${@:3}"
        exit
    fi
    if [[ ${1:-} == --all ]]; then
        shift
        export HIPSAN_TEST_ALL=1
        install_packages "${slow_test_packages[@]}"
        set_up --nvidia
        build_cuda_runtime
    fi
    cargo test --release --workspace "$@"
    [[ -z ${HIPSAN_TEST_ALL:-} ]] || cargo test --release --workspace --test slow --test python "$@"
    ;;
bless)
    shift
    prepare_tests
    HIPSAN_BLESS=1 cargo test --release -p hipsan-tests -p hipsan-machine "$@"
    ;;
gpu-check)
    shift
    prepare
    build
    case " $* " in
    *" -h "* | *" --help "*) ;;
    *[\ =]gfx*) set_up ;;
    *[\ =]sm_*)
        set_up --nvidia
        build_cuda_runtime
        ;;
    esac
    exec "$built/gpu-check" pack "$@"
    ;;
setup)
    prepare
    build
    "$hipsan" "$@"
    build_cuda_runtime
    ;;
*)
    prepare
    build
    case $1 in cc | run | bench | cmake-toolchain) set_up ;; esac
    exec "$hipsan" "$@"
    ;;
esac
