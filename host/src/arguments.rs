//! Reads a launch's block of arguments, for a report.

use hipsan_abi::info::{self, Form};
use object::LittleEndian;
use object::read::elf::ElfFile64;

use crate::{Argument, Pointee};

const POINTER_BYTES: u32 = 8;
/// Beyond this, bits of no known type are more likely a float's or a pointer's than a count.
const MAX_PLAIN_NUMBER: u64 = 1 << 26;

/// `layout` says where each lies in `block`. Those that reach beyond it are left out.
pub fn read(
    layout: &[info::Argument],
    block: &[u8],
    pointee: impl Fn(u64) -> Option<Pointee>,
) -> Vec<Argument> {
    let word = |offset: u32, size: u32| {
        let bytes = block.get(offset as usize..)?.get(..size as usize)?;
        let mut wide = [0; 8];
        wide.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(u64::from_le_bytes(wide))
    };
    let mut arguments = Vec::new();
    for part in layout {
        let is_opaque = part.form == Form::Unknown && part.size > POINTER_BYTES;
        if let Some(bits) = word(part.offset, part.size).filter(|_| part.size > 0) {
            let may_point = matches!(part.form, Form::Pointer | Form::Unknown);
            arguments.push(Argument {
                name: part.name.clone(),
                value: spell(bits, part.size, part.form),
                object: may_point.then(|| pointee(bits)).flatten(),
            });
        } else if is_opaque {
            // Of a structure whose members are not known, only the pointers can be told.
            let starts = (0..=part.size - POINTER_BYTES).step_by(POINTER_BYTES as usize);
            let words = starts
                .map_while(|at| Some((at, word(part.offset.checked_add(at)?, POINTER_BYTES)?)));
            arguments.extend(words.filter_map(|(at, bits)| {
                Some(Argument {
                    name: format!("{}[byte {at}]", part.name),
                    value: format!("{bits:#x}"),
                    object: Some(pointee(bits)?),
                })
            }));
        }
    }
    arguments
}

fn spell(bits: u64, size: u32, form: Form) -> String {
    let unused = 64 - 8 * size;
    let signed = (bits << unused) as i64 >> unused;
    match (form, size) {
        (Form::Pointer, _) if bits == 0 => "null".into(),
        (Form::Bool, _) => (bits != 0).to_string(),
        (Form::Float, 4) => format!("{:?}", f32::from_bits(bits as u32)),
        (Form::Float, 8) => format!("{:?}", f64::from_bits(bits)),
        (Form::Unsigned, _) => bits.to_string(),
        (Form::Signed, _) => signed.to_string(),
        (Form::Unknown, _) if signed.unsigned_abs() < MAX_PLAIN_NUMBER => signed.to_string(),
        (Form::Pointer | Form::Float | Form::Unknown, _) => format!("{bits:#x}"),
    }
}

/// What a code object's metadata says of a kernel's arguments. It seldom has their names, and never their types.
pub fn layout_in_binary(code_object: &[u8], symbol: &str) -> Option<Vec<info::Argument>> {
    let elf = ElfFile64::<LittleEndian>::parse(code_object).ok()?;
    let kernels = hipsan_metadata::kernels(&elf).ok()?;
    let kernel = kernels.iter().find(|kernel| kernel.name() == symbol)?;
    let own = kernel
        .arguments
        .iter()
        .filter(|it| !it.kind.starts_with("hidden_"));
    let describe = |(index, argument): (usize, &hipsan_metadata::Argument<'_>)| info::Argument {
        name: info::Argument::name_for(index, argument.name.unwrap_or_default()),
        offset: argument.offset,
        size: argument.size,
        form: match argument.kind {
            "global_buffer" => Form::Pointer,
            _ => Form::Unknown,
        },
    };
    Some(own.enumerate().map(describe).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    const BUFFER: u64 = 0x7f00_0000_1000;

    fn spelt(parts: &[(u32, u32, Form)], block: &[u8]) -> Vec<String> {
        let layout = parts.iter().map(|&(offset, size, form)| info::Argument {
            name: "a".into(),
            offset,
            size,
            form,
        });
        let pointee = |address: u64| {
            (address == BUFFER).then_some(Pointee {
                space: Space::Device,
                name: None,
                size: 40,
                offset: 0,
                freed: false,
            })
        };
        let arguments = read(&Vec::from_iter(layout), block, pointee).into_iter();
        Vec::from_iter(arguments.map(|it| match it.object {
            Some(object) => format!("{} to {}", it.name, object.size),
            None => it.value,
        }))
    }

    #[test]
    fn the_same_bytes_read_by_their_type() {
        let block = (-2.5f32).to_le_bytes();
        let forms = [Form::Float, Form::Signed, Form::Unsigned, Form::Unknown];
        assert_eq!(
            spelt(&forms.map(|form| (0, 4, form)), &block),
            ["-2.5", "-1071644672", "3223322624", "0xc0200000"]
        );
        assert_eq!(
            spelt(
                &[
                    (3, 1, Form::Signed),
                    (0, 1, Form::Bool),
                    (0, 2, Form::Pointer)
                ],
                &block
            ),
            ["-64", "false", "null"]
        );
    }

    #[test]
    fn an_opaque_structure_shows_its_pointers_and_a_number_points_nowhere() {
        let block = [7, BUFFER, 0].map(u64::to_le_bytes).concat();
        assert_eq!(
            spelt(&[(0, 24, Form::Unknown), (8, 8, Form::Unsigned)], &block),
            ["a[byte 8] to 40", "139637976731648"]
        );
    }

    #[test]
    fn a_damaged_layout_only_leaves_arguments_out() {
        let parts = [
            (0, 0),
            (2, 4),
            (u32::MAX, 8),
            (u32::MAX - 3, u32::MAX),
            (0, 16),
        ];
        assert!(spelt(&parts.map(|(at, size)| (at, size, Form::Unknown)), &[1; 4]).is_empty());
    }
}
