//! How much slower than native code the machine runs four kinds of kernel, how that compares with
//! Oclgrind, and how its time and memory grow with the grid.
//!
//! Each kernel is one C function. It is compiled for the GPU, and as scalar code for the host,
//! where a loop calls it for each thread.

mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/machine/support.rs"]
mod support;

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use common::{measure, processor_time};
use criterion::Criterion;
use hipsan_machine::Arch;
use support::{Kernel, clang, pipe};

const THREADS: u32 = 256;

struct Benchmark {
    name: &'static str,
    blocks: u32,
    /// An argument, so that no compiler can fold it.
    n: u32,
    /// Computes `out[id]`, or the block's part of `out`, from `in`. Both have `FLOATS` elements.
    device: &'static str,
    /// The same without barriers, if `device` has any.
    host: Option<&'static str>,
}

const FLOATS: usize = 1 << 22;

const BENCHMARKS: [Benchmark; 4] = [
    Benchmark {
        name: "matrix product 256x256",
        blocks: 256,
        n: 256,
        device: "float sum = 0;
            for (int k = 0; k < n; k++) sum += in[id / n * n + k] * in[n * n + k * n + id % n];
            out[id] = sum;",
        host: None,
    },
    Benchmark {
        name: "5-point stencil 2048x2046",
        blocks: 8 * 2046,
        n: 256,
        device: "id += 8 * n;
            out[id] = 0.2f * (in[id] + in[id - 1] + in[id + 1] + in[id - 8 * n] + in[id + 8 * n]);",
        host: None,
    },
    Benchmark {
        name: "reduction of 4M, with barriers",
        blocks: 16384,
        n: 256,
        device: "SHARED float sums[256];
            sums[THREAD] = in[id];
            for (int half = n / 2; half; half /= 2) {
                SYNC();
                if (THREAD < half) sums[THREAD] += sums[THREAD + half];
            }
            if (THREAD == 0) out[BLOCK] = sums[0];",
        host: Some("out[id / 256] += in[id];"),
    },
    Benchmark {
        name: "Collatz steps of 256K, divergent",
        blocks: 1024,
        n: 256,
        device: "int steps = 0;
            for (unsigned long x = id + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
            out[id] = steps;",
        host: None,
    },
];

/// The matrix product at a size that Oclgrind gets through.
const SMALL_PRODUCT: Benchmark = Benchmark {
    name: "matrix product 128x128",
    blocks: 64,
    n: 128,
    ..BENCHMARKS[0]
};

/// Measures one launch, in processor time.
type Runner = Box<dyn FnMut() -> Duration>;

impl Benchmark {
    fn native(&self) -> Runner {
        // The first round takes the page faults, and only the second is timed.
        let source = format!(
            "#include <stdio.h>
             #include <time.h>
             float in[{FLOATS}], out[{FLOATS}];
             volatile int width = {};
             int main(void) {{
                 for (int i = 0; i < {FLOATS}; i++) in[i] = 1;
                 clock_t start;
                 for (int round = 0, n = width; round < 2; round++) {{
                     start = clock();
                     for (int thread = 0; thread < {}; thread++) {{ int id = thread; {} }}
                 }}
                 printf(\"%f\", (double)(clock() - start) / CLOCKS_PER_SEC);
             }}",
            self.n,
            self.blocks * THREADS,
            self.host.unwrap_or(self.device),
        );
        let folder = tempfile::tempdir().unwrap();
        let options = ["-x", "c", "-O2", "-fno-vectorize", "-fno-slp-vectorize"];
        clang(&options, &source, &folder.path().join("native"));
        Box::new(move || {
            let printed = pipe(&mut Command::new(folder.path().join("native")), &[]);
            Duration::from_secs_f64(String::from_utf8(printed).unwrap().parse().unwrap())
        })
    }

    fn emulated(&self, arch: Arch) -> Runner {
        let source = format!(
            "KERNEL k(const float *in, float *out, int n) {{ int id = BLOCK * {THREADS} + THREAD; {} }}",
            self.device
        );
        let kernel = Kernel::compile(arch, "-O2", &source);
        let ones = vec![1f32.to_bits(); FLOATS];
        let arguments = [kernel.upload(&ones), kernel.upload(&ones), self.n.into()];
        let dispatch = kernel.dispatch(self.blocks, THREADS, &arguments);
        Box::new(move || processor_time(|| kernel.run(&dispatch).unwrap()))
    }

    /// For a matrix product. A run of one thread is subtracted, for start-up and compilation.
    fn oclgrind(&self) -> Runner {
        let source = format!(
            "kernel void k(global const float *in, global float *out, int n) {{
                 int id = get_global_id(0); {}
             }}",
            self.device
        );
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("k.cl"), source).unwrap();
        let (n, threads) = (self.n, self.blocks * THREADS);
        let simulate = move |grid: u32, block: u32| {
            let buffer = format!("<size={} fill=1>", 2 * n * n * 4);
            let launch =
                format!("k.cl\nk\n{grid} 1 1\n{block} 1 1\n{buffer}\n{buffer}\n<size=4>\n{n}\n");
            fs::write(folder.path().join("k.sim"), launch).unwrap();
            let mut command = Command::new("oclgrind-kernel");
            command
                .args(["--num-threads", "1", "k.sim"])
                .current_dir(&folder);
            processor_time(|| pipe(&mut command, &[]))
        };
        Box::new(move || simulate(threads, THREADS).saturating_sub(simulate(1, 1)))
    }
}

