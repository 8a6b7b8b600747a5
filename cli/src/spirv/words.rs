//! The little of SPIR-V's binary form that we read and change. See *SPIR-V Specification*, 2.3 and 2.4.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

const MAGIC: u32 = 0x0723_0203;
const VERSION: u32 = 0x0001_0600;
const HEADER_WORDS: usize = 5;

const SOURCE_EXTENSION: u32 = 4;
const MEMORY_MODEL: u32 = 14;
const CAPABILITY: u32 = 17;
const TYPE_INT: u32 = 21;
const CONSTANT: u32 = 43;
const CONSTANT_NULL: u32 = 46;
/// Extensions, imports, the memory model, entry points, execution modes and capabilities.
const BEFORE_DEBUG_SECTION: [u32; 7] = [10, 11, MEMORY_MODEL, 15, 16, 331, CAPABILITY];

/// Starts each piece of a cargo. They are `OpSourceExtension`s, which mean nothing to a consumer.
const MARK: &str = "hipsan:";
/// In base 64, this many fit into an instruction.
const PIECE_BYTES: usize = 3 << 15;

pub(super) struct Module {
    header: [u32; HEADER_WORDS],
    /// Each is an opcode and its operands.
    instructions: Vec<(u32, Vec<u32>)>,
}

impl Module {
    /// A library of no functions.
    pub(super) fn empty() -> Self {
        // Addresses, Linkage and Kernel; then Physical64 and OpenCL.
        let capabilities = [4, 5, 6].map(|it| (CAPABILITY, vec![it]));
        Self {
            header: [MAGIC, VERSION, 0, 1, 0],
            instructions: [&capabilities[..], &[(MEMORY_MODEL, vec![2, 2])]].concat(),
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        let parts = words
            .split_first_chunk()
            .filter(|(header, _): &(&[_; HEADER_WORDS], _)| header[0] == MAGIC);
        let (&header, mut rest) = parts.context("it is no SPIR-V")?;
        let mut instructions = Vec::new();
        while let Some(&first) = rest.first() {
            let length = (first >> 16) as usize;
            ensure!((1..=rest.len()).contains(&length), "the SPIR-V is damaged");
            instructions.push((first & 0xffff, rest[1..length].to_vec()));
            rest = &rest[length..];
        }
        Ok(Self {
            header,
            instructions,
        })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut words = self.header.to_vec();
        for (opcode, operands) in &self.instructions {
            words.push((operands.len() as u32 + 1) << 16 | opcode);
            words.extend(operands);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    /// LLVM writes a zero as `OpConstantNull`, which may not index a structure.
    pub(super) fn spell_out_zeros(&mut self) {
        let mut widths = HashMap::new();
        for (opcode, operands) in &mut self.instructions {
            match (*opcode, &operands[..]) {
                (TYPE_INT, &[id, bits, _]) => _ = widths.insert(id, bits),
                (CONSTANT_NULL, &[ty, _]) if widths.get(&ty) == Some(&32) => {
                    *opcode = CONSTANT;
                    operands.push(0);
                }
                _ => {}
            }
        }
    }

    pub(super) fn stow(&mut self, cargo: &[u8]) {
        let pieces = cargo.chunks(PIECE_BYTES).map(|piece| {
            let mut text = (MARK.to_owned() + &BASE64_STANDARD.encode(piece)).into_bytes();
            text.resize((text.len() + 1).next_multiple_of(4), 0);
            let words = text.as_chunks().0.iter().copied().map(u32::from_le_bytes);
            (SOURCE_EXTENSION, words.collect())
        });
        let opening = self
            .instructions
            .iter()
            .take_while(|it| BEFORE_DEBUG_SECTION.contains(&it.0));
        let at = opening.count();
        self.instructions.splice(at..at, pieces);
    }

    /// Empty if nothing was stowed.
    pub(super) fn cargo(&self) -> Result<Vec<u8>> {
        let mut cargo = Vec::new();
        for (_, words) in self
            .instructions
            .iter()
            .filter(|it| it.0 == SOURCE_EXTENSION)
        {
            let bytes = words.iter().flat_map(|word| word.to_le_bytes());
            let text = Vec::from_iter(bytes.take_while(|&byte| byte != 0));
            if let Some(piece) = text.strip_prefix(MARK.as_bytes()) {
                BASE64_STANDARD
                    .decode_vec(piece, &mut cargo)
                    .context("the SPIR-V is damaged")?;
            }
        }
        Ok(cargo)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cargo_of_any_length_comes_back_whole() {
        for length in [
            0,
            1,
            2,
            3,
            4,
            PIECE_BYTES,
            PIECE_BYTES + 1,
            3 * PIECE_BYTES - 1,
        ] {
            let cargo = Vec::from_iter((0..length).map(|it| (it * 7) as u8));
            let mut module = Module::empty();
            module.stow(&cargo);
            let read = Module::parse(&module.to_bytes()).unwrap();
            assert!(read.cargo().unwrap() == cargo, "{length}");
        }
    }

    #[test]
    fn damage_is_an_error_or_changes_the_cargo() {
        let mut module = Module::empty();
        module.stow(b"some bitcode");
        let bytes = module.to_bytes();
        let cargo_of = |bytes: &[u8]| Module::parse(bytes).and_then(|it| it.cargo()).ok();
        for end in 0..bytes.len() {
            assert!(
                cargo_of(&bytes[..end]).is_none_or(|it| it.is_empty()),
                "{end}"
            );
        }
        assert_eq!(cargo_of(&[&bytes[..20], &[0; 4]].concat()), None);
    }
}
