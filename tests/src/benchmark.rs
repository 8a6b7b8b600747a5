//! The programs of `benches/kernels` and `benches/openmp`. They are correct, so they double as a test for false reports.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::Run;
use crate::program::sources_in;

const BENCHES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches");

#[derive(Clone, Debug)]
pub struct Benchmark {
    pub name: String,
    pub source: PathBuf,
    /// For `hipsan cc`.
    pub flags: &'static [&'static str],
}

/// The benchmarks that come by their pointers in one way, with their buffers in one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: &'static str,
    pub title: &'static str,
    /// How its programs' names start. `None` takes those that no other group has.
    prefix: Option<&'static str>,
    /// A program's last argument.
    pub layout: &'static str,
}

impl Group {
    #[rustfmt::skip]
    pub const ALL: [Self; 11] = [
        Self::new("separate", None, "separate", "Separate allocations"),
        Self::new("arena", None, "arena", "In an arena"),
        Self::new("marked", None, "marked", "In an arena, marked"),
        Self::new("structs", Some("struct-"), "separate", "Pointers in structs"),
        Self::new("tables", Some("table-"), "separate", "A table of pointers"),
        Self::new("tables-arena", Some("table-"), "arena", "A table, into an arena"),
        Self::new("lanes", Some("lane-"), "separate", "A pointer for each lane"),
        Self::new("lanes-arena", Some("lane-"), "arena", "For each lane, into an arena"),
        Self::new("biased", Some("biased-"), "separate", "Biased pointers"),
        Self::new("unrolled", Some("unrolled-"), "arena", "Unrolled, in an arena"),
        Self::new("openmp", Some("openmp-"), "separate", "OpenMP"),
    ];

    const fn new(
        name: &'static str,
        prefix: Option<&'static str>,
        layout: &'static str,
        title: &'static str,
    ) -> Self {
        Self {
            name,
            title,
            prefix,
            layout,
        }
    }

    pub fn has(self, benchmark: &str) -> bool {
        let mut prefixes = Self::ALL.iter().filter_map(|group| group.prefix);
        prefixes.find(|prefix| benchmark.starts_with(prefix)) == self.prefix
    }
}

impl Benchmark {
    /// Those in HIP, in order of name.
    pub fn find_all() -> Result<Vec<Self>> {
        Self::find_in("kernels", &[])
    }

    /// The same, and then those in OpenMP.
    pub fn with_openmp() -> Result<Vec<Self>> {
        let openmp = Self::find_in("openmp", &["-fhipsan-driver=clang", "-fopenmp"])?;
        Ok([Self::find_all()?, openmp].concat())
    }

    fn find_in(folder: &str, flags: &'static [&'static str]) -> Result<Vec<Self>> {
        let sources = sources_in(&Path::new(BENCHES).join(folder).canonicalize()?)?;
        let benchmark = |source: PathBuf| Self {
            name: source.file_stem().unwrap_or_default().display().to_string(),
            source,
            flags,
        };
        Ok(sources.into_iter().map(benchmark).collect())
    }

    /// The kernel time that the benchmark of this name printed, if its result was right.
    pub fn milliseconds(name: &str, run: &Run) -> Result<f64> {
        ensure!(run.status == Some(0), "exit status {:?}", run.status);
        let time = |line: &str| line.strip_prefix(name)?.trim().parse().ok();
        let time = run.stdout.lines().find_map(time);
        time.with_context(|| format!("expected a line `{name} MILLISECONDS`"))
    }
}
