//! The wrapping that `--offload-compress` puts around a bundle, in its three versions.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;

use crate::limits::MAX_EXPANDED_BUNDLE_BYTES;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"CCOB";
pub(super) const LONGEST_HEADER: usize = 32;
const ZLIB: usize = 0;
const ZSTD: usize = 1;

pub(super) struct Header {
    pub(super) version: usize,
    method: usize,
    /// With the header. Version 1 does not say.
    pub(super) total: Option<usize>,
    expanded: usize,
    length: usize,
}

impl Header {
    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(MAGIC)?;
        let mut number = |width| {
            let digits = rest.split_off(..width)?.iter().rev();
            Some(digits.fold(0, |number, &digit| number << 8 | usize::from(digit)))
        };
        let (version, method) = (number(2)?, number(2)?);
        let (total, expanded) = match version {
            1 => (None, number(4)?),
            2 => (Some(number(4)?), number(4)?),
            3 => (Some(number(8)?), number(8)?),
            _ => return None,
        };
        let _hash = number(8)?;
        Some(Self {
            version,
            method,
            total,
            expanded,
            length: bytes.len() - rest.len(),
        })
    }
}

/// The plain bundle, and what follows the compressed one.
pub(super) fn expand(bytes: &[u8]) -> Result<(Vec<u8>, &[u8])> {
    let header = Header::read(bytes).ok_or(Error::DamagedBundle)?;
    if header.expanded > MAX_EXPANDED_BUNDLE_BYTES {
        return Err(Error::HugeBundle);
    }
    let mut stream = &bytes[header.length..];
    let decoder: Box<dyn Read> = match header.method {
        ZLIB => Box::new(ZlibDecoder::new(&mut stream)),
        ZSTD => Box::new(StreamingDecoder::new(&mut stream).map_err(|_| Error::DamagedBundle)?),
        _ => return Err(Error::DamagedBundle),
    };
    // One byte more takes the decoder to the end of its stream, or shows that the header lies.
    let mut plain = Vec::new();
    let read = decoder
        .take(header.expanded as u64 + 1)
        .read_to_end(&mut plain);
    let end = header.total.unwrap_or(bytes.len() - stream.len());
    match (read, bytes.get(end..)) {
        (Ok(length), Some(rest)) if length == header.expanded && end > header.length => {
            Ok((plain, rest))
        }
        _ => Err(Error::DamagedBundle),
    }
}

/// Up to 128 KiB from the plain bundle's start, and what follows the compressed one. `None` if that
/// takes `expand`.
pub(super) fn expand_start(bytes: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let header = Header::read(bytes).filter(|header| header.method == ZSTD)?;
    let (whole, rest) = bytes.split_at_checked(header.total?)?;
    let frame = frame_of_first_block(whole.get(header.length..)?)?;
    let mut plain = Vec::new();
    let decoder = StreamingDecoder::new(frame.as_slice()).ok()?;
    decoder.take(1 << 17).read_to_end(&mut plain).ok()?;
    Some((plain, rest))
}

/// The decoder gives nothing out until it has filled its window, which for clang's frames is all of
/// the bundle. So it gets a frame that ends after one block. RFC 8878, section 3.1.1, has the format.
fn frame_of_first_block(frame: &[u8]) -> Option<Vec<u8>> {
    const NO_FLAGS_AND_128_KIB: [u8; 2] = [0, 7 << 3];
    let (magic, flags) = (frame.get(..4)?, usize::from(*frame.get(4)?));
    let is_single_segment = flags >> 5 & 1;
    let size_of_size = [is_single_segment, 2, 4, 8][flags >> 6];
    let start = 5 + (1 - is_single_segment) + [0, 1, 2, 4][flags & 3] + size_of_size;
    let (&[low, middle, high], blocks) = frame.get(start..)?.split_first_chunk()?;
    let is_one_repeated_byte = low >> 1 & 3 == 1;
    let size = u32::from_le_bytes([low, middle, high, 0]) as usize >> 3;
    let block = blocks.get(..if is_one_repeated_byte { 1 } else { size })?;
    let as_the_last = [low | 1, middle, high];
    Some([magic, &NO_FLAGS_AND_128_KIB, &as_the_last, block].concat())
}
