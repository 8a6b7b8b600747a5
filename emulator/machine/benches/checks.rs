//! What the emulator's checks cost: in time against plain emulation and against Oclgrind's checks,
//! and in shadow memory.
//!
//! Each kernel is one body of C, which is also OpenCL. For race, init and sync the plugin gives it a
//! side table and no bounds checks, whose instructions would only make the checks look cheaper.

mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/machine/support.rs"]
mod support;

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use common::{measure, processor_time};
use criterion::Criterion;
use hipsan_abi::checks::Selection;
use hipsan_abi::table::{Class, Record};
use hipsan_machine::{AddressSpace, Arch, Dispatch, Fill, Machine, Statistics, TableWriter};
use support::{Kernel, bytes_of, compile_to_file};

const THREADS: u32 = 256;
/// Oclgrind runs this fraction of each grid, and its time is scaled up.
const OCLGRIND_SHARE: u32 = 4;
const SPARSE_WORDS: u32 = 1 << 22;
const BINARY_ROUNDS: u32 = 30;

struct Benchmark {
    name: &'static str,
    blocks: u32,
    /// The sizes of `in` and `out` in words, all of which the kernel touches.
    words: [u32; 2],
    /// `n` is 256, and `id` counts the threads of the grid.
    body: &'static str,
}

