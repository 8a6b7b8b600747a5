//! The compiler knows the size of a static array, so it drops or merges many of its checks.
//!
//! Seeded kernels read such an array, behind guards and in loops. Each array fits exactly, or lacks
//! one element at an end. It is a variable, or a member between two that hold zeros.
//! A model says which kernels must be reported, and how many reads yield more than zero.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;
use hipsan_tests::VERIFY_IR;

use crate::{FIRST_LINE, hipsan, read_findings, seed};

const KERNELS: usize = 60;
const THREADS: i32 = 96;

/// An expression of the thread's number `t`, in C++ and in Rust.
type Term<T> = (&'static str, fn(i32) -> T);

const INDICES: [Term<i32>; 7] = [
    ("t", |t| t),
    ("(t & 15)", |t| t & 15),
    ("(t >> 2)", |t| t >> 2),
    ("(t % 5 * 3)", |t| t % 5 * 3),
    ("(t * 4 | 1)", |t| (t * 4) | 1),
    ("(t + t / 32)", |t| t + t / 32),
    ("(40 - t)", |t| 40 - t),
];
const GUARDS: [Term<bool>; 5] = [
    ("true", |_| true),
    ("t < 20", |t| t < 20),
    ("t >= 8", |t| t >= 8),
    ("t > 3 && t <= 70", |t| t > 3 && t <= 70),
    ("t == 33", |t| t == 33),
];

struct Kernel {
    text: String,
    good_reads: usize,
    bad_reads: usize,
}

fn kernel(rng: &mut Rng, number: usize, is_member: bool) -> Kernel {
    let (index, guard) = (INDICES[rng.usize(..7)], GUARDS[rng.usize(..5)]);
    // A read that does not move would be hoisted, and lose its line.
    let (trips, step) = (rng.i32(2..8), [-2, -1, 1, 2, 5][rng.usize(..5)]);
    let distances = Vec::from_iter((0..rng.usize(1..4)).map(|_| rng.i32(0..40)));
    let mut read = Vec::new();
    for t in (0..THREADS).filter(|&t| guard.1(t)) {
        for i in 0..trips {
            read.extend(distances.iter().map(|far| index.1(t) + step * i + far));
        }
    }
    let (lacks_first, lacks_last) = [(0, 0), (1, 0), (0, 1)][number % 3];
    let least = read.iter().min().unwrap() + lacks_first;
    let size = (read.iter().max().unwrap() + 1 - lacks_last - least).max(2);
    let is_good = |at: &&i32| (least..least + size).contains(at);
    let good_reads = read.iter().filter(is_good).count();

    let (tile, declaration) = match is_member {
        true => (
            "s.tile",
            format!(
                "__shared__ struct {{ int before[1], tile[{size}], after[1]; }} s; s.before[0] = s.after[0] = 0"
            ),
        ),
        false => ("tile", format!("__shared__ int tile[{size}]")),
    };
    let one_read = |far| format!("{tile}[{} + {step} * i + {}]", index.0, far - least);
    let reads = Vec::from_iter(distances.iter().map(one_read)).join(" + ");
    let bounds = ["", "__launch_bounds__(96)"][rng.usize(..2)];
    let unroll = ["unroll", "nounroll"][rng.usize(..2)];
    let text = format!(
        "__global__ void {bounds} kernel{number}(int* total) {{ {declaration}; \
         int t = threadIdx.x, sum = 0; for (int i = t; i < {size}; i += {THREADS}) {tile}[i] = 1; \
         __syncthreads(); if ({}) _Pragma(\"{unroll}\") for (int i = 0; i < {trips}; ++i) sum += {reads}; \
         atomicAdd(total, sum); }}",
        guard.0
    );
    Kernel {
        text,
        good_reads,
        bad_reads: read.len() - good_reads,
    }
}

#[test]
fn each_bad_read_of_a_static_array_is_found_and_yields_zero() -> Result<()> {
    agree_with_the_model(false)
}

#[test]
fn each_read_beside_a_member_array_is_found() -> Result<()> {
    agree_with_the_model(true)
}

fn agree_with_the_model(in_members: bool) -> Result<()> {
    let mut rng = Rng::with_seed(seed()?);
    let kernels = Vec::from_iter((0..KERNELS).map(|number| kernel(&mut rng, number, in_members)));
    let (mut source, mut launches) = (String::new(), String::new());
    for (number, kernel) in kernels.iter().enumerate() {
        writeln!(source, "{}", kernel.text)?;
        writeln!(launches, "printTotal(kernel{number}, {THREADS});")?;
    }
    let faulty = kernels.iter().enumerate().filter(|it| it.1.bad_reads > 0);
    let expected = Outcome {
        lines: faulty.map(|(number, _)| number + FIRST_LINE).collect(),
        totals: kernels.iter().map(|it| it.good_reads).collect(),
    };
    run_kernels(&source, &launches, &expected)
}

pub(crate) struct Outcome {
    /// Those that are reported.
    pub(crate) lines: BTreeSet<usize>,
    /// What each launch prints.
    pub(crate) totals: Vec<usize>,
}

/// Builds and runs a program whose `kernels` start at [`FIRST_LINE`].
pub(crate) fn run_kernels(kernels: &str, launches: &str, expected: &Outcome) -> Result<()> {
    let (seed, tests) = (seed()?, env!("CARGO_MANIFEST_DIR"));
    let source =
        format!("#include \"{tests}/planted/tiles.h\"\n{kernels}int main() {{\n{launches}}}\n");
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("tiles.hip"), &source)?;
    let build = format!("cc --offload-arch=gfx942 -O2 {VERIFY_IR} tiles.hip -o tiles");
    let built = hipsan(folder, &build)?;
    ensure!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    let run = "run --device emulator --max-reports 1000 --json found.jsonl -- ./tiles";
    let ran = hipsan(folder, run)?;

    let (found, _) = read_findings(&folder.join("found.jsonl"))?;
    let text = |line: &usize| source.lines().nth(line.saturating_sub(1));
    let wrong = Vec::from_iter(found.symmetric_difference(&expected.lines).map(text));
    assert!(wrong.is_empty(), "seed {seed}: {wrong:#?}");
    let printed = String::from_utf8(ran.stdout)?;
    let totals: Result<Vec<usize>, _> = printed.lines().map(str::parse).collect();
    assert_eq!(totals?, expected.totals, "seed {seed}");
    Ok(())
}
