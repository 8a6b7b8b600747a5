//! How much slower than native code the machine runs four kinds of kernel.
//!
//! Each kernel is one C function. It is compiled for the GPU, and as scalar code for the host,
//! where a loop calls it for each thread. `taskset` chooses how many cores the machine may use.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/machine/support.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use hipsan_machine::Arch;
use support::{Kernel, clang, pipe};

const THREADS: u32 = 256;
const REPEATS: u32 = 5;

struct Benchmark {
    name: &'static str,
    blocks: u32,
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
        device: "float sum = 0;
            for (int k = 0; k < n; k++) sum += in[id / n * n + k] * in[n * n + k * n + id % n];
            out[id] = sum;",
        host: None,
    },
    Benchmark {
        name: "5-point stencil 2048x2046",
        blocks: 8 * 2046,
        device: "id += 8 * n;
            out[id] = 0.2f * (in[id] + in[id - 1] + in[id + 1] + in[id - 8 * n] + in[id + 8 * n]);",
        host: None,
    },
    Benchmark {
        name: "reduction of 4M, with barriers",
        blocks: 16384,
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
        device: "int steps = 0;
            for (unsigned long x = id + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
            out[id] = steps;",
        host: None,
    },
];

impl Benchmark {
    /// The best processor time in seconds.
    fn native(&self) -> f64 {
        let source = format!(
            "#include <stdio.h>
             #include <time.h>
             float in[{FLOATS}], out[{FLOATS}];
             volatile int width = {THREADS};
             int main(void) {{
                 for (int i = 0; i < {FLOATS}; i++) in[i] = 1;
                 clock_t best = -1u;
                 for (int repeat = 0, n = width; repeat < {REPEATS}; repeat++) {{
                     clock_t start = clock();
                     for (int thread = 0; thread < {}; thread++) {{ int id = thread; {} }}
                     if (clock() - start < best) best = clock() - start;
                 }}
                 printf(\"%f\", (double)best / CLOCKS_PER_SEC);
             }}",
            self.blocks * THREADS,
            self.host.unwrap_or(self.device),
        );
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("native");
        clang(
            &["-x", "c", "-O2", "-fno-vectorize", "-fno-slp-vectorize"],
            &source,
            &path,
        );
        String::from_utf8(pipe(&mut Command::new(path), &[]))
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The best processor time and elapsed time in seconds, and the instructions of one launch.
    fn emulated(&self, arch: Arch) -> (f64, f64, u64) {
        let source = format!(
            "KERNEL k(const float *in, float *out, int n) {{ int id = BLOCK * {THREADS} + THREAD; {} }}",
            self.device
        );
        let kernel = Kernel::compile(arch, "-O2", &source);
        let ones = vec![1f32.to_bits(); FLOATS];
        let arguments = [kernel.upload(&ones), kernel.upload(&ones), THREADS.into()];
        let dispatch = kernel.dispatch(self.blocks, THREADS, &arguments);
        let (mut cpu, mut elapsed, mut instructions) = (f64::INFINITY, f64::INFINITY, 0);
        for _ in 0..REPEATS {
            let (start, cpu_start) = (Instant::now(), cpu_seconds());
            instructions = kernel.run(&dispatch).unwrap().instructions();
            elapsed = elapsed.min(start.elapsed().as_secs_f64());
            cpu = cpu.min(cpu_seconds() - cpu_start);
        }
        (cpu, elapsed, instructions)
    }
}

/// The processor time of all threads so far.
#[allow(unsafe_code, reason = "the standard library has no such clock")]
fn cpu_seconds() -> f64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

fn main() {
    println!(
        "| Kernel | Architecture | Native, ms | Emulated, ms | Ratio | ns per instruction | Elapsed, ms |"
    );
    println!("|---|---|---|---|---|---|---|");
    for benchmark in BENCHMARKS {
        let native = benchmark.native();
        for arch in [Arch::Gfx942, Arch::Gfx1100] {
            let (emulated, elapsed, instructions) = benchmark.emulated(arch);
            println!(
                "| {} | {arch} | {:.1} | {:.1} | {:.1} | {:.1} | {:.1} |",
                benchmark.name,
                native * 1e3,
                emulated * 1e3,
                emulated / native,
                emulated * 1e9 / instructions as f64,
                elapsed * 1e3,
            );
        }
    }
}
