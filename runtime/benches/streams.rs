//! What the checks of streams and the host add to `--check race`, in time and in memory.
//!
//! `cargo bench -p hipsan-runtime --features bench --bench streams`, after `./x build`.

use std::path::Path;
use std::process::Command;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/streams.hip");
/// Each with its name in the program, and a number of rounds.
const WAYS: [(&str, &str, u32); 7] = [
    ("A kernel on 1 MiB, and a wait", "one-stream", 60),
    ("A random gather, and a wait", "gather", 60),
    (
        "Upload, kernel and download, on two streams",
        "pipeline",
        120,
    ),
    ("A kernel on managed memory, and a wait", "managed", 60),
    ("Kernels of four blocks", "small", 4000),
    ("The same, relayed between two streams", "relay", 4000),
    ("The same on managed memory", "small-managed", 4000),
];
const TURNS: usize = 11;

fn hipsan() -> Command {
    let bench = std::env::current_exe().unwrap();
    Command::new(bench.parent().unwrap().with_file_name("hipsan"))
}

/// Seconds on the clock and of all processors, and KiB.
fn measure(program: &Path, way: &str, rounds: u32, checks_streams: bool) -> [f64; 3] {
    let mut run = hipsan();
    run.args(["run", "--device=emulator", "--check=race"])
        .arg(program)
        .args([way, &rounds.to_string()]);
    if !checks_streams {
        run.env("HIPSAN_NO_STREAM_CHECKS", "1");
    }
    let output = run.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let mut numbers = text.split_whitespace().map(|it| it.parse().unwrap());
    [(); 3].map(|()| numbers.next().unwrap())
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("streams");
    let built = hipsan()
        .args(["cc", "-O2", "--offload-arch=gfx942", SOURCE, "-o"])
        .arg(&program)
        .status();
    assert!(built.expect("`./x build` builds hipsan").success());

    println!("| Each round | Without, ms | Times that | In processor time |\n|---|---|---|---|");
    for (title, way, rounds) in WAYS {
        let mut best = [[f64::MAX; 3]; 2];
        for _ in 0..TURNS {
            for (best, checks_streams) in best.iter_mut().zip([false, true]) {
                let new = measure(&program, way, rounds, checks_streams);
                *best = std::array::from_fn(|index| best[index].min(new[index]));
            }
        }
        let [without, with] = best;
        let milliseconds = without[0] * 1e3 / f64::from(rounds);
        let [passed, used] = [0, 1].map(|index| with[index] / without[index]);
        println!("| {title} | {milliseconds:.2} | {passed:.2} | {used:.2} |");
    }

    println!("\n| Most resident MiB, with no wait | 10,000 launches | 100,000 |\n|---|---|---|");
    for (title, way, _) in &WAYS[4..] {
        let [few, many] =
            [10_000, 100_000].map(|rounds| measure(&program, way, rounds, true)[2] / 1024.0);
        println!("| {title} | {few:.0} | {many:.0} |");
    }
}
