//! Random C programs must give the same bits on the host, on each architecture, and on the reference machine.
//!
//! `HIPSAN_SEEDS=100..2000` runs other seeds than the usual few.

use std::fmt::Write;
use std::process::Command;

use hipsan_machine::{AddressSpace, Arch, Machine};

use crate::support::{Kernel, Random, bytes_of, clang, compile_to_file, pipe, words_of};

const THREADS: usize = 192;
/// Words that each thread reads, and then overwrites.
const WORDS: usize = 32;
const VARIABLES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Unsigned,
    Signed,
    Float,
}

/// A C type: its name, its width in bits, and its class.
type Type = (&'static str, u32, Class);

const TYPES: [Type; 11] = [
    ("u32", 32, Class::Unsigned),
    ("i32", 32, Class::Signed),
    ("u64", 64, Class::Unsigned),
    ("i64", 64, Class::Signed),
    ("u16", 16, Class::Unsigned),
    ("i16", 16, Class::Signed),
    ("u8", 8, Class::Unsigned),
    ("i8", 8, Class::Signed),
    ("f32", 32, Class::Float),
    ("f64", 64, Class::Float),
    ("f16", 16, Class::Float),
];

/// Nothing here is undefined, and nothing shows which NaN a result is.
const HELPERS: &str = "
typedef unsigned u32; typedef int i32; typedef unsigned long u64; typedef long i64;
typedef unsigned short u16; typedef short i16; typedef unsigned char u8; typedef signed char i8;
typedef float f32; typedef double f64; typedef _Float16 f16;
#define BITS(float, bits) \\
    static float to_##float(bits b) { union { bits b; float f; } u = { .b = b }; return u.f; } \\
    static bits of_##float(float f) { union { bits b; float f; } u = { .f = f }; return f != f ? 1 : u.b; }
BITS(f32, u32) BITS(f64, u64) BITS(f16, u16)
#define DIVIDE(T) \\
    static T div_##T(T a, T b) { return b == 0 || b == (T)-1 ? a : a / b; } \\
    static T rem_##T(T a, T b) { return b == 0 || b == (T)-1 ? a : a % b; }
DIVIDE(u32) DIVIDE(i32) DIVIDE(u64) DIVIDE(i64) DIVIDE(u16) DIVIDE(i16) DIVIDE(u8) DIVIDE(i8)
#define TRUNCATE(T) \\
    static i64 long_##T(T a) { return a > -9e18 && a < 9e18 ? (i64)a : 7; } \\
    static i32 int_##T(T a) { return a > -2e9 && a < 2e9 ? (i32)a : 7; }
TRUNCATE(f32) TRUNCATE(f64) TRUNCATE(f16)
static __attribute__((noinline)) u32 stir(u8 *bytes, u32 at) { return bytes[at % 24] += at; }
";

struct Generator {
    random: Random,
}

impl Generator {
    fn variable(&mut self, (name, ..): Type) -> String {
        format!("{name}_{}", self.random.below(VARIABLES))
    }

    fn constant(&mut self, (name, _, class): Type) -> String {
        if class == Class::Float {
            let text = self.random.pick(&[
                "0.5", "-1.0", "2.0", "4.0", "3.25", "-0.1", "100.0", "1e-3", "0.0",
            ]);
            return format!("(({name}){text})");
        }
        let any = self.random.next();
        format!(
            "(({name}){}ul)",
            self.random.pick(&[
                1,
                3,
                8,
                16,
                255,
                0xff00,
                0xffff,
                0xff_ffff,
                u64::MAX,
                1 << 31,
                any
            ])
        )
    }

    fn condition(&mut self, depth: u32) -> String {
        let of = self.random.pick(&TYPES);
        let relation = self.random.pick(&["<", "<=", "==", "!=", ">", ">="]);
        let not = self.random.pick(&["", "!"]);
        format!(
            "{not}({} {relation} {})",
            self.expression(of, depth),
            self.expression(of, depth)
        )
    }

    fn conversion(&mut self, to: Type, depth: u32) -> String {
        let from = self.random.pick(&TYPES);
        let value = self.expression(from, depth);
        match (from, to) {
            ((name, _, Class::Float), (_, _, Class::Signed | Class::Unsigned)) => {
                format!("{}_{name}({value})", self.random.pick(&["int", "long"]))
            }
            // Targets differ in whether they round once or twice on the way to a half.
            (_, ("f16", ..)) => format!("to_f32(of_f32({value}))"),
            _ => value,
        }
    }

    fn integer_operation(&mut self, of: Type, depth: u32) -> String {
        let (name, bits, _) = of;
        let [a, b, c] = [(); 3].map(|()| self.expression(of, depth));
        let (mask, wide) = (bits - 1, if bits == 64 { "u64" } else { "u32" });
        match self.random.below(16) {
            0..5 => format!(
                "{a} {} {b}",
                self.random.pick(&["+", "-", "*", "&", "|", "^"])
            ),
            5 => format!("({wide}){a} << ({b} & {mask})"),
            6 => format!("{a} >> ({b} & {mask})"),
            7 => format!("{}_{name}({a}, {b})", self.random.pick(&["div", "rem"])),
            8 => format!(
                "__builtin_elementwise_{}({a}, {b})",
                self.random.pick(&["min", "max", "add_sat", "sub_sat"])
            ),
            9 => format!("{a} * {b} + {c}"),
            10 => format!("({a} & {c}) | ({b} & ~{c})"),
            11 => format!(
                "__builtin_{}((u{bits}){a}, 77)",
                self.random.pick(&["clzg", "ctzg"])
            ),
            12 => format!("__builtin_popcountg((u{bits}){a}) + __builtin_bitreverse{bits}({b})"),
            13 => format!("__builtin_rotateleft{bits}({a}, {b})"),
            14 => format!(
                "({a} >> {}) & {}",
                self.random.below(bits as usize),
                self.random.pick(&[1, 15, 255, 0xffff])
            ),
            _ => format!("__builtin_bswap32({a}) + (u32)((u64)(u32){b} * (u32){c} >> 32)"),
        }
    }

    fn float_operation(&mut self, of: Type, depth: u32) -> String {
        let [a, b, c] = [(); 3].map(|()| self.expression(of, depth));
        match self.random.below(9) {
            0..5 => format!("{a} {} {b}", self.random.pick(&["+", "-", "*", "/"])),
            5 => format!("-{a}"),
            6 if of.1 > 16 => format!("__builtin_elementwise_fma({a}, {b}, {c})"),
            7 if of.1 > 16 => format!("__builtin_elementwise_sqrt({a})"),
            _ => format!(
                "__builtin_elementwise_{}({a})",
                self.random.pick(&["abs", "floor", "ceil", "trunc", "rint"])
            ),
        }
    }

    fn expression(&mut self, of: Type, depth: u32) -> String {
        let text = match self.random.below(12) {
            0 => self.constant(of),
            // The same in every lane, so that it is computed with scalar instructions.
            1 => format!("(i32)(uniform * {} >> 5) % 2000", self.random.next() as u32),
            _ if depth == 0 => self.variable(of),
            2 | 3 => self.conversion(of, depth - 1),
            4 => format!(
                "{} ? {} : {}",
                self.condition(depth - 1),
                self.expression(of, depth - 1),
                self.expression(of, depth - 1)
            ),
            _ if of.2 == Class::Float => self.float_operation(of, depth - 1),
            _ => self.integer_operation(of, depth - 1),
        };
        format!("(({})({text}))", of.0)
    }

    fn statements(&mut self, count: usize, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let (of, word) = (self.random.pick(&TYPES), self.expression(TYPES[0], 1));
        match self.random.below(if depth == 0 { 8 } else { 12 }) {
            0 => format!("table[{word} % 6] ^= {};\n", self.expression(TYPES[0], 2)),
            1 => format!("u32_0 += table[{word} % 6] + stir(bytes, u32_1);\n"),
            2 => format!(
                "uniform = uniform * {} + (uniform >> {}) / 3;\n",
                self.random.next(),
                self.random.below(64)
            ),
            3..8 => format!("{} += {};\n", self.variable(of), self.expression(of, 3)),
            8 | 9 => format!(
                "if ({}) {{\n{}}} else {{\n{}}}\n",
                self.condition(1),
                self.statements(2, depth - 1),
                self.statements(2, depth - 1)
            ),
            10 => format!(
                "for (u32 i = {word} % 5; i; i--) {{\n{}if ({}) break;\n}}\n",
                self.statements(3, depth - 1),
                self.condition(1)
            ),
            _ => {
                let cases: String = (0..4)
                    .map(|case| format!("case {case}: {} break;\n", self.statement(depth - 1)))
                    .collect();
                format!("switch ({word} % 5) {{\n{cases}}}\n")
            }
        }
    }

    /// `static void body(u32 *words, u64 uniform)`.
    fn program(&mut self) -> String {
        let (mut before, mut after, mut next) = (String::new(), String::new(), 0);
        for (name, bits, class) in TYPES {
            for index in 0..VARIABLES {
                let raw = if bits == 64 {
                    format!("words[{next}] | (u64)words[{next} + 1] << 32")
                } else {
                    format!("words[{next}]")
                };
                let (value, result) = match class {
                    Class::Float => (
                        format!("to_{name}({raw})"),
                        format!("of_{name}({name}_{index})"),
                    ),
                    _ => (raw, format!("{name}_{index}")),
                };
                writeln!(before, "{name} {name}_{index} = {value};").unwrap();
                for part in 0..bits.div_ceil(32) {
                    writeln!(after, "words[{next}] = (u64){result} >> {};", part * 32).unwrap();
                    next += 1;
                }
            }
        }
        format!(
            "{HELPERS} static void body(u32 *words, u64 uniform) {{
             u32 table[6] = {{1, 2, 3, 4, 5, 6}}; u8 bytes[24];
             for (int i = 0; i < 24; i++) bytes[i] = i;
             {before}{}{after} words[30] = uniform; words[31] = table[u32_0 % 6]; }}",
            self.statements(14, 2)
        )
    }

    fn input(&mut self) -> u32 {
        let any = self.random.next() as u32;
        let near_one = any & 0x81ff_83ff | 0x3e00_3c00;
        self.random.pick(&[
            any,
            any,
            near_one,
            near_one,
            near_one,
            any & 0xff,
            0,
            u32::MAX,
            1 << 31,
            0x7f80_0000,
        ])
    }
}