const BENCHMARKS: [Benchmark; 7] = [
    Benchmark {
        name: "Matrix product",
        blocks: 64,
        words: [2 << 14, 1 << 14],
        body: "float sum = 0;
            n /= 2;
            for (int k = 0; k < n; k++) sum += in[id / n * n + k] * in[n * n + k * n + id % n];
            out[id] = sum;",
    },
    Benchmark {
        name: "Tiled matrix product",
        blocks: 64,
        words: [2 << 14, 1 << 14],
        body: "SHARED float a[256], b[256];
            int x = THREAD & 15, y = THREAD >> 4, row = (BLOCK >> 3) * 16 + y, column = (BLOCK & 7) * 16 + x;
            float sum = 0;
            n /= 2;
            for (int start = 0; start < n; start += 16) {
                a[THREAD] = in[row * n + start + x];
                b[THREAD] = in[n * n + (start + y) * n + column];
                SYNC();
                for (int k = 0; k < 16; k++) sum += a[y * 16 + k] * b[k * 16 + x];
                SYNC();
            }
            out[row * n + column] = sum;",
    },
    Benchmark {
        name: "Stencil",
        blocks: 2048,
        words: [(1 << 19) + 4096, 1 << 19],
        body: "int at = id + 8 * n;
            out[id] = 0.2f * (in[at] + in[at - 1] + in[at + 1] + in[at - 8 * n] + in[at + 8 * n]);",
    },
    Benchmark {
        name: "Reduction in LDS",
        blocks: 1024,
        words: [1 << 18, 1024],
        body: "SHARED float sums[256];
            sums[THREAD] = in[id];
            for (int active = n / 2; active; active /= 2) {
                SYNC();
                if (THREAD < active) sums[THREAD] += sums[THREAD + active];
            }
            if (THREAD == 0) out[BLOCK] = sums[0];",
    },
    Benchmark {
        name: "Collatz steps",
        blocks: 64,
        words: [0, 1 << 14],
        body: "int steps = 0;
            for (unsigned long x = id + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
            out[id] = steps;",
    },
    Benchmark {
        name: "Transpose, strided stores",
        blocks: 1024,
        words: [1 << 18, 1 << 18],
        body: "out[(id & 511) * 2 * n + (id >> 9)] = in[id] + 1;",
    },
    Benchmark {
        name: "Random gather",
        blocks: 1024,
        words: [1 << 16, 1 << 18],
        body: "out[id] = in[(id * 2654435761u >> 9) % (n * n)] + 1;",
    },
];

/// For the shadow alone. Each touches as many words as it says, of buffers that have [`SPARSE_WORDS`].
const SCATTERED: [Benchmark; 6] = [
    Benchmark {
        name: "Each word stored once, in random order",
        blocks: 4096,
        words: [0, 1 << 20],
        body: "out[id * 2654435761u % (1 << 20)] = id;",
    },
    Benchmark {
        name: "Each word read by eight blocks, in random order",
        blocks: 8192,
        words: [1 << 18, 0],
        body: "if (in[id * 2654435761u % (1 << 18)] == 7) *out = 1;",
    },
    Benchmark {
        name: "Each word updated atomically by eight blocks",
        blocks: 8192,
        words: [0, 1 << 18],
        body: "__atomic_fetch_add((int *)out + id * 2654435761u % (1 << 18), 1, __ATOMIC_RELAXED);",
    },
    Benchmark {
        name: "The same, with the results used",
        blocks: 8192,
        words: [0, 1 << 18],
        body: "if (__atomic_fetch_add((int *)out + id * 2654435761u % (1 << 18), 1, __ATOMIC_RELAXED) == 7) *(float *)in = 1;",
    },
    Benchmark {
        name: "One word stored in each line of 64 bytes",
        blocks: 1024,
        words: [0, 1 << 18],
        body: "out[id * 2654435761u % (1 << 18) * 16] = id;",
    },
    Benchmark {
        name: "One word stored in each KiB",
        blocks: 64,
        words: [0, 1 << 14],
        body: "out[id * 2654435761u % (1 << 14) * 256] = id;",
    },
];

const OFF: Selection = Selection {
    race: false,
    strict: false,
    init: false,
    sync: false,
};
/// Each with the option of Oclgrind's that does the same.
const CHECKS: [(&str, Selection, Option<&str>); 4] = [
    (
        "race",
        Selection { race: true, ..OFF },
        Some("--data-races"),
    ),
    (
        "init",
        Selection { init: true, ..OFF },
        Some("--uninitialized"),
    ),
    ("sync", Selection { sync: true, ..OFF }, None),
    (
        "all",
        Selection {
            race: true,
            init: true,
            sync: true,
            ..OFF
        },
        None,
    ),
];

impl Benchmark {
    fn compile(&self, arch: Arch) -> Vec<u8> {
        let plugin =
            Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release/libhipsan_plugin.so");
        assert!(plugin.exists(), "run `./x build` first");
        let plugin = format!("-fpass-plugin={}", plugin.display());
        compile_to_file(arch, &["-O2", "-g", &plugin], &self.source())
    }

    fn source(&self) -> String {
        format!(
            "KERNEL k(const float *in, float *out, int n) {{ int id = BLOCK * {THREADS} + THREAD; {} }}",
            self.body
        )
    }

    /// The shortest times of a build without the plugin, run in turns as it is and with its bounds
    /// checked.
    fn as_binary(&self, arch: Arch) -> [Duration; 2] {
        let file = compile_to_file(arch, &["-O2"], &self.source());
        let (kernel, dispatch, buffers) = self.prepare(arch, &file, OFF);
        let table = TableWriter::new(kernel.machine.memory());
        let sizes = self.words.map(|words| 4 * u64::from(words));
        let of_launch = [dispatch.kernarg, dispatch.packet, kernel.object.range.start];
        let all = buffers
            .into_iter()
            .zip(sizes)
            .chain(of_launch.map(|it| (it, 4096)));
        for (base, size) in all {
            table.add(
                Record::new(base, size, Class::Live),
                base..base + size + 256,
            );
        }
        let mut best = [Duration::MAX; 2];
        for _ in 0..BINARY_ROUNDS {
            for (best, root) in best.iter_mut().zip([0, table.root]) {
                kernel.machine.check_bounds(root);
                *best = processor_time(|| kernel.run(&dispatch).unwrap()).min(*best);
            }
        }
        best
    }

    /// Returns the shortest time of a launch, and the statistics of the last.
    fn emulate(
        &self,
        criterion: &mut Criterion,
        arch: Arch,
        file: &[u8],
        name: &str,
        selection: Selection,
    ) -> Option<(f64, Statistics)> {
        let (kernel, dispatch, _) = self.prepare(arch, file, selection);
        let mut statistics = Statistics::default();
        let run = || processor_time(|| statistics = kernel.run(&dispatch).unwrap());
        let time = measure(criterion, self.name, &format!("{arch} {name}"), run)?;
        Some((time, statistics))
    }

    /// With the addresses of `in` and `out`.
    fn prepare(
        &self,
        arch: Arch,
        file: &[u8],
        selection: Selection,
    ) -> (Kernel, Dispatch, [u64; 2]) {
        let machine = Machine::new(arch, AddressSpace::default());
        machine.start_checks(selection, Box::new(|_, finding, _| panic!("{finding:?}")));
        let kernel = Kernel::load_into(machine, file);
        // Varied values, since the init check looks closer at some.
        let input = (0..self.words[0]).map(|index| (index as f32).sin().to_bits());
        let [from, to] = self.words.map(|words| {
            kernel
                .machine
                .allocate(u64::from(words) * 4, Fill::Pattern)
                .unwrap()
        });
        kernel
            .machine
            .write(from, &bytes_of(&input.collect::<Vec<_>>()))
            .unwrap();
        let dispatch = kernel.dispatch(self.blocks, THREADS, &[from, to, 256]);
        (kernel, dispatch, [from, to])
    }

    /// In milliseconds. A run of one workgroup is subtracted, for start-up and compilation.
    fn oclgrind(&self, option: &str) -> f64 {
        let source = format!(
            "#define SHARED local
             #define THREAD (int)get_local_id(0)
             #define BLOCK (int)get_group_id(0)
             #define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
             kernel void k(global const float *in, global float *out, int n) {{
                 int id = get_global_id(0); {}
             }}",
            self.body
        );
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("k.cl"), source).unwrap();
        let [from, to] = self
            .words
            .map(|words| format!("<size={} fill=1>", 4 * words.max(1)));
        let simulate = |blocks: u32| {
            let launch = format!(
                "k.cl\nk\n{} 1 1\n{THREADS} 1 1\n{from}\n{to}\n<size=4>\n256\n",
                blocks * THREADS
            );
            fs::write(folder.path().join("k.sim"), launch).unwrap();
            let mut command = Command::new("oclgrind-kernel");
            command
                .args([option, "--num-threads", "1", "k.sim"])
                .current_dir(&folder);
            processor_time(|| {
                // It exits with 0 even after giving up on an instruction.
                let ran = command.output().expect("oclgrind-kernel is needed");
                assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
            })
        };
        let part: Duration = simulate(self.blocks / OCLGRIND_SHARE + 1).saturating_sub(simulate(1));
        part.as_secs_f64() * 1e3 * f64::from(OCLGRIND_SHARE)
    }

    /// Each check's cost is multiplied into `products`.
    fn rows(&self, criterion: &mut Criterion, products: &mut [f64; CHECKS.len()]) -> String {
        let (mut rows, mut peers) = (String::new(), [None; CHECKS.len()]);
        for arch in [Arch::Gfx942, Arch::Gfx1100] {
            let file = self.compile(arch);
            let plain = self.emulate(criterion, arch, &file, "plain", OFF);
            let checked = CHECKS
                .map(|(name, selection, _)| self.emulate(criterion, arch, &file, name, selection));
            let Some((plain, _)) = plain else {
                continue;
            };
            let (mut costs, mut leads, mut shadows) = (String::new(), String::new(), String::new());
            for (index, (_, _, option)) in CHECKS.into_iter().enumerate() {
                let ((time, statistics), peer) =
                    (checked[index].unwrap_or_default(), &mut peers[index]);
                products[index] *= time / plain;
                costs += &format!(" {:.1} |", time / plain);
                if let Some(option) = option {
                    let shadow = statistics.race_shadow() + statistics.init_shadow();
                    leads += &format!(
                        " {:.0} |",
                        *peer.get_or_insert_with(|| self.oclgrind(option)) / time
                    );
                    shadows += &format!(
                        " {:.2} |",
                        shadow as f64 / f64::from(4 * (self.words[0] + self.words[1]))
                    );
                }
            }
            rows += &format!(
                "| {} | {arch} | {plain:.1} |{costs}{leads}{shadows}\n",
                self.name
            );
        }
        rows
    }
}

