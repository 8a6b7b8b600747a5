//! Loading code objects, good and bad.

use hipsan_machine::{AddressSpace, Arch, CodeObject, LoadError, unsupported_instructions};

use crate::support::{Kernel, bytes_of, compile_to_file};

const SOURCE: &str = "
    __attribute__((visibility(\"default\"))) u32 table[3] = {5, 6, 7}, *chosen = table + 2;
    static u32 twice(u32 n) { return 2 * n; }
    static u32 square(u32 n) { return n * n; }
    u32 (*functions[])(u32) = {twice, square};
    KERNEL k(u32 *words) { words[THREAD] = functions[THREAD](*chosen); }";

#[test]
fn pointers_in_data_are_relocated() {
    for arch in Arch::ALL {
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
        CodeObject::load(&AddressSpace::default(), arch, file, &|_| None).unwrap_err()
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

#[test]
fn unsupported_instructions_are_found_without_running() {
    let (nop, set_kill, end) = (0xbf80_0000, 0xbf8b_0001, 0xbf81_0000);
    let found = unsupported_instructions(Arch::Gfx942, &bytes_of(&[nop, set_kill, end])).unwrap();
    assert_eq!(found, ["the instruction `s_setkill 1`"]);
}
