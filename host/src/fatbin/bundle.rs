//! clang's offload bundle: a magic, a count, and that many entries of offset, size and name.

use std::borrow::Cow;
use std::ops::Range;

use super::compressed;
use crate::limits::MAX_BUNDLE_ENTRIES;
use crate::{Error, Result, Target};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The code of one translation unit, for each of its targets.
pub struct Bundle<'a> {
    bytes: Cow<'a, [u8]>,
    entries: Vec<(Target, Range<usize>)>,
}

pub(super) fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(compressed::MAGIC)
}

/// Reads bundles that the linker has laid end to end, with zeros between them, up to the first error.
pub fn bundles(mut rest: &[u8]) -> impl Iterator<Item = Result<Bundle<'_>>> {
    std::iter::from_fn(move || {
        let start = rest.iter().position(|&byte| byte != 0)?;
        let read = Bundle::read(&std::mem::take(&mut rest)[start..]);
        Some(read.map(|(bundle, after)| {
            rest = after;
            bundle
        }))
    })
}

/// The targets of each of those bundles. Unlike `bundles`, it expands little: one of rocBLAS's has 50 MB.
pub fn targets_of_bundles(mut rest: &[u8]) -> impl Iterator<Item = Vec<Target>> {
    let from_start = |from| {
        let (bytes, after) = compressed::expand_start(from)?;
        Some((
            Index::read_table(|length| bytes.get(..length))
                .ok()?
                .entries,
            after,
        ))
    };
    let from_whole = |from| {
        let (bundle, after) = Bundle::read(from).ok()?;
        Some((bundle.entries, after))
    };
    std::iter::from_fn(move || {
        let start = rest.iter().position(|&byte| byte != 0)?;
        let from = &std::mem::take(&mut rest)[start..];
        let (entries, after) = from_start(from).or_else(|| from_whole(from))?;
        rest = after;
        Some(entries.into_iter().map(|(target, _)| target).collect())
    })
}

impl<'a> Bundle<'a> {
    /// Also returns what follows the bundle.
    fn read(from: &'a [u8]) -> Result<(Self, &'a [u8])> {
        if from.starts_with(compressed::MAGIC) {
            let (bytes, rest) = compressed::expand(from)?;
            let entries = Index::read(|length| bytes.get(..length))?.entries;
            let bytes = bytes.into();
            return Ok((Self { bytes, entries }, rest));
        }
        let Index { entries, length } = Index::read(|length| from.get(..length))?;
        let (bytes, rest) = from.split_at(length);
        let bytes = bytes.into();
        Ok((Self { bytes, entries }, rest))
    }

    /// The bundle as it is without compression.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into_owned()
    }

    pub fn spirv(&self) -> Option<Cow<'a, [u8]>> {
        Some(self.entries().find(|(target, _)| target.is_spirv())?.1)
    }

    /// The machine code that runs on `device`, with its target.
    pub fn code_for(&self, device: &Target) -> Option<(Target, Vec<u8>)> {
        let (target, code) = self
            .entries()
            .find(|(it, _)| !it.is_spirv() && it.runs_on(device))?;
        Some((target.clone(), code.into_owned()))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Target, Cow<'a, [u8]>)> {
        self.entries.iter().map(|(target, range)| {
            let bytes = match &self.bytes {
                Cow::Borrowed(bytes) => bytes[range.clone()].into(),
                Cow::Owned(bytes) => bytes[range.clone()].to_vec().into(),
            };
            (target, bytes)
        })
    }
}

/// A bundle of these code objects, as clang lays one out.
pub fn write_bundle(code_objects: &[(Target, Vec<u8>)]) -> Vec<u8> {
    const ALIGNMENT: usize = 4096;
    let named = code_objects.iter();
    let named =
        named.map(|(target, code)| (format!("hipv4-amdgcn-amd-amdhsa--{target}"), &code[..]));
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), &[][..]);
    let entries = Vec::from_iter([host].into_iter().chain(named));
    let table_bytes: usize = entries.iter().map(|(name, _)| 24 + name.len()).sum();
    let mut table = [MAGIC, &entries.len().to_le_bytes()].concat();
    let mut bundle = vec![0; table.len() + table_bytes];
    for (name, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
        table.extend(
            [bundle.len(), code.len(), name.len()]
                .map(usize::to_le_bytes)
                .concat(),
        );
        table.extend(name.bytes());
        bundle.extend(code);
    }
    bundle[..table.len()].copy_from_slice(&table);
    bundle
}

/// See [`super::image`] for `first`.
pub(super) fn length<'a>(first: impl Fn(usize) -> &'a [u8]) -> Option<usize> {
    let start = first(compressed::MAGIC.len());
    let index = MAGIC
        .starts_with(start)
        .then(|| Index::read(|length| Some(first(length))));
    Some(index?.ok()?.length)
}

struct Index {
    /// Those for GPUs. Their ranges lie within `length`.
    entries: Vec<(Target, Range<usize>)>,
    length: usize,
}

impl Index {
    /// `first` gives that many bytes from the bundle's start, if there are so many.
    fn read<'a>(first: impl Fn(usize) -> Option<&'a [u8]>) -> Result<Self> {
        let index = Self::read_table(&first)?;
        first(index.length).ok_or(Error::DamagedBundle)?;
        Ok(index)
    }

    /// Does not look at the entries' contents, which need not be there.
    fn read_table<'a>(first: impl Fn(usize) -> Option<&'a [u8]>) -> Result<Self> {
        let mut at = 0usize;
        let mut take = |length| {
            let start = at;
            at = at.checked_add(length).ok_or(Error::DamagedBundle)?;
            Ok::<_, Error>(&first(at).ok_or(Error::DamagedBundle)?[start..])
        };
        let number = |bytes: &[u8]| bytes.try_into().map_or(usize::MAX, usize::from_le_bytes);
        if take(MAGIC.len())? != MAGIC {
            return Err(Error::DamagedBundle);
        }
        let count = number(take(8)?);
        if count > MAX_BUNDLE_ENTRIES {
            return Err(Error::CrowdedBundle(count));
        }
        let (mut entries, mut length, mut sizes) = (Vec::new(), 0, 0usize);
        for _ in 0..count {
            let [offset, size, name] = [take(8)?, take(8)?, take(8)?].map(number);
            let end = offset.checked_add(size).ok_or(Error::DamagedBundle)?;
            (length, sizes) = (length.max(end), sizes.saturating_add(size));
            entries.extend(Target::named_in(take(name)?).map(|target| (target, offset..end)));
        }
        let length = length.max(at);
        // Entries that share their bytes would multiply when they are copied out.
        match sizes <= length {
            true => Ok(Self { entries, length }),
            false => Err(Error::DamagedBundle),
        }
    }
}
