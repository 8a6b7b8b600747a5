//! Reads what `hipsan bench --json` writes.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

/// The results of several programs for one architecture.
pub(crate) struct Suite {
    pub(crate) title: String,
    pub(crate) arch: String,
    pub(crate) programs: Vec<Program>,
    pub(crate) has_targets: bool,
}

#[derive(Deserialize)]
pub(crate) struct Program {
    /// That of its file.
    #[serde(skip)]
    pub(crate) name: String,
    /// Checked over plain, if it has been measured better than by the builds below.
    #[serde(skip)]
    pub(crate) compile_time: Option<f64>,
    arch: String,
    builds: Vec<Build>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Variant {
    Plain,
    Checked,
    Asan,
}

#[derive(Deserialize)]
pub(crate) struct Build {
    variant: Variant,
    pub(crate) device_compile_ms: f64,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    symbol: String,
    pub(crate) vgprs: f64,
    #[serde(default)]
    pub(crate) spilled_vgprs: f64,
    #[serde(default)]
    pub(crate) spilled_sgprs: f64,
    pub(crate) scratch_bytes: f64,
    #[serde(default)]
    has_dynamic_stack: bool,
    pub(crate) occupancy: f64,
    pub(crate) max_threads: f64,
    pub(crate) text_bytes: f64,
    pub(crate) pointer_arguments: f64,
    #[serde(flatten)]
    pub(crate) counts: Option<Counts>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Counts {
    waves: f64,
    instructions: f64,
    pub(crate) vector_memory: f64,
}

impl Suite {
    pub(crate) fn new(title: &str, programs: Vec<Program>) -> Result<Self> {
        let arch = programs
            .first()
            .context("there are no results")?
            .arch
            .clone();
        Ok(Self {
            title: title.to_owned(),
            arch,
            programs,
            has_targets: true,
        })
    }

    /// Each plain kernel that was launched, with its program.
    pub(crate) fn launched(&self) -> impl Iterator<Item = (&Program, &Kernel)> {
        self.programs.iter().flat_map(|program| {
            let plain = program.build(Variant::Plain).into_iter();
            let kernels = plain.flat_map(|build| &build.kernels);
            kernels
                .filter(|kernel| kernel.counts.is_some())
                .map(move |kernel| (program, kernel))
        })
    }
}

impl Program {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(&fs::read_to_string(file)?)?);
        let program = read().with_context(|| format!("cannot read {}", file.display()))?;
        let name = file.file_stem().unwrap_or_default().display().to_string();
        Ok(Self { name, ..program })
    }

    /// A code object does not show the pointers in a struct. So the source states how many a
    /// short kernel takes, in a line such as `// pointers: Triad 3`.
    pub(crate) fn count_pointers_in_structs(&mut self, source: &str) -> Result<()> {
        let notes = source
            .lines()
            .filter_map(|line| line.strip_prefix("// pointers: "));
        for (name, count) in notes.filter_map(|note| note.split_once(' ')) {
            let kernels = self.builds.iter_mut().flat_map(|build| &mut build.kernels);
            for kernel in kernels.filter(|kernel| kernel.name.contains(name)) {
                kernel.pointer_arguments = count.parse()?;
            }
        }
        Ok(())
    }

    pub(crate) fn build(&self, variant: Variant) -> Option<&Build> {
        self.builds.iter().find(|build| build.variant == variant)
    }

    /// The same kernel in another build.
    pub(crate) fn twin(&self, plain: &Kernel, variant: Variant) -> Option<&Kernel> {
        let mut kernels = self.build(variant)?.kernels.iter();
        kernels.find(|kernel| kernel.symbol == plain.symbol)
    }

    /// The program's name, and the kernel's if it launches several.
    pub(crate) fn label(&self, kernel: &Kernel) -> String {
        let kernels = self
            .build(Variant::Plain)
            .map_or(0, |build| build.kernels.len());
        match kernels {
            1 => self.name.clone(),
            _ => format!("{}: `{}`", self.name, kernel.short_name()),
        }
    }
}

impl Counts {
    fn per_wave(self) -> f64 {
        self.instructions / self.waves
    }
}

impl Kernel {
    pub(crate) fn needs_scratch(&self) -> bool {
        self.scratch_bytes > 0.0 || self.has_dynamic_stack
    }

    /// Without its parameters. A template's arguments may have brackets too.
    fn short_name(&self) -> &str {
        let name = self.name.trim_start_matches("void ");
        let mut depth = 0;
        let parameters = name.rfind(|letter| {
            depth += i32::from(letter == ')') - i32::from(letter == '(');
            letter == '(' && depth == 0
        });
        parameters.map_or(name, |start| &name[..start])
    }

    /// Executed instructions.
    pub(crate) fn per_wave(&self) -> Option<f64> {
        self.counts.map(Counts::per_wave)
    }

    pub(crate) fn vector_memory_per_wave(&self) -> Option<f64> {
        self.counts
            .map(|counts| counts.vector_memory / counts.waves)
    }
}

/// From the lines that `hipsan run --stats` writes.
pub(crate) fn instructions_per_wave(stats: &str, kernel: &str) -> Result<f64> {
    let line = stats
        .lines()
        .find(|line| line.contains(&format!("\"{kernel}\"")));
    let counts: Counts = serde_json::from_str(line.context("the kernel did not run")?)?;
    Ok(counts.per_wave())
}
