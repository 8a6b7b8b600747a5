//! Sharing one test among many accesses must neither hide an error nor invent one.
//!
//! Seeded kernels read through loops and neighbouring indices of many shapes. With memory that fits
//! exactly none may be reported, and with one element missing at either end each must be, at its
//! own line. `HIPSAN_SEED` chooses other kernels.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use fastrand::Rng;
use hipsan_host::Record;
use hipsan_tests::hipsan_path;

const KERNELS: usize = 48;

/// One line of C++ that adds elements of `p` to `sum`.
fn body(rng: &mut Rng) -> String {
    let ty = ["int", "unsigned", "long", "short", "size_t"][rng.usize(..5)];
    let step = ["1", "1", "2", "3", "stride"][rng.usize(..5)];
    let scale = ["1", "1", "2", "stride", "-1", "-stride"][rng.usize(..6)];
    let own = format!("shift + {} * t", rng.i32(-2..=3));
    let neighbours: Vec<_> = (0..rng.usize(1..=3)).map(|_| rng.i32(-3..=3)).collect();
    let reads = |base: &str, index: &str| {
        let each = neighbours
            .iter()
            .map(|distance| format!("{base}[{index} + {distance}]"));
        each.collect::<Vec<_>>().join(" + ")
    };
    let condition = ["", "", "if (i % 3 != 1) ", "if (i + t < count) "][rng.usize(..4)];
    let indexed = format!(
        "{condition}sum += {};",
        reads("p", &format!("{own} + {scale} * i"))
    );
    match rng.usize(..6) {
        0 => format!("int i = 0; {indexed}"),
        1 => format!("for ({ty} i = count; i > 0; --i) {indexed}"),
        2 => format!("for ({ty} i = 0; i < count; i += {step}) {{ {indexed} if (i > t) break; }}"),
        3 => format!(
            "auto q = p + ({own}); for ({ty} i = 0; i < count; ++i, q = q + {scale}) {condition}sum += {};",
            reads("q", "0")
        ),
        _ => format!("for ({ty} i = 0; i < count; i += {step}) {indexed}"),
    }
}

/// The source, in which kernel `n`'s body is on line `n + 2`.
fn program(rng: &mut Rng) -> Result<String, std::fmt::Error> {
    let mut source = format!(
        "#include \"{}/planted/harness.h\"\n",
        env!("CARGO_MANIFEST_DIR")
    );
    let (mut kernels, mut launches) = (String::new(), String::new());
    let parameters = "int count, int stride, int shift";
    for n in 0..KERNELS {
        let head =
            format!("template <class P> __host__ __device__ int body{n}(P p, int t, {parameters})");
        writeln!(
            source,
            "{head} {{ int sum = 0; {} return sum; }}",
            body(rng)
        )?;
        let in_lds = rng.usize(..3) == 0;
        let memory = if in_lds { "lds" } else { "data" };
        writeln!(
            kernels,
            "__global__ void kernel{n}(int* data, {parameters}, int* out) {{"
        )?;
        writeln!(
            kernels,
            "  out[threadIdx.x] = body{n}(&{memory}[0], threadIdx.x, count, stride, shift); }}"
        )?;
        let (count, stride) = (rng.i32(9..40), rng.i32(1..5));
        writeln!(
            launches,
            "  launch(body{n}<Recorder>, kernel{n}, {count}, {stride}, {in_lds}, argv[1]);"
        )?;
    }
    Ok(format!(
        "{source}extern __shared__ int lds[];\n{kernels}int main(int, char** argv) {{\n{launches}}}\n"
    ))
}

#[test]
fn each_planted_error_is_found_and_nothing_else() -> anyhow::Result<()> {
    let seed = std::env::var("HIPSAN_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let folder = tempfile::tempdir()?;
    let source = program(&mut Rng::with_seed(seed))?;
    fs::write(folder.path().join("planted.hip"), &source)?;
    let hipsan = |arguments: &str| {
        anyhow::Ok(
            Command::new(hipsan_path()?)
                .args(arguments.split(' '))
                .current_dir(&folder)
                .output()?,
        )
    };
    let built = hipsan("cc --offload-arch=gfx942 -O2 planted.hip -o planted")?;
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );

    for (plant, status) in [("nothing", 0), ("before", 1), ("after", 1)] {
        let ran = hipsan(&format!(
            "run --device emulator --json found.jsonl -- ./planted {plant}"
        ))?;
        let mut found = BTreeSet::new();
        for line in fs::read_to_string(folder.path().join("found.jsonl"))?.lines() {
            if let Record::Finding { finding, .. } = serde_json::from_str(line)? {
                found.insert(finding.stack[0].line.unwrap_or(0) as usize);
            }
        }
        let planted: BTreeSet<_> = (2..KERNELS + 2).filter(|_| status == 1).collect();
        let text = |line: &usize| source.lines().nth(line.saturating_sub(1));
        let wrong: Vec<_> = found.symmetric_difference(&planted).map(text).collect();
        assert!(
            wrong.is_empty(),
            "with {plant} planted, seed {seed}: {wrong:#?}"
        );
        assert_eq!(
            ran.status.code(),
            Some(status),
            "{}",
            String::from_utf8_lossy(&ran.stderr)
        );
    }
    Ok(())
}
