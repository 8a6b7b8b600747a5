//! Runs `hipsan bench` on the benchmarks. Each is built once, for all the groups that it is in.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use hipsan_tests::{Benchmark, Group, hipsan, hipsan_path, succeed};

use crate::compile_time;
use crate::figures::{Program, Suite};

pub(crate) struct Measurer<'a> {
    arch: &'a str,
    /// Has a folder of builds for each benchmark.
    folder: PathBuf,
    compile_times: HashMap<String, Option<f64>>,
}

impl<'a> Measurer<'a> {
    pub(crate) fn afresh(arch: &'a str) -> Result<Self> {
        let measurer = Self::at(arch)?;
        fs::remove_dir_all(&measurer.folder)?;
        Ok(measurer)
    }

    /// A plain build changes only with its sources.
    pub(crate) fn keeping_plain_builds(arch: &'a str) -> Result<Self> {
        let measurer = Self::at(arch)?;
        let modified = |file: &Path| fs::metadata(file).and_then(|file| file.modified()).ok();
        let mut last_edit = Some(SystemTime::UNIX_EPOCH);
        for folder in ["kernels", "openmp"] {
            for source in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))? {
                last_edit = last_edit.max(modified(&source?.path()));
            }
        }
        for builds in fs::read_dir(&measurer.folder)? {
            let builds = builds?.path();
            if modified(&builds.join("plain")) < last_edit {
                fs::remove_dir_all(builds)?;
            } else if builds.join("checked").exists() {
                fs::remove_file(builds.join("checked"))?;
            }
        }
        Ok(measurer)
    }

    fn at(arch: &'a str) -> Result<Self> {
        let folder = hipsan_path()?.with_file_name("overhead").join(arch);
        fs::create_dir_all(&folder)?;
        Ok(Self {
            arch,
            folder,
            compile_times: HashMap::new(),
        })
    }

    /// `flags` are for `hipsan bench`.
    pub(crate) fn measure(
        &mut self,
        group: Group,
        benchmarks: &[Benchmark],
        flags: &[&str],
    ) -> Result<Suite> {
        let mut programs = Vec::new();
        for benchmark in benchmarks.iter().filter(|it| group.has(&it.name)) {
            let Benchmark {
                name,
                source,
                flags: for_compiler,
            } = benchmark;
            eprintln!("{}, {}: {name}", self.arch, group.name);
            let builds = self.folder.join(name);
            fs::create_dir_all(&builds)?;
            let file = builds.join(name).with_extension("json");
            let mut bench = hipsan()?;
            bench.args(["bench", "--device=emulator"]).args(flags);
            bench.arg("--keep").arg(builds).arg("--json").arg(&file);
            bench.args(["--", "-O2", &format!("--offload-arch={}", self.arch)]);
            bench.args(*for_compiler);
            succeed(bench.arg(source).args(["--", "small", "1", group.layout]))?;
            let mut program = Program::read(&file)?;
            program.count_pointers_in_structs(&fs::read_to_string(source)?)?;
            program.compile_time = match self.compile_times.entry(name.clone()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(place) => *place.insert(compile_time::ratio(benchmark, self.arch)?),
            };
            programs.push(program);
        }
        Suite::new(group.title, programs)
    }
}
