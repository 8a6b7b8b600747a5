//! Which LLVM wrote a bitcode file. No LLVM can rely on reading what a later one wrote.
//!
//! The file opens with a block whose first record is a string such as `LLVM22.1.8`. See *LLVM
//! Bitcode File Format*.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The magic, and the start of that block.
const OPENING: &[u8] = b"BC\xc0\xde\x35\x14\0\0";
const BLOCK_LENGTH_BYTES: usize = 4;
const ID_BITS: usize = 5;
const DEFINE_ABBREVIATION: u32 = 2;
const UNABBREVIATED: u32 = 3;
/// One that says "record 1, an array of 6-bit characters".
const ABBREVIATION_BITS: usize = 22;
const SIX_BIT_CHARACTERS: &[u8; 64] =
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

/// The major version, if the file says.
pub(super) fn llvm_version(file: &Path) -> Option<u32> {
    let mut start = Vec::new();
    File::open(file)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let producer = producer(&start)?;
    producer
        .strip_prefix("LLVM")?
        .split('.')
        .next()?
        .parse()
        .ok()
}

fn producer(file: &[u8]) -> Option<String> {
    let bytes = file.strip_prefix(OPENING)?.get(BLOCK_LENGTH_BYTES..)?;
    let mut bits = Bits { bytes, position: 0 };
    if bits.fixed(ID_BITS)? != DEFINE_ABBREVIATION {
        return None;
    }
    bits.fixed(ABBREVIATION_BITS)?;
    // So it is if it has a character outside the 64.
    let is_unabbreviated = bits.fixed(ID_BITS)? == UNABBREVIATED;
    if is_unabbreviated {
        let _code = bits.variable()?;
    }
    let length = bits.variable()?;
    let character = |_| match is_unabbreviated {
        true => char::from_u32(bits.variable()?),
        false => Some(SIX_BIT_CHARACTERS[bits.fixed(6)? as usize].into()),
    };
    (0..length).map(character).collect()
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: usize) -> Option<u32> {
        let positions = self.position..self.position + width;
        self.position = positions.end;
        positions.rev().try_fold(0, |number, at| {
            Some(number << 1 | u32::from(self.bytes.get(at / 8)? >> (at % 8) & 1))
        })
    }

    /// In pieces of five bits and one that says whether more follow.
    fn variable(&mut self) -> Option<u32> {
        let mut number = 0;
        for shift in (0..30).step_by(5) {
            let piece = self.fixed(6)?;
            number |= (piece & 31) << shift;
            if piece < 32 {
                return Some(number);
            }
        }
        None
    }
}
