//! How much slower than native code the machine runs each kind of kernel, how that compares with
//! Oclgrind and OpenBLAS, and how its time and memory grow with the grid.
//!
//! Each kernel is one C function. It is compiled for the GPU, and as scalar code for the host,
//! where a loop calls it for each thread.

mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/machine/support.rs"]
mod support;

use std::cell::LazyCell;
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

const BENCHMARKS: [Benchmark; 8] = [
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
    Benchmark {
        name: "integer division, 1M",
        blocks: 4096,
        n: 251,
        device: "unsigned rest = id * 2654435761u, sum = 0;
            for (int digit = 0; digit < 4; digit++) sum += rest % (n + digit), rest /= n + digit;
            out[id] = sum + id / n;",
        host: None,
    },
    Benchmark {
        name: "exp, log, sqrt and division, 1M",
        blocks: 4096,
        n: 256,
        device: "float x = in[id] + id % 64 * 0.0625f;
            out[id] = __builtin_logf(1 + __builtin_expf(x)) / __builtin_sqrtf(x + n);",
        host: None,
    },
    Benchmark {
        name: "random gather of 1M, from 1 MiB",
        blocks: 4096,
        n: (1 << 18) - 1,
        device: "unsigned hash = id * 2654435761u;
            out[id] = in[hash >> 7 & n] + in[hash >> 13 & n];",
        host: None,
    },
    Benchmark {
        name: "histogram of 1M, with atomics",
        blocks: 4096,
        n: 255,
        device: "__atomic_fetch_add((int *)out + (id * 2654435761u >> 16 & n), 1, __ATOMIC_RELAXED);",
        host: None,
    },
];

const GPUS: [Arch; 3] = [Arch::Gfx942, Arch::Gfx1100, Arch::Gfx1201];

/// The matrix product at a size that Oclgrind gets through.
const SMALL_PRODUCT: Benchmark = Benchmark {
    name: "matrix product 128x128",
    blocks: 64,
    n: 128,
    ..BENCHMARKS[0]
};

/// Measures one launch, in processor time.
type Runner = Box<dyn FnMut() -> Duration>;

/// Compiles nothing for a benchmark that is filtered out.
fn lazily(make: impl FnOnce() -> Runner + 'static) -> Runner {
    let mut runner = LazyCell::new(make);
    Box::new(move || LazyCell::force_mut(&mut runner)())
}

/// Runs the folder's program `native`, which prints its seconds.
fn timing_itself(folder: tempfile::TempDir) -> Runner {
    Box::new(move || {
        let mut program = Command::new(folder.path().join("native"));
        let printed = pipe(program.env("OPENBLAS_NUM_THREADS", "1"), &[]);
        Duration::from_secs_f64(String::from_utf8(printed).unwrap().parse().unwrap())
    })
}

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
        let options = [
            "-x",
            "c",
            "-O2",
            "-fno-vectorize",
            "-fno-slp-vectorize",
            "-Wl,--no-as-needed",
            "-lm",
        ];
        clang(&options, &source, &folder.path().join("native"));
        timing_itself(folder)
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

/// The first runner's time, and then each of the others' over it.
fn compare(
    criterion: &mut Criterion,
    kernel: &str,
    runners: Vec<(String, Runner)>,
) -> Option<Vec<f64>> {
    let times = Vec::from_iter(
        runners
            .into_iter()
            .map(|(name, run)| measure(criterion, kernel, &name, run)),
    );
    let first = times[0]?;
    let ratios = times[1..].iter().map(|time| Some((*time)? / first));
    [Some(first)].into_iter().chain(ratios).collect()
}

fn row(label: &str, figures: &[f64]) -> String {
    let cells = String::from_iter(figures.iter().map(|it| format!(" {it:.1} |")));
    format!("| {label} |{cells}\n")
}

fn header(first: &str) -> String {
    let [a, b, c] = GPUS;
    format!("| Kernel | {first}, ms | {a}, times that | {b} | {c} |\n|---|--:|--:|--:|--:|\n")
}

fn slowdowns(criterion: &mut Criterion) -> String {
    let (mut table, mut rows) = (header("Native"), Vec::new());
    for benchmark in &BENCHMARKS {
        let mut runners = vec![("native".to_owned(), lazily(|| benchmark.native()))];
        runners
            .extend(GPUS.map(|arch| (arch.to_string(), lazily(move || benchmark.emulated(arch)))));
        if let Some(figures) = compare(criterion, benchmark.name, runners) {
            table += &row(benchmark.name, &figures);
            rows.push(figures);
        }
    }
    let mean =
        |gpu: usize| (rows.iter().map(|it| it[gpu].ln()).sum::<f64>() / rows.len() as f64).exp();
    table + &row("Geometric mean |", &[1, 2, 3].map(mean))
}

