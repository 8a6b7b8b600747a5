//! `hipsan symbolize` on code objects and bundles.

use std::path::Path;

use crate::support::{KERNEL, Ran, Scratch};

const BUILD: &str = "cc -fno-hipsan -nogpuinc -nogpulib -g -O1 --genco a.hip";

#[test]
fn an_address_becomes_a_function_and_line() {
    let scratch = Scratch::new();
    scratch.write("a.hip", KERNEL);
    let bare = format!("{BUILD} --offload-arch=gfx942 --no-gpu-bundle-output -o a.co");
    scratch.hipsan(&bare).succeeds();
    scratch
        .hipsan(&format!("{BUILD} --offload-arch=gfx942,gfx90a -o a.hipfb"))
        .succeeds();
    let symbols =
        Ran::of(&mut scratch.command_of(Path::new("readelf"), "--dyn-syms -W a.co")).stdout;
    let kernel = symbols
        .lines()
        .find(|line| line.ends_with(" _Z4fillPi"))
        .unwrap();
    let start = kernel.split_whitespace().nth(1).unwrap();

    let alone = scratch
        .hipsan(&format!("symbolize a.co 0x{start}"))
        .succeeds();
    let frame = format!("#0 fill(int*) {}:2:12", scratch.path("a.hip").display());
    let alone = alone.prints(&frame);
    let chosen = scratch
        .hipsan(&format!("symbolize --arch gfx942 a.hipfb {start}"))
        .succeeds();
    assert_eq!(chosen.stdout, alone.stdout);
    scratch
        .hipsan(&format!("symbolize a.hipfb {start}"))
        .prints(", gfx90a)")
        .prints(", gfx942)");

    scratch
        .hipsan("symbolize a.co 0x7f0000001000")
        .refuses("has no code at 0x7f0000001000");
    scratch
        .hipsan("symbolize --arch gfx1100 a.hipfb 0")
        .refuses("holds no code for gfx1100");
}

#[test]
fn bad_input_is_refused() {
    let scratch = Scratch::new();
    scratch.write("notes.txt", "words");
    scratch
        .hipsan("symbolize absent 0")
        .refuses("cannot read absent");
    scratch
        .hipsan("symbolize notes.txt 0")
        .refuses("neither an ELF file nor an offload bundle");
    scratch
        .hipsan("symbolize /bin/sh 0")
        .refuses("holds no code for AMD GPUs");
    scratch
        .hipsan("symbolize notes.txt main")
        .refuses("hexadecimal address");
}

#[test]
fn an_endless_input_is_refused() {
    let ran = Scratch::new().hipsan("symbolize /dev/zero 0x10");
    ran.refuses("not a regular file");
}
