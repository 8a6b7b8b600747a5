//! What the runtime costs on the host: each call plain and checked, device memory, and decoding.
//!
//! `cargo bench -p hipsan-runtime --features bench`, after `./x build`. It uses a GPU if there is
//! one. On the emulator the difference between plain and checked is the runtime's own work and the
//! emulator's for red zones, without the round trips that writing a real device's tables takes.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use hipsan_abi::finding::{Fault, Location, Origin, Record};
use hipsan_abi::info::{Action, ModuleInfo, Position, PositionId, Site, StringId};
use hipsan_host::decode::{self, Program};
use hipsan_host::{Object, Space};
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/calls.hip");
/// Setting up takes far longer than one call, so each turn is the mean of this many.
const BATCH: u64 = 500;
const TURNS: usize = 151;
const BLOCK_BYTES: u64 = 1000;
const BUILDS: [&str; 2] = ["plain", "checked"];
/// `hipsan run` preloads the runtime, and then the emulator if it is used.
const WITHOUT_RUNTIME: &str =
    r#"case $LD_PRELOAD in *:*) LD_PRELOAD=${LD_PRELOAD#*:};; *) LD_PRELOAD=;; esac; exec "$0""#;

fn hipsan() -> Command {
    let bench = std::env::current_exe().unwrap();
    Command::new(bench.parent().unwrap().with_file_name("hipsan"))
}

fn build() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for build in BUILDS {
        let mut cc = hipsan();
        cc.args(["cc", "-O2", SOURCE, "-o"])
            .arg(folder.path().join(build));
        let status = cc
            .args((build == "plain").then_some("-fno-hipsan"))
            .status();
        assert!(status.expect("`./x build` builds hipsan").success());
    }
    folder
}

/// `calls.hip`, waiting for requests.
struct Subject {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Subject {
    fn start(folder: &Path, build: &str) -> Self {
        let program = folder.join(build);
        let mut run = hipsan();
        // A small quarantine is soon full, so that each free also gives an older block back.
        run.args(["run", "--quarantine", "1M", "--"]);
        if build == "plain" {
            run.args(["sh", "-c", WITHOUT_RUNTIME]);
        }
        run.arg(program)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = run.stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self { child, answers }
    }

    fn ask(&mut self, request: &str, count: u64, size: u64) -> u64 {
        writeln!(
            self.child.stdin.as_ref().unwrap(),
            "{request} {count} {size}"
        )
        .unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim().parse().expect("the program has failed")
    }

    fn microseconds(&mut self, request: &str) -> f64 {
        self.ask(request, BATCH, BLOCK_BYTES) as f64 / (1000 * BATCH) as f64
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.child.wait();
    }
}

/// Prints the median times of one call, and the median of their ratios. The builds take short turns,
/// since the machine's speed drifts.
fn compare(subjects: &mut [Subject; 2], request: &str, remark: &str) {
    let mut turn = |_| subjects.each_mut().map(|it| it.microseconds(request));
    let turns = Vec::from_iter((0..TURNS).map(&mut turn));
    let median = |figure: fn(&[f64; 2]) -> f64| {
        let mut figures = Vec::from_iter(turns.iter().map(figure));
        *figures.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1
    };
    println!(
        "{:<24} {:>9.1} {:>9.1} {:>9.2}",
        format!("{request}{remark}"),
        median(|[plain, _]| *plain),
        median(|[_, checked]| *checked),
        median(|[plain, checked]| checked / plain)
    );
}

fn calls(_: &mut Criterion) {
    let folder = build();
    let mut subjects = BUILDS.map(|build| Subject::start(folder.path(), build));
    println!("microseconds for a call: plain, checked, ratio");
    for request in ["launch", "upload", "malloc", "free"] {
        compare(&mut subjects, request, "");
    }
    // They take 1.6 GiB in the two processes together.
    for subject in &mut subjects {
        subject.ask("hold", 200_000, BLOCK_BYTES);
    }
    for request in ["malloc", "free"] {
        compare(&mut subjects, request, ", 200,000 live");
    }
    drop(subjects);
    println!("device memory in MiB, quarantine aside: blocks, bytes each, plain, checked");
    for (count, size) in [
        (1, 1000),
        (2000, 1 << 20),
        (100_000, 4096),
        (1_000_000, 1000),
    ] {
        let [plain, checked] =
            BUILDS.map(|build| Subject::start(folder.path(), build).ask("hold", count, size));
        let mebibytes = |bytes| bytes as f64 / f64::from(1 << 20);
        println!(
            "{count:>9} {size:>9} {:>9.1} {:>9.1}",
            mebibytes(plain),
            mebibytes(checked)
        );
    }
}

struct OneModule(ModuleInfo);

impl Program for OneModule {
    fn module(&self, _: u32) -> Option<&ModuleInfo> {
        Some(&self.0)
    }

    fn object_at(&self, _: u64, _: u64) -> Option<Object> {
        Some(Object::new(Space::Device, 4000, 0))
    }
}

/// An overflow four calls deep, each inlined once, from its record to a finding.
fn decoding(criterion: &mut Criterion) {
    let position = |inlined_at| Position {
        function: Some(StringId(0)),
        file: Some(StringId(1)),
        line: 9,
        column: 10,
        inlined_at,
    };
    let site = Site {
        position: PositionId(1),
        action: Action::Write,
    };
    let program = OneModule(ModuleInfo {
        strings: vec!["_ZN6solver5scaleIfEEvPT_i".into(), "/src/scale.hip".into()],
        positions: vec![position(None), position(Some(PositionId(0)))],
        sites: vec![site],
        ..ModuleInfo::default()
    });
    let record = Record {
        fault: Fault::OutOfBounds as u32,
        location: Location::site(0, 0),
        origin: Origin::Table as u32,
        caller_count: 3,
        ..Record::EMPTY
    };
    criterion.bench_function("decode", |bencher| {
        bencher.iter(|| decode::finding(black_box(&record), &program).unwrap());
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = calls, decoding
}
criterion_main!(benches);
