//! Loading code objects, good and bad.

use hipsan_machine::{AddressSpace, Arch, LoadError, Machine, unsupported_instructions};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::support::{Kernel, bytes_of, compile_to_file};

const SOURCE: &str = "
    __attribute__((visibility(\"default\"))) u32 table[3] = {5, 6, 7}, *chosen = table + 2;
    static u32 twice(u32 n) { return 2 * n; }
    static u32 square(u32 n) { return n * n; }
    u32 (*functions[])(u32) = {twice, square};
    KERNEL k(u32 *words) { words[THREAD] = functions[THREAD](*chosen); }";

#[test]
fn pointers_in_data_are_relocated() {
    for arch in Arch::DISTINCT {
        let kernel = Kernel::compile(arch, "-O2", SOURCE);
        assert_eq!(kernel.transform(1, 2, &[0, 0]), [14, 49], "{arch}");
        let table = kernel.object.symbol("table").unwrap();
        assert_eq!(
            (table.size, kernel.download(table.address, 3)),
            (12, vec![5, 6, 7])
        );
    }
}

#[test]
fn bad_files_are_refused() {
    let file = compile_to_file(Arch::Gfx942, &["-O2"], SOURCE);
    let load = |arch, file: &[u8]| {
        Machine::new(arch, AddressSpace::default())
            .load(file, &|_| None)
            .unwrap_err()
    };
    assert!(matches!(
        load(Arch::Gfx1100, &file),
        LoadError::WrongArch(Arch::Gfx1100)
    ));
    assert!(matches!(
        load(Arch::Gfx942, &file[..file.len() / 2]),
        LoadError::Malformed(_)
    ));
    assert!(matches!(
        load(Arch::Gfx942, b"not a code object"),
        LoadError::Malformed(_)
    ));
}

fn refusal_of(file: &[u8]) -> String {
    let loaded = Machine::new(Arch::Gfx942, AddressSpace::default()).load(file, &|_| None);
    loaded.unwrap_err().to_string()
}

/// A good file, but with this many executable segments of these sizes in place of its own.
fn with_segments(count: u16, in_file: u64, in_memory: u64) -> Vec<u8> {
    let (table_offset, table_length) = (32..40, 56..58);
    let loaded_and_executable = 1 | 1 << 32;
    let mut file = compile_to_file(Arch::Gfx942, &["-O2"], SOURCE);
    file.resize(file.len().next_multiple_of(8), 0);
    let end = file.len().to_le_bytes();
    file[table_offset].copy_from_slice(&end);
    file[table_length].copy_from_slice(&count.to_le_bytes());
    let header = [loaded_and_executable, 0, 0, 0, in_file, in_memory, 8].map(u64::to_le_bytes);
    file.extend(header.as_flattened().repeat(count.into()));
    file
}

#[test]
fn segments_beyond_the_limits_are_refused() {
    for (file, limit) in [
        (with_segments(65, 8, 8), "64 segments"),
        (with_segments(3, 256 << 20, 8), "536870912 bytes of code"),
        (
            with_segments(1, 8, u64::MAX),
            "68719476736 bytes when loaded",
        ),
    ] {
        assert!(refusal_of(&file).contains(limit), "{limit}");
    }
}

#[test]
fn symbols_that_all_share_one_long_name_are_refused() {
    let names = (0..300).map(|number| format!("v{number}"));
    let names: Vec<_> = names.chain(["x".repeat(1 << 20)]).collect();
    let source = format!("u32 {};", names.join(","));
    let mut file = compile_to_file(Arch::Gfx942, &["-O2"], &source);

    let elf = object::File::parse(&*file).unwrap();
    let (start, length) = (elf.section_by_name(".symtab").unwrap().file_range()).unwrap();
    let longest = elf.symbols().max_by_key(|it| it.name().unwrap().len());
    let longest = longest.unwrap().index().0;
    // An entry opens with the offset of its name.
    let (entries, _) = file[start as usize..][..length as usize].as_chunks_mut::<24>();
    let model = entries[longest];
    for entry in entries {
        entry[..4].copy_from_slice(&model[..4]);
    }
    assert!(refusal_of(&file).contains("268435456 bytes of symbol names"));
}

#[test]
fn unsupported_instructions_are_found_without_running() {
    let (nop, set_kill, end) = (0xbf80_0000, 0xbf8b_0001, 0xbf81_0000);
    let found = unsupported_instructions(Arch::Gfx942, &bytes_of(&[nop, set_kill, end])).unwrap();
    assert_eq!(found, ["the instruction `s_setkill 1`"]);
}
