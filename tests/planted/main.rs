//! Sharing one test among many accesses must neither hide an error nor invent one.
//!
//! Seeded kernels read through loops and neighbouring indices of many shapes, from a pointer that they
//! are given or that they load. With memory that fits exactly none may be reported. With one element
//! missing at either end each must be, at its own line, and so must one bad read by one thread in the
//! first, a middle or the last iteration. All this holds with the optimisations on and off.
//! `HIPSAN_SEED` chooses other kernels.

mod phases;
mod tiles;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Result, ensure};
use fastrand::Rng;
use hipsan_host::Record;
use hipsan_tests::{VERIFY_IR, hipsan_path};

const KERNELS: usize = 80;
/// The line of the first kernel's body.
const FIRST_LINE: usize = 2;
/// How a kernel comes by its pointer to global memory.
const POINTERS: [&str; 4] = ["data", "data", "table[blockIdx.x]", "table[threadIdx.x]"];

/// Only some kernels have the read that can jump, since it changes how a loop is optimised.
fn can_jump(kernel: usize) -> bool {
    kernel.is_multiple_of(2)
}

/// One line of C++ that adds elements of `p` to `sum`.
fn body(rng: &mut Rng, can_jump: bool, is_signed: bool) -> String {
    let types = ["int", "long", "short", "unsigned", "size_t"];
    let ty = types[rng.usize(..if is_signed { 3 } else { 5 })];
    let step = ["1", "1", "2", "3", "a.stride"][rng.usize(..5)];
    let scale = ["1", "1", "2", "a.stride", "-1", "-a.stride"][rng.usize(..6)];
    let own = format!("a.shift + {} * t", rng.i32(-2..=3));
    let neighbours: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.i32(-3..=3)).collect();
    let condition = ["", "", "if (i % 3 != 1) ", "if (i + t < a.count) "][rng.usize(..4)];
    let reads = |base: &str, index: &str| {
        let read = |distance| format!("{base}[{index} + {distance}]");
        let all: Vec<_> = neighbours.iter().map(i32::to_string).map(read).collect();
        let mut reads = format!("sum += {};", all.join(" + "));
        if can_jump {
            let jump = read(format!("{} + a.jump", neighbours[0]));
            reads += &format!(" if (steps++ == a.step && t == a.thread) sum += {jump};");
        }
        format!("{condition}{{ {reads} }}")
    };
    let indexed = reads("p", &format!("{own} + {scale} * i"));
    match rng.usize(..15) {
        // Rows that are swept side by side. Which is the lowest differs from thread to thread.
        13 | 14 => format!(
            "_Pragma(\"nounroll\") for (int i = 0; i < a.count; ++i) _Pragma(\"unroll\") for (int j = 1; j < 5; ++j) {}",
            reads("p", "(a.shift + (j * t + j) % 5 * 40 * a.stride) + i")
        ),
        // The columns of an array of structures that is stored by members, in rows that follow no rule.
        11 | 12 => format!(
            "for (int i = 0; i < a.count; ++i) _Pragma(\"unroll\") for (long j = 0; j < 3; ++j) {}",
            reads(
                "p",
                &format!("long(a.shift + (i * i + t) % 23) + j * {scale}")
            )
        ),
        // Blocks of their own part the reads, as in unrolled kernels.
        8..=10 => format!(
            "_Pragma(\"unroll\") for ({ty} i = 0; i < 6; ++i) {{ {} if (t == 1000 + i) sum /= a.count; }}",
            reads(
                "p",
                [
                    "a.shift + (t + i) * a.stride",
                    "a.shift + t + 2 * i * a.stride",
                    "a.shift + t + 3 * i"
                ][rng.usize(..3)]
            )
        ),
        6 => format!(
            "for ({ty} i = t % 3; i < a.count; i += a.stride) {}",
            reads("p", "a.shift + i")
        ),
        7 => format!(
            "_Pragma(\"unroll\") for (int i = 0; i < 8; ++i) {}",
            reads(
                "(p + a.shift)",
                &format!("((t & 3) * 8 | i) * {}", rng.i32(1..4))
            )
        ),
        0 => format!("int i = 0; {indexed}"),
        1 => format!("for ({ty} i = a.count; i > 0; --i) {indexed}"),
        2 => {
            format!("for ({ty} i = 0; i < a.count; i += {step}) {{ {indexed} if (i > t) break; }}")
        }
        3 => format!(
            "auto q = p + ({own}); for ({ty} i = 0; i < a.count; ++i, q = q + {scale}) {}",
            reads("q", "0")
        ),
        _ => format!("for ({ty} i = 0; i < a.count; i += {step}) {indexed}"),
    }
}

