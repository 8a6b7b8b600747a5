//! A machine without clang 22, where `hipsan setup` takes conda-forge's.

use crate::support::{EXAMPLE, Ran, Scratch};

#[test]
fn the_plugin_and_the_emulator_work_with_the_fetched_clang() {
    let scratch = Scratch::without_space();
    // The HIP SDK that the other tests use, if it is in the cache, and no apt to fall back on.
    let prepare = r#"
        mkdir cache no-apt
        ln -s "$(dirname "$(dirname "$(hipsan cmake-toolchain)")")"/hip-* cache
        ln -s "$(dirname "$(dirname "$(hipsan cmake-toolchain)")")"/device-libs-* cache
        ln -s /bin/false no-apt/apt-get"#;
    scratch.shell(prepare).succeeds();
    let shell = |script: &str| {
        let settings = "export HIPSAN_LLVM=none HIPSAN_CACHE=$PWD/cache PATH=$PWD/no-apt:$PATH";
        Ran::of(&mut scratch.shell_command(&format!("{settings}; {script}")))
    };
    shell("hipsan cc --version").refuses("cannot find clang 22; run `hipsan setup`");
    shell("hipsan setup").succeeds().says("fetching clang 22");
    shell("hipsan doctor")
        .succeeds()
        .prints("cache/llvm-22.1/lib/libLLVM");
    shell("hipsan cc --version")
        .succeeds()
        .prints("conda-forge");
    let example = shell(&format!("hipsan run --device emulator '{EXAMPLE}'"));
    example.exits(1).says("heap-buffer-overflow in scale(");

    // Here lld loads the plugin, and then opt.
    let relocatable = r#"hipsan cc -fgpu-rdc --offload-arch=gfx942 "$PROJECT/main.cpp" \
        "$PROGRAMS/store.hip" "$PROGRAMS/calls-store.hip" -o app; hipsan run ./app 4"#;
    shell(relocatable)
        .exits(1)
        .says("2 findings; 1 launch checked");
    shell("echo 'target triple = \"amdgcn-amd-amdhsa\"' | hipsan instrument - -o -").succeeds();
}
