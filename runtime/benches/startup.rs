//! The time from start to exit of the smallest programs, on the emulator.
//!
//! `cargo bench -p hipsan-runtime --features bench --bench startup`, after `./x build` and `hipsan setup --libraries`.

use std::process::Command;
use std::time::{Duration, Instant};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/startup.hip");
/// Each with its flags for the compiler.
const PROGRAMS: [(&str, &[&str]); 2] = [
    ("One kernel", &[]),
    ("One `sgemm` of rocBLAS", &["-DWITH_BLAS", "-lrocblas"]),
];
const TURNS: usize = 7;

fn hipsan(arguments: &[&str]) -> Duration {
    let bench = std::env::current_exe().unwrap();
    let mut command = Command::new(bench.parent().unwrap().with_file_name("hipsan"));
    let start = Instant::now();
    let output = command.args(arguments).output();
    let output = output.expect("`./x build` builds hipsan");
    assert!(output.status.success(), "{output:?}");
    start.elapsed()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("startup").display().to_string();
    println!("| From start to exit | ms | With race, init and sync |\n|---|--:|--:|");
    for (title, flags) in PROGRAMS {
        let build = ["cc", "-O2", "--offload-arch=gfx942", SOURCE, "-o", &program];
        hipsan(&[&build, flags].concat());
        let [usual, all] = [&[][..], &["--check=race,init,sync"]].map(|checks| {
            let run = [&["run", "--device=emulator"], checks, &[&program]].concat();
            (0..TURNS).map(|_| hipsan(&run).as_millis()).min().unwrap()
        });
        println!("| {title} | {usual} | {all} |");
    }
}
