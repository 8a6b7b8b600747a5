//! The vendors' parts that programs are built against, and where missing ones are fetched from.

mod conda;
mod cuda;
mod debian;
mod rocm;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cache;

pub(crate) use self::cuda::Cuda;
pub(crate) use self::rocm::Rocm;

/// One download that is kept in the cache.
struct Piece {
    what: &'static str,
    /// The cache entry's name.
    folder: &'static str,
    /// A file that a sound copy has.
    witness: &'static str,
    fetch: fn(&Path) -> Result<()>,
}

impl Piece {
    /// The cache entry, if it is there in full. `remedy` is the command that fetches it.
    fn find(&self, remedy: &str) -> Result<cache::Entry> {
        let entry = cache::Entry::named(self.folder)?;
        ensure!(
            entry.is_complete() && entry.path().join(self.witness).exists(),
            "cannot find {}; run `{remedy}`",
            self.what
        );
        Ok(entry)
    }

    fn install(&self) -> Result<()> {
        let entry = cache::Entry::named(self.folder)?;
        if entry.is_complete() && !entry.path().join(self.witness).exists() {
            entry.invalidate()?;
        }
        entry.ensure(|folder| {
            eprintln!("hipsan: fetching {} into {}", self.what, folder.display());
            let start = Instant::now();
            (self.fetch)(folder).with_context(|| format!("cannot fetch {}", self.what))?;
            ensure!(
                folder.join(self.witness).exists(),
                "the packages for {} have no {}",
                self.what,
                self.witness
            );
            eprintln!("hipsan: done in {} s", start.elapsed().as_secs());
            Ok(())
        })
    }
}