fn binaries() -> String {
    let mut table = "| Kernel | gfx942, plain ms | Times plain | gfx1100, plain ms | Times plain |\n|---|---|---|---|---|\n".to_owned();
    let mut means = [1.0; 2];
    for benchmark in &BENCHMARKS {
        table += &format!("| {} |", benchmark.name);
        for (arch, mean) in [Arch::Gfx942, Arch::Gfx1100].into_iter().zip(&mut means) {
            let [plain, checked] = benchmark.as_binary(arch).map(|it| it.as_secs_f64() * 1e3);
            *mean *= (checked / plain).powf(1.0 / BENCHMARKS.len() as f64);
            table += &format!(" {plain:.1} | {:.2} |", checked / plain);
        }
        table += "\n";
    }
    table + &format!("| Geometric mean | | {:.2} | | {:.2} |", means[0], means[1])
}

fn scattered() -> String {
    let mut table =
        "| Kernel | gfx942, race shadow per byte | gfx1100 |\n|---|--:|--:|\n".to_owned();
    for benchmark in &SCATTERED {
        let roomy = Benchmark {
            words: [SPARSE_WORDS; 2],
            ..*benchmark
        };
        let [first, second] = [Arch::Gfx942, Arch::Gfx1100].map(|arch| {
            let (kernel, dispatch, _) = roomy.prepare(arch, &roomy.compile(arch), CHECKS[0].1);
            let shadow = kernel.run(&dispatch).unwrap().race_shadow();
            shadow as f64 / f64::from(4 * benchmark.words.iter().sum::<u32>())
        });
        table += &format!("| {} | {first:.1} | {second:.1} |\n", benchmark.name);
    }
    table
}

#[allow(
    unsafe_code,
    reason = "the plugin takes its passes from the environment"
)]
fn main() {
    // SAFETY: there is no other thread yet.
    unsafe { env::set_var("HIPSAN_PASSES", "trap") };
    for (name, table) in [
        ("binaries", binaries as fn() -> String),
        ("scattered", scattered),
    ] {
        if env::args()
            .skip(1)
            .all(|it| it.starts_with("--") || it == name)
        {
            println!("{}\n", table());
        }
    }
    let mut criterion = common::criterion();
    let mut products = [1.0; CHECKS.len()];
    let rows: String = BENCHMARKS
        .iter()
        .map(|benchmark| benchmark.rows(&mut criterion, &mut products))
        .collect();
    let mean = |product: f64| format!(" {:.1} |", product.powf(0.5 / BENCHMARKS.len() as f64));
    let means = String::from_iter(products.map(mean));
    println!(
        "\n| Kernel | GPU | Plain, ms | race, times plain | init | sync | all | race, times faster than Oclgrind | init \
         | race, shadow per byte | init |\n{}|\n{rows}| Geometric mean | | |{means} | | | |",
        "|---".repeat(11)
    );
}