fn program(rng: &mut Rng) -> Result<String> {
    let folder = env!("CARGO_MANIFEST_DIR");
    let mut source = format!("#include \"{folder}/planted/harness.h\"\n");
    let (mut kernels, mut launches) = (String::new(), String::new());
    for n in 0..KERNELS {
        let memory = ["Allocation", "InsideAllocation", "BeforeAllocation", "Lds"][rng.usize(..4)];
        let body = body(rng, can_jump(n), memory == "InsideAllocation");
        writeln!(
            source,
            "template <class P> __host__ __device__ int body{n}(P p, int t, Arguments a, int& steps) \
             {{ int sum = 0; {body} return sum; }}"
        )?;
        let (prepare, pointer) = match memory {
            "Lds" => ("fillLds(size);", "&lds[0]"),
            _ => ("", POINTERS[rng.usize(..POINTERS.len())]),
        };
        writeln!(
            kernels,
            "__global__ void kernel{n}(int* data, int* const* table, int size, Arguments a, int* out) {{ {prepare} \
             int steps = 0; out[threadIdx.x] = body{n}({pointer}, threadIdx.x, a, steps); }}"
        )?;
        let (count, stride, thread) = (rng.i32(9..40), rng.i32(1..5), rng.i32(0..70));
        writeln!(
            launches,
            "  launch(body{n}<Recorder>, kernel{n}, {count}, {stride}, {thread}, Memory::{memory}, argv[1]);"
        )?;
    }
    Ok(format!(
        "{source}{kernels}int main(int, char** argv) {{\n{launches}puts(\"ok\");\n}}\n"
    ))
}

fn hipsan(folder: &Path, arguments: &str) -> Result<Output> {
    let mut command = Command::new(hipsan_path()?);
    command.args(arguments.split(' ')).current_dir(folder);
    Ok(command.output()?)
}

/// The lines that were reported, and how many errors there were in all.
fn read_findings(path: &Path) -> Result<(BTreeSet<usize>, u64)> {
    let (mut lines, mut errors) = (BTreeSet::new(), 0);
    for line in fs::read_to_string(path)?.lines() {
        match serde_json::from_str(line)? {
            Record::Finding { finding, .. } => {
                lines.insert(finding.stack[0].line.unwrap_or(0) as usize);
            }
            Record::Summary { summary, .. } => errors = summary.counts.iter().sum(),
        }
    }
    Ok((lines, errors))
}

fn seed() -> Result<u64> {
    Ok(std::env::var("HIPSAN_SEED").map_or(Ok(1), |seed| seed.parse())?)
}

fn check_at(level: &str) -> Result<()> {
    let seed = seed()?;
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let source = program(&mut Rng::with_seed(seed))?;
    fs::write(folder.join("planted.hip"), &source)?;
    let build = format!("cc --offload-arch=gfx942 {level} {VERIFY_IR} planted.hip -o planted");
    let built = hipsan(folder, &build)?;
    let said = |output: &Output| String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(built.status.success(), "{}", said(&built));

    for plant in ["nothing", "before", "after", "first", "middle", "last"] {
        let run = format!(
            "run --device emulator --max-reports 1000 --json found.jsonl -- ./planted {plant}"
        );
        let ran = hipsan(folder, &run)?;
        let (found, errors) = read_findings(&folder.join("found.jsonl"))?;
        let is_missing_an_end = ["before", "after"].contains(&plant);
        let planted: BTreeSet<_> = (0..KERNELS)
            .filter(|&n| is_missing_an_end || plant != "nothing" && can_jump(n))
            .map(|n| n + FIRST_LINE)
            .collect();
        let text = |line: &usize| source.lines().nth(line.saturating_sub(1));
        let wrong: Vec<_> = found.symmetric_difference(&planted).map(text).collect();
        assert!(wrong.is_empty(), "{plant}, seed {seed}: {wrong:#?}");
        if !is_missing_an_end {
            assert_eq!(errors, planted.len() as u64, "{plant}, seed {seed}");
        }
        assert_eq!(ran.stdout, b"ok\n", "{plant}, seed {seed}: {}", said(&ran));
        assert_eq!(ran.status.code(), Some((!planted.is_empty()).into()));
    }
    Ok(())
}

#[test]
fn each_planted_error_is_found_and_nothing_else_with_shared_tests() -> Result<()> {
    check_at("-O2")
}

#[test]
fn each_planted_error_is_found_and_nothing_else_without_optimisation() -> Result<()> {
    check_at("-O0")
}