fn peak_memory() -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    peak.unwrap().trim().to_owned()
}

fn grid_sizes(criterion: &mut Criterion) -> String {
    let source = "KERNEL k(u32 *out) { SHARED u32 seen[64]; seen[THREAD] = BLOCK; SYNC(); out[THREAD] = seen[63 - THREAD]; }";
    let kernel = Kernel::compile(Arch::Gfx942, "-O2", source);
    let mut table = "| Workgroups | Time, ms | Peak memory |\n|---|---|---|\n".to_owned();
    for blocks in [1_000, 10_000, 100_000, 1_000_000] {
        let dispatch = kernel.dispatch(blocks, 64, &[kernel.upload(&[0; 64])]);
        let run = || processor_time(|| kernel.run(&dispatch).unwrap());
        if let Some(time) = measure(criterion, "grid", &blocks.to_string(), run) {
            table += &format!("| {blocks} | {time:.2} | {} |\n", peak_memory());
        }
    }
    table
}

fn slowdowns(criterion: &mut Criterion) -> String {
    let mut table = "| Kernel | Run by | Time, ms | Times native |\n|---|---|---|---|\n".to_owned();
    for benchmark in BENCHMARKS.iter().chain([&SMALL_PRODUCT]) {
        let kernel = benchmark.name;
        let mut runners = vec![("native".to_owned(), benchmark.native())];
        runners.extend(
            [Arch::Gfx942, Arch::Gfx1100].map(|arch| (arch.to_string(), benchmark.emulated(arch))),
        );
        if kernel == SMALL_PRODUCT.name {
            runners.push(("Oclgrind".to_owned(), benchmark.oclgrind()));
        }
        let times: Vec<_> = runners
            .iter_mut()
            .map(|(name, run)| measure(criterion, kernel, name, run))
            .collect();
        for ((name, _), &time) in runners.iter().zip(&times) {
            if let Some((native, time)) = times[0].zip(time) {
                table += &format!("| {kernel} | {name} | {time:.1} | {:.1} |\n", time / native);
            }
        }
    }
    table
}

/// Compare a run on one core with a run on more.
fn elapsed_time(criterion: &mut Criterion) -> String {
    let mut run = BENCHMARKS[0].emulated(Arch::Gfx942);
    let time = measure(criterion, "elapsed", BENCHMARKS[0].name, || {
        let start = Instant::now();
        run();
        start.elapsed()
    });
    let cores = std::thread::available_parallelism().unwrap();
    time.map(|time| format!("Cores: {cores}. Elapsed: {time:.1} ms"))
        .unwrap_or_default()
}

fn main() {
    let mut criterion = common::criterion();
    // The grids go first, since the other kernels' buffers would hide their memory.
    let tables = [
        grid_sizes(&mut criterion),
        slowdowns(&mut criterion),
        elapsed_time(&mut criterion),
    ];
    println!("\n{}", tables.join("\n"));
}