fn against_oclgrind(criterion: &mut Criterion) -> String {
    let runners = vec![
        (
            "gfx942".to_owned(),
            lazily(|| SMALL_PRODUCT.emulated(Arch::Gfx942)),
        ),
        ("Oclgrind".to_owned(), lazily(|| SMALL_PRODUCT.oclgrind())),
    ];
    let figures = compare(criterion, SMALL_PRODUCT.name, runners);
    figures
        .map(|it| format!("Oclgrind takes {:.0} times as long as gfx942.\n", it[1]))
        .unwrap_or_default()
}

const SIDE: usize = 1024;

fn sgemm() -> Runner {
    let source = format!(
        "#include <cblas.h>
         #include <stdio.h>
         #include <time.h>
         enum {{ N = {SIDE} }};
         float a[N * N], b[N * N], c[N * N];
         int main(void) {{
             for (int i = 0; i < N * N; i++) a[i] = b[i] = 1;
             clock_t start;
             for (int round = 0; round < 2; round++) {{
                 start = clock();
                 cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, N, N, N, 1, a, N, b, N, 0, c, N);
             }}
             printf(\"%f\", (double)(clock() - start) / CLOCKS_PER_SEC);
         }}"
    );
    let folder = tempfile::tempdir().unwrap();
    let options = ["-x", "c", "-O2", "-Wl,--no-as-needed", "-lopenblas"];
    clang(&options, &source, &folder.path().join("native"));
    timing_itself(folder)
}

/// Each wave makes a tile of 64 by 64, with the GPU's matrix instruction of side 16.
fn half_product(arch: Arch) -> Runner {
    // Besides, the halves that a lane gives it, and the sums that it gets.
    let (builtin, modifiers, halves, sums) = match arch {
        Arch::Gfx942 => ("mfma_f32_16x16x16f16", ", 0, 0, 0", 4, 4),
        Arch::Gfx1100 => ("wmma_f32_16x16x16_f16_w32", "", 16, 8),
        _ => ("wmma_f32_16x16x16_f16_w32_gfx12", "", 8, 8),
    };
    let lanes = arch.wave_size();
    let source = format!(
        r#"enum {{ N = {SIDE} }};
         typedef _Float16 Factor __attribute__((ext_vector_type({halves})));
         typedef float Sums __attribute__((ext_vector_type({sums})));
         #define EACH(i) _Pragma("unroll") for (int i = 0; i < 4; i++)
         __attribute__((amdgpu_flat_work_group_size({lanes}, {lanes})))
         KERNEL k(const _Float16 *a, const _Float16 *b, Sums *c) {{
             int row = BLOCK / (N / 64) * 64 + THREAD % 16, column = BLOCK % (N / 64) * 64 + THREAD % 16;
             Sums tile[4][4] = {{}};
             for (int k = THREAD / 16 * {halves} % 16, left = N / 16; left; k += 16, left--)
                 EACH(i) EACH(j) tile[i][j] = __builtin_amdgcn_{builtin}(
                     *(Factor *)&a[(row + 16 * i) * N + k], *(Factor *)&b[(column + 16 * j) * N + k], tile[i][j]{modifiers});
             EACH(i) EACH(j) c[(BLOCK * 16 + i * 4 + j) * {lanes} + THREAD] = tile[i][j];
         }}"#
    );
    let kernel = Kernel::compile(arch, "-O2", &source);
    let ones = vec![0x3c00_3c00; SIDE * SIDE];
    let arguments = [(); 3].map(|()| kernel.upload(&ones));
    let dispatch = kernel.dispatch((SIDE / 64).pow(2) as u32, lanes as u32, &arguments);
    Box::new(move || {
        let time = processor_time(|| kernel.run(&dispatch).unwrap());
        let product = kernel.download(arguments[2], SIDE * SIDE);
        assert!(product.iter().all(|&sum| sum == (SIDE as f32).to_bits()));
        time
    })
}

fn against_openblas(criterion: &mut Criterion) -> String {
    let name = "f16 product of side 1,024";
    let mut runners = vec![("sgemm".to_owned(), lazily(sgemm))];
    runners.extend(GPUS.map(|arch| (arch.to_string(), lazily(move || half_product(arch)))));
    let figures = compare(criterion, name, runners);
    figures
        .map(|it| header("OpenBLAS") + &row(name, &it))
        .unwrap_or_default()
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
        against_openblas(&mut criterion),
        against_oclgrind(&mut criterion),
        elapsed_time(&mut criterion),
    ];
    println!("\n{}", tables.join("\n"));
}
