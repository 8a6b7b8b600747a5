//! Damages good input at random, from a fixed seed, and gives it to each of hipsan's readers.
//!
//! The good inputs are left in `target/tmp/seeds`, where `./x fuzz` starts from them.

mod targets;

use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipsan_abi::access::Alignment;
use hipsan_abi::answers::{self, Question, Questions, Topic};
use hipsan_abi::finding::{Fault, Location, Origin};
use hipsan_abi::info::{self, Action, ModuleInfo, Position, PositionId, Site, StringId};
use hipsan_machine::side_table::Elf;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 2000;

#[derive(Clone, Debug)]
enum Damage {
    Byte(u8),
    /// A size, an offset or a count at one of its limits.
    Word(u64),
    Insert(String),
    Remove(usize),
    Truncate,
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let limits = [0, 1, u32::MAX.into(), 1 << 40, 1 << 63, u64::MAX];
        let texts = [
            "\n",
            "\"",
            "'",
            "\\",
            "%",
            "*",
            "-",
            "é",
            "\\u001b",
            "0",
            "99999999999999999",
        ];
        prop_oneof![
            4 => any::<u8>().prop_map(Self::Byte),
            3 => prop::sample::select(limits.to_vec()).prop_map(Self::Word),
            3 => prop::sample::select(texts.to_vec()).prop_map(|text| Self::Insert(text.into())),
            2 => (1..16_usize).prop_map(Self::Remove),
            1 => Just(Self::Truncate),
        ]
    }

    fn apply(self, bytes: &mut Vec<u8>, place: Index) {
        let at = place.index(bytes.len() + 1);
        let (at, removed, inserted) = match self {
            Self::Byte(byte) => (at, 1, vec![byte]),
            Self::Word(word) => (at & !7, 8, word.to_le_bytes().into()),
            Self::Insert(text) => (at, 0, text.into()),
            Self::Remove(count) => (at, count, Vec::new()),
            Self::Truncate => (at, bytes.len(), Vec::new()),
        };
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
}

fn seed_path(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("seeds")
        .join(name);
    fs::create_dir_all(&folder).unwrap();
    folder.join("good")
}

fn survives_damage(name: &str, target: fn(&[u8]) -> bool, good: &[u8]) {
    survives(name, target, good, |damages| damaged(good, damages));
}

fn damaged(good: &[u8], damages: Vec<(Damage, Index)>) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for (damage, place) in damages {
        damage.apply(&mut bytes, place);
    }
    bytes
}

/// Leaves the rest of the file where it is, so that the reader gets as far as `part`.
fn damaged_within(part: Range<usize>, good: &[u8], damages: Vec<(Damage, Index)>) -> Vec<u8> {
    let mut new = damaged(&good[part.clone()], damages);
    new.resize(part.len(), 0);
    [&good[..part.start], &new, &good[part.end..]].concat()
}

