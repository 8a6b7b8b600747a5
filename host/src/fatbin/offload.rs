//! LLVM's offload binaries, in which OpenMP programs hold one image for each GPU. The layout is that
//! of `llvm/Object/OffloadBinary.h`.

const MAGIC: &[u8] = b"\x10\xff\x10\xad";
/// Of the header's fields.
const SIZE: usize = 8;
const ENTRY_OFFSET: usize = 16;
/// Of the entry's.
const IMAGE_OFFSET: usize = 24;
const IMAGE_SIZE: usize = 32;

/// The images of binaries that the linker has laid end to end, up to the first that is damaged.
pub(super) fn images(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let from = &rest[rest.iter().position(|&byte| byte != 0)?..];
        let size = number(from, SIZE).filter(|_| from.starts_with(MAGIC))?;
        let (binary, after) = from.split_at_checked(size)?;
        let entry = binary.get(number(binary, ENTRY_OFFSET)?..)?;
        rest = after;
        let image = binary.get(number(entry, IMAGE_OFFSET)?..)?;
        image.get(..number(entry, IMAGE_SIZE)?)
    })
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(image: &[u8]) -> Vec<u8> {
        let fields = [72 + image.len(), 32, 40, 0, 0, 0, 72, image.len()];
        let fields = fields.map(usize::to_le_bytes).concat();
        [MAGIC, &[1, 0, 0, 0], &fields, image].concat()
    }

    #[test]
    fn images_are_read_up_to_the_first_damage() {
        let section = [binary(b"one"), vec![0; 5], binary(b"other")].concat();
        assert_eq!(Vec::from_iter(images(&section)), [&b"one"[..], b"other"]);
        for end in 0..section.len() {
            assert_eq!(images(&section[..end]).count(), usize::from(end >= 75));
        }
        for at in 0..section.len() {
            let mut damaged = section.clone();
            damaged[at] ^= 0xff;
            assert!(images(&damaged).count() <= 2);
        }
    }
}
