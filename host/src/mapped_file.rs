//! Gives the bytes of a program or library, which may have gigabytes, without reading them all.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

pub struct MappedFile(Contents);

enum Contents {
    Mapped(Mmap),
    /// Some file systems map nothing.
    Read(Vec<u8>),
}

impl MappedFile {
    /// For executable files, which linkers and installers replace and do not rewrite. Drop it soon
    /// all the same: if the file is cut short meanwhile, touching what is gone ends the process.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for its writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = File::open(path)?;
        #[allow(
            unsafe_code,
            reason = "no system lets a reader keep others from a file"
        )]
        // SAFETY: the file is taken not to change, as the loader takes it when it runs its code.
        let mapped = unsafe { Mmap::map(&file) };
        let mut bytes = Vec::new();
        Ok(Self(match mapped {
            Ok(mapped) => Contents::Mapped(mapped),
            Err(_) => file
                .read_to_end(&mut bytes)
                .map(|_| Contents::Read(bytes))?,
        }))
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Contents::Mapped(bytes) => bytes,
            Contents::Read(bytes) => bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_regular_file_gives_its_bytes_and_nothing_else_opens() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for contents in [&b""[..], b"\x7fELF"] {
            fs::write(&file, contents).unwrap();
            assert_eq!(*MappedFile::open(file.path()).unwrap(), *contents);
        }
        let unmappable = Path::new("/proc/self/cmdline");
        assert_eq!(
            *MappedFile::open(unmappable).unwrap(),
            fs::read(unmappable).unwrap()
        );
        assert!(MappedFile::open(Path::new("/dev/zero")).is_err());
    }
}
