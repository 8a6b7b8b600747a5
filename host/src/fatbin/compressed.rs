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