fn on_host(program: &str, seed: u64, input: &[u32]) -> Vec<u32> {
    let source = format!(
        "#include <stdio.h>\n{program}
         int main(void) {{
             u32 words[{WORDS}];
             while (fread(words, sizeof words, 1, stdin)) body(words, {seed}), fwrite(words, sizeof words, 1, stdout);
         }}"
    );
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("host");
    // compiler-rt need not be installed, so halves are converted by the processor.
    let native = if cfg!(target_arch = "x86_64") {
        "-mf16c"
    } else {
        "-w"
    };
    let options = [
        "-x",
        "c",
        "-w",
        "-O1",
        "-fwrapv",
        "-ffp-contract=off",
        "-fexcess-precision=16",
        native,
        "-Wl,--no-as-needed",
        "-lm",
    ];
    clang(&options, &source, &path);
    words_of(&pipe(&mut Command::new(path), &bytes_of(input)))
}

fn check_seed(seed: u64) {
    let mut generator = Generator {
        random: Random(seed),
    };
    let program = generator.program();
    let input: Vec<u32> = (0..THREADS * WORDS).map(|_| generator.input()).collect();
    let expected = on_host(&program, seed, &input);
    assert_eq!(expected.len(), input.len());

    let source = format!(
        "{program} KERNEL k(u32 *words, u64 uniform) {{ body(words + THREAD * {WORDS}, uniform); }}"
    );
    let optimisation = ["-O2", "-O0", "-O3", "-O1"][seed as usize % 4];
    for arch in Arch::DISTINCT {
        let file = compile_to_file(arch, &[optimisation, "-w", "-fwrapv"], &source);
        let run = |machine: Machine| {
            let kernel = Kernel::load_into(machine, &file);
            let words = kernel.upload(&input);
            let outcome = kernel.run(&kernel.dispatch(1, THREADS as u32, &[words, seed]));
            let statistics = outcome.unwrap_or_else(|fault| {
                panic!("{source}\nseed {seed} on {arch} at {optimisation}: {fault}")
            });
            (kernel.download(words, input.len()), statistics)
        };
        let machine = || Machine::new(arch, AddressSpace::default());
        let outcome = run(machine());
        assert!(
            outcome == run(machine().into_reference()),
            "{source}\nseed {seed} on {arch} at {optimisation} differs from the reference"
        );
        for (index, (got, expected)) in outcome.0.iter().zip(&expected).enumerate() {
            assert!(
                got == expected,
                "{source}\nseed {seed} on {arch} at {optimisation}: word {} of thread {} is {got:#x}, not {expected:#x}",
                index % WORDS,
                index / WORDS,
            );
        }
    }
}

#[test]
fn random_programs_agree_with_the_host() {
    let seeds = std::env::var("HIPSAN_SEEDS").unwrap_or_else(|_| "0..8".to_owned());
    let (first, end) = seeds.split_once("..").expect("HIPSAN_SEEDS is FIRST..END");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check_seed);
}

#[test]
fn lesser_vector_instruction_sets_give_the_same_results() {
    for tier in ["portable", "avx2"] {
        let mut tests = Command::new(std::env::current_exe().unwrap());
        tests
            .args(["random_programs", "division::", "matrix::"])
            .env("HIPSAN_SEEDS", "0..2");
        let report = pipe(tests.env("HIPSAN_EMULATOR_SIMD", tier), &[]);
        assert!(String::from_utf8_lossy(&report).contains("matrix::"));
    }
}
