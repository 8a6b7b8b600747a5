//! The vendors' parts that programs are built against, and where missing ones are fetched from.

mod asan;
mod bitcode;
mod conda;
mod cuda;
mod debian;
pub(crate) mod glibc;
mod math;
pub(crate) mod offload;
mod rocm;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cache;
use crate::console::say;

pub(crate) use self::asan::asan_device_libraries;
pub(crate) use self::cuda::Cuda;
pub(crate) use self::rocm::Rocm;

const LLVM_VERSION: u32 = 22;

/// `clang-22` alone, unlike `clangxx`, builds against the system's C and C++ libraries.
pub(crate) const LLVM: Piece = Piece {
    what: "clang 22",
    folder: "llvm-22.1",
    witness: "bin/clang++-22",
    fetch: |into| {
        let packages = [
            "clang-22=22.1",
            "clang-tools=22.1",
            "compiler-rt22=22.1",
            "lld=22.1",
            "llvm-tools=22.1",
        ];
        conda::create(into, &packages, conda::Dependencies::Install)
    },
};

pub(crate) const COMPILER_RT: Piece = Piece {
    what: "compiler-rt",
    folder: "compiler-rt-22.1",
    witness: "lib/clang/22/lib/linux/libclang_rt.builtins-x86_64.a",
    fetch: |into| {
        let packages = ["compiler-rt22=22.1", "compiler-rt22_linux-64=22.1"];
        conda::create(into, &packages, conda::Dependencies::Skip)
    },
};

pub(crate) const OPENMP: Piece = Piece {
    what: "LLVM's OpenMP runtime",
    folder: "openmp-22.1",
    witness: "lib/libomp.so",
    fetch: |into| conda::create(into, &["llvm-openmp=22.1"], conda::Dependencies::Skip),
};

/// One download that is kept in the cache.
pub(crate) struct Piece {
    what: &'static str,
    /// The cache entry's name.
    folder: &'static str,
    /// A file that a sound copy has.
    witness: &'static str,
    fetch: fn(&Path) -> Result<()>,
}

impl Piece {
    /// The cache entry, if it is there in full. `remedy` is the command that fetches it.
    pub(crate) fn find(&self, remedy: &str) -> Result<cache::Entry> {
        let entry = cache::Entry::named(self.folder)?;
        ensure!(
            entry.is_complete() && entry.path().join(self.witness).exists(),
            "cannot find {}; run `{remedy}`",
            self.what
        );
        Ok(entry)
    }

    pub(crate) fn install(&self) -> Result<()> {
        self.install_and(|_| Ok(()))
    }

    /// `finish` works on what has been fetched, before that counts as complete.
    pub(crate) fn install_and(&self, finish: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let entry = cache::Entry::named(self.folder)?;
        if entry.is_complete() && !entry.path().join(self.witness).exists() {
            entry.invalidate()?;
        }
        entry.ensure(|folder| {
            say!("fetching {} into {}", self.what, folder.display());
            let start = Instant::now();
            (self.fetch)(folder).with_context(|| format!("cannot fetch {}", self.what))?;
            ensure!(
                folder.join(self.witness).exists(),
                "the packages for {} have no {}",
                self.what,
                self.witness
            );
            finish(folder)?;
            say!("done in {} s", start.elapsed().as_secs());
            Ok(())
        })
    }
}