fn survives(
    name: &str,
    target: fn(&[u8]) -> bool,
    good: &[u8],
    damage: impl Fn(Vec<(Damage, Index)>) -> Vec<u8>,
) {
    assert!(target(good), "the good input was refused");
    fs::write(seed_path(name), good).unwrap();
    let seed = std::env::var("HIPSAN_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut runner = TestRunner::new(Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    });
    let accepted = Cell::new(0);
    let damages = prop::collection::vec((Damage::any(), any::<Index>()), 1..4);
    let outcome = runner.run(&damages, |damages| {
        accepted.set(accepted.get() + u32::from(target(&damage(damages))));
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
    // Otherwise the damage reaches only the first check, or none.
    assert!(
        (CASES / 50..CASES).contains(&accepted.get()),
        "{} accepted",
        accepted.get()
    );
}

#[test]
fn code_object() {
    let (source, path) = (
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("seed.hip"),
        seed_path("code_object"),
    );
    let kernel = "__attribute__((device)) int table[2], *last = table + 1;
        __attribute__((global)) void fill(int* out) { *out = *last; }";
    fs::write(&source, kernel).unwrap();
    for compression in ["--offload-compress", "--no-offload-compress"] {
        let mut hipsan = Command::new(hipsan_tests::hipsan_path().unwrap());
        hipsan.args("cc --genco --offload-arch=gfx942 -fno-hipsan -g -nogpuinc".split(' '));
        hipsan.arg(compression).arg(&source).arg("-o").arg(&path);
        assert!(hipsan.status().unwrap().success());
        let seed = fs::read(&path).unwrap();
        survives_damage("code_object", targets::code_object, &seed);
    }
}

#[test]
fn side_table() {
    let path = seed_path("side_table");
    let mut hipsan = Command::new(hipsan_tests::hipsan_path().unwrap());
    hipsan
        .args("cc --genco --no-gpu-bundle-output --offload-arch=gfx1100 -O2 -nogpuinc".split(' '));
    hipsan.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/parsers/side-table.hip"
    ));
    assert!(hipsan.arg("-o").arg(&path).status().unwrap().success());
    let good = fs::read(&path).unwrap();
    survives_damage("side_table", targets::side_table, &good);
    let elf = Elf::parse(&good[..]).unwrap();
    for name in [hipsan_abi::side_table::SECTION, ".debug_line", ".note"] {
        let (start, size) = elf.section_by_name(name).unwrap().file_range().unwrap();
        let part = start as usize..(start + size) as usize;
        survives("side_table", targets::side_table, &good, |damages| {
            damaged_within(part.clone(), &good, damages)
        });
    }
}

#[test]
fn findings_buffer() {
    let position = |inlined_at| Position {
        function: Some(StringId(0)),
        file: Some(StringId(1)),
        line: 7,
        column: 3,
        inlined_at,
    };
    let site = |position, action| Site {
        position: PositionId(position),
        action,
    };
    let member = info::Member {
        name: StringId(0),
        count: 4,
        element_bytes: 8,
        length: 8,
        access: info::MemberAccess::Write,
    };
    let info = ModuleInfo {
        strings: [
            "_Z4fillIdEvPT_",
            "/src/a.hip",
            "shift_out_of_bounds\t0 11 int\t0 10 unsigned",
        ]
        .map(Into::into)
        .into(),
        positions: vec![position(None), position(Some(PositionId(0)))],
        sites: vec![
            site(1, Action::Write),
            site(0, Action::Assert(Some(StringId(1)))),
            site(0, Action::Undefined(StringId(2))),
            site(0, Action::Index(member)),
        ],
        kernels: vec![kernel_with_questions()],
        objects: vec![info::Object {
            space: info::Space::Stack,
            name: Some(StringId(0)),
            declared: Some(PositionId(0)),
        }],
        ..ModuleInfo::default()
    };
    let mut words = [0; targets::RECORD_BYTES / size_of::<u64>()];
    words[1..5].copy_from_slice(&[Location::site(0, 0).0, 0x108, 4, Origin::Declared as u64]);
    words[13] = 2;
    for (fault, site) in [
        (Fault::OfSite, 2),
        (Fault::OfSite, 3),
        (Fault::OutOfBounds, 0),
    ] {
        words[..2].copy_from_slice(&[fault as u64, Location::site(0, site).0]);
        let good = [words.map(u64::to_le_bytes).as_flattened(), &info.encode()].concat();
        survives_damage("findings_buffer", targets::findings_buffer, &good);
    }
}

fn kernel_with_questions() -> info::Kernel {
    let mut questions = Questions::default();
    let indices = Topic::Indices {
        index: answers::Index::I32,
        scale: -12,
        constant: 4,
        length: 4,
    };
    for topic in [Topic::Reach, indices] {
        questions.ask(&[Question {
            pointer: 16,
            alignment: Alignment::new(4, 4),
            topic,
        }]);
    }
    let argument = |offset, size, form| info::Argument {
        name: "x".into(),
        offset,
        size,
        form,
    };
    info::Kernel {
        symbol: "fill".into(),
        is_partly_checked: false,
        parameters: vec![0..4, 8..32],
        arguments: vec![
            argument(0, 4, info::Form::Float),
            argument(8, 24, info::Form::Unknown),
        ],
        questions,
    }
}

#[test]
fn spirv() {
    let path = seed_path("spirv");
    let source = path.with_file_name("../spirv.hip");
    fs::write(
        &source,
        "__attribute__((global)) void clear(int* out) { *out = 0; }",
    )
    .unwrap();
    let mut hipsan = Command::new(hipsan_tests::hipsan_path().unwrap());
    hipsan
        .args("cc --genco --no-gpu-bundle-output --offload-arch=amdgcnspirv -nogpuinc".split(' '));
    assert!(
        hipsan
            .arg(source)
            .arg("-o")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    survives_damage("spirv", targets::spirv, &fs::read(path).unwrap());
}

#[test]
fn saved_report() {
    let good = include_bytes!("../../cli/tests/samples/schema-1.jsonl");
    survives_damage("saved_report", targets::saved_report, good);
}

#[test]
fn options() {
    let good = "--json 'r.%q{RANK}.%p' --log-file=\"a b%%\" --kernel '^f(int*)$' --skip-kernel _Z1gv \
        --suppressions known --check leak,align --redzone 4K --max-reports 10 --halt-on-error";
    survives_damage("options", targets::options, good.as_bytes());
}

#[test]
fn suppressions() {
    let good = include_bytes!("../../cli/tests/samples/suppressions.txt");
    survives_damage("suppressions", targets::suppressions, good);
}
