//! A test that finds the opcodes that LLVM has for each GPU and the emulator lacks.
//!
//! It tries every opcode of every encoding on LLVM's disassembler, with a few sets of operands. An
//! opcode counts as emulated if one of its forms is. `missing-opcodes.txt` has the others, and
//! docs/emulator.md their number by family. `HIPSAN_BLESS=1` rewrites both.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use super::syntax::Assembly;
use super::{Disassembler, Instruction};
use crate::target::Arch;

/// The bits that name an encoding, and the place and width of what may be its opcode.
const ENCODINGS: [(u32, u32, u32); 16] = [
    (0x8000_0000, 23, 7),  // SOP2, SOPK
    (0xbe80_0000, 8, 8),   // SOP1
    (0xbf00_0000, 16, 8),  // SOPC, SOPP
    (0x0000_0100, 25, 6),  // VOP2
    (0x7e00_0100, 9, 8),   // VOP1
    (0x7c00_0100, 17, 8),  // VOPC
    (0xc000_0000, 16, 14), // Most that are longer
    (0xcc00_4000, 16, 7),  // VOP3P with all of OP_SEL_HI
    (0xd380_4000, 16, 7),  // The same on gfx9
    (0xdc00_0000, 14, 11), // FLAT with its segment, before gfx11
    (0xe800_0000, 15, 4),  // MTBUF
    (0xf400_0000, 13, 8),  // gfx12's SMEM
    (0xc400_0000, 14, 8),  // VBUFFER
    (0xd000_0000, 14, 8),  // VIMAGE
    (0xe400_0000, 14, 8),  // VSAMPLE
    (0xec00_0000, 14, 12), // VFLAT, VSCRATCH and VGLOBAL
];

/// Second words: none of the fields; one, two and three vector sources; the same as VOP3P has them;
/// a flat address with no scalar base.
const OPERANDS: [u32; 7] = [
    0,
    0x100,
    0x2_0100,
    0x402_0100,
    0x1802_0100,
    0x1c02_0100,
    0x7f_0000,
];

/// Lower halves of first words, for opcodes of which only some operands are emulated: the register
/// `MODE`, the message for the time, and -1.
const IMMEDIATES: [u32; 4] = [0, 1, 0x83, 0xc1];

/// Each with the parts of names that belong to it, where `^` is a name's start. The first that fits counts.
#[rustfmt::skip]
const FAMILIES: [(&str, &[&str]); 10] = [
    ("Images and rays", &["^image_", "bvh"]),
    ("Typed buffers", &["_format_"]),
    ("Other graphics", &["^exp", "interp", "param_load", "direct_load", "ordered", "mullit", "screen", "_gs_"]),
    ("Debuggers and traps", &["cdbg", "ttrace", "halt", "kill", "rfe", "endpgm_", "illegal", "code_end", "atc_probe"]),
    ("Scalar stores and atomics", &["^s_store", "^s_buffer_store", "^s_scratch", "^s_atomic", "^s_buffer_atomic", "discard"]),
    ("Waves of 64 on Radeon", &["exec_b64", "subvector"]),
    ("Matrices", &["mfma", "wmma"]),
    ("LDS and GDS", &["^ds_"]),
    ("Other scalar", &["^s_"]),
    ("Other vector", &["^"]),
];

fn family(mnemonic: &str) -> usize {
    let fits = |part: &&str| format!("^{mnemonic}").contains(part);
    FAMILIES
        .iter()
        .position(|(_, parts)| parts.iter().any(fits))
        .unwrap()
}

/// Each mnemonic, and whether it is emulated.
fn opcodes(arch: Arch) -> BTreeMap<String, bool> {
    let (disassembler, mut found) = (Disassembler::for_arch(arch).unwrap(), BTreeMap::new());
    let firsts = ENCODINGS
        .into_iter()
        .flat_map(|(bits, at, width)| (0..1 << width).map(move |code| bits | code << at));
    for first in firsts {
        let is_scalar = first >> 30 == 2;
        let scalar = IMMEDIATES.map(|bits| (first | bits, 0));
        let vector = OPERANDS.map(|second| (first, second));
        for &(first, second) in if is_scalar { &scalar[..] } else { &vector } {
            let words = [first, second, 0, 0, 0].map(u32::to_le_bytes);
            let Some((text, size)) = disassembler.disassemble(words.as_flattened()) else {
                continue;
            };
            let assembly = Assembly::parse(arch.features(), &text, first).unwrap();
            let is_emulated = found.entry(assembly.mnemonic.to_owned()).or_insert(false);
            *is_emulated = *is_emulated || Instruction::of(assembly, size).is_ok();
            if *is_emulated {
                break;
            }
        }
    }
    found
}

/// Compares what lies between the two marks with `expected`.
fn require(path: &str, [open, close]: [&str; 2], expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(open).unwrap();
    let (actual, after) = rest.rsplit_once(close).unwrap();
    if std::env::var_os("HIPSAN_BLESS").is_some() {
        return std::fs::write(path, [before, open, expected, close, after].concat()).unwrap();
    }
    let differing = expected.lines().zip(actual.lines()).find(|(a, b)| a != b);
    assert!(
        actual == expected,
        "{} is out of date: {differing:?}",
        path.display()
    );
}

#[test]
fn the_opcodes_that_are_missing_are_the_listed_ones() {
    let all = Arch::DISTINCT.map(opcodes);
    let mut missing = BTreeMap::<_, Vec<_>>::new();
    for (arch, opcodes) in Arch::DISTINCT.into_iter().zip(&all) {
        for (mnemonic, _) in opcodes.iter().filter(|(_, is_emulated)| !**is_emulated) {
            missing
                .entry((family(mnemonic), mnemonic))
                .or_default()
                .push(arch.name());
        }
    }
    let row = |title: &str, cells: [String; Arch::DISTINCT.len()]| {
        format!("| {title} | {} |\n", cells.join(" | "))
    };
    let mut table = row("", Arch::DISTINCT.map(|arch| arch.to_string()))
        + &row("---", Arch::DISTINCT.map(|_| "--:".into()));
    table += &row(
        "Opcodes in LLVM 22",
        all.each_ref().map(|it| it.len().to_string()),
    );
    let mut list = String::new();
    for (index, (title, _)) in FAMILIES.iter().enumerate() {
        let members = || missing.iter().filter(|((family, _), _)| *family == index);
        let count = |arch: Arch| {
            members()
                .filter(|(_, archs)| archs.contains(&arch.name()))
                .count()
        };
        table += &row(title, Arch::DISTINCT.map(|arch| count(arch).to_string()));
        writeln!(list, "\n# {title}").unwrap();
        members().for_each(|((_, mnemonic), archs)| {
            writeln!(list, "{mnemonic} {}", archs.join(" ")).unwrap()
        });
    }
    require("missing-opcodes.txt", ["\n", ""], &list);
    require(
        "../../docs/emulator.md",
        ["<!-- missing -->\n", "<!-- end of missing -->"],
        &table,
    );
}
