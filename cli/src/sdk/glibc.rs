//! Lets a shared library from a newer Debian load with Debian 12's C library.
//!
//! A library that is built against a newer glibc asks for new versions of old functions, such as
//! `sqrtf@GLIBC_2.43`, or `__isoc23_strtol@GLIBC_2.38`, which is `strtol` that also reads `0b1`. Here
//! each such request is changed into one for the original. A private glibc would serve too, but only
//! programs that are started with its loader, and so not the system's Python.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, Sym64, Vernaux};
use object::read::elf::{FileHeader, Sym};

/// Of Debian 12's glibc, which is 2.36.
const MINOR_VERSION: u32 = 36;
/// The first on x86-64. Every later glibc still has its functions.
const ORIGINAL: &[u8] = b"GLIBC_2.2.5";
const C23_PREFIX: &[u8] = b"__isoc23_";

/// A word of the file to overwrite.
struct Edit {
    offset: usize,
    word: u32,
}

/// Changes the file in place. A function that is new altogether stays missing, for the loader to name.
pub(crate) fn ask_for_older(library: &Path) -> Result<()> {
    let edits = edits(&std::fs::read(library)?)?;
    let file = File::options().write(true).open(library)?;
    for Edit { offset, word } in edits {
        file.write_all_at(&word.to_le_bytes(), offset as u64)?;
    }
    Ok(())
}

fn edits(file: &[u8]) -> Result<Vec<Edit>> {
    let sections = FileHeader64::<LE>::parse(file)?.sections(LE, file)?;
    let Some((mut libraries, strings)) = sections.gnu_verneed(LE, file)? else {
        return Ok(Vec::new());
    };
    let strings = sections.strings(LE, file, strings)?;
    let (mut original, mut too_new) = (None, Vec::new());
    while let Some((_, mut versions)) = libraries.next()? {
        while let Some(version) = versions.next()? {
            match version.name(LE, strings)? {
                ORIGINAL => original = Some(version),
                name if is_too_new(name) => too_new.push(version),
                _ => {}
            }
        }
    }
    let mut edits = Vec::new();
    for version in too_new {
        let original = original.context("it asks for no function in its original version")?;
        let start = offset_in(file, version);
        edits.extend([
            Edit {
                offset: start + offset_of!(Vernaux<LE>, vna_name),
                word: original.vna_name.get(LE),
            },
            Edit {
                offset: start + offset_of!(Vernaux<LE>, vna_hash),
                word: original.vna_hash.get(LE),
            },
        ]);
    }
    let symbols = sections.symbols(LE, file, SHT_DYNSYM)?;
    for symbol in symbols.iter().filter(|symbol| symbol.is_undefined(LE)) {
        if symbols.symbol_name(LE, symbol)?.starts_with(C23_PREFIX) {
            // The old name is the end of the new one.
            edits.push(Edit {
                offset: offset_in(file, symbol) + offset_of!(Sym64<LE>, st_name),
                word: symbol.st_name(LE) + C23_PREFIX.len() as u32,
            });
        }
    }
    Ok(edits)
}

fn is_too_new(version: &[u8]) -> bool {
    let minor = version.strip_prefix(b"GLIBC_2.");
    minor
        .and_then(|minor| str::from_utf8(minor).ok()?.parse::<u32>().ok())
        .is_some_and(|minor| minor > MINOR_VERSION)
}

fn offset_in<T>(file: &[u8], part: &T) -> usize {
    std::ptr::from_ref(part).addr() - file.as_ptr().addr()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::process::capture;

    #[test]
    fn a_program_that_was_linked_with_a_later_glibc_runs() {
        let folder = tempfile::tempdir().unwrap();
        let shell = |script: &str| {
            capture(
                Command::new("sh")
                    .args(["-ec", script])
                    .current_dir(&folder),
            )
        };
        shell(
            r#"echo 'void __isoc23_strtol() {} void abs() {} void exit() {}' > future.c
            echo 'GLIBC_2.2.5 { exit; }; GLIBC_2.98 { __isoc23_strtol; }; GLIBC_2.99 { abs; };' > versions
            cc -w -fno-builtin -shared -nostdlib -Wl,-soname,libc.so.6,--version-script=versions future.c -o future.so
            echo 'int abs(int); long __isoc23_strtol(char *, char **, int); void exit(int);
                __attribute__((force_align_arg_pointer))
                void _start() { exit(abs(__isoc23_strtol("-42", 0, 10))); }' > app.c
            cc -w -fno-builtin -nostdlib app.c future.so -o app"#,
        )
        .unwrap();
        let status = "./app 2>/dev/null || echo $?";
        assert_eq!(shell(status).unwrap(), "1\n");
        ask_for_older(&folder.path().join("app")).unwrap();
        assert_eq!(shell(status).unwrap(), "42\n");
    }

    #[test]
    fn a_damaged_file_is_an_error() {
        assert!(edits(b"\x7fELF").is_err());
    }
}
