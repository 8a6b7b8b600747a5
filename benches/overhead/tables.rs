//! The figures as Markdown tables.

use crate::figures::{Build, Kernel, Program, Suite, Variant};

/// A kernel that executes fewer instructions a wave is mostly set-up, so a ratio says little.
const SHORT: f64 = 100.0;

/// One sanitizer on one suite.
#[derive(Clone, Copy)]
struct Column<'a> {
    suite: &'a Suite,
    variant: Variant,
}

/// A label, hipsan's target, and the figure.
type Row = (&'static str, &'static str, fn(Column) -> Option<String>);

const MEANS: [Row; 11] = [
    (
        "Executed instructions, kernels of 100 or more a wave",
        "≤ 1.5",
        |column| {
            column.mean(2, |_, plain, own| {
                Some(own.per_wave()? / plain.per_wave().filter(|&count| count >= SHORT)?)
            })
        },
    ),
    (
        "Instructions added for each pointer argument, shorter kernels",
        "≤ 15",
        |column| {
            column.mean(1, |_, plain, own| {
                let added = own.per_wave()? - plain.per_wave().filter(|&count| count < SHORT)?;
                Some(added.max(1.0) / plain.pointer_arguments.max(1.0))
            })
        },
    ),
    (
        "Instructions added, as a share of what ASan adds",
        "≤ 0.5",
        |column| {
            column.mean(2, |program, plain, own| {
                let added =
                    |kernel: &Kernel| Some((kernel.per_wave()? - plain.per_wave()?).max(1.0));
                Some(added(own)? / added(program.twin(plain, Variant::Asan)?)?)
            })
        },
    ),
    ("Executed vector memory instructions", "≤ 1.05", |column| {
        column.mean(2, |_, plain, own| {
            Some(own.counts?.vector_memory.max(1.0) / plain.counts?.vector_memory.max(1.0))
        })
    }),
    ("Occupancy", "≥ 0.9", |column| {
        column.mean(2, |_, plain, own| Some(own.occupancy / plain.occupancy))
    }),
    ("VGPRs", "", |column| {
        column.mean(1, |_, plain, own| Some(own.vgprs / plain.vgprs.max(1.0)))
    }),
    (
        "Kernels whose largest legal block shrinks",
        "none",
        |column| column.count(|plain, own| own.max_threads < plain.max_threads),
    ),
    (
        "Kernels that gain scratch",
        "none without stack objects or calls",
        |column| column.count(|plain, own| own.scratch_bytes > plain.scratch_bytes),
    ),
    ("Kernel text", "≤ 3", |column| {
        column.mean(1, |_, plain, own| Some(own.text_bytes / plain.text_bytes))
    }),
    (
        "The sanitizer's library in each program, KiB",
        "",
        |column| column.program_mean(1, |_, own| own.library_text_bytes.max(1.0) / 1024.0),
    ),
    ("Device compile time", "≤ 1.4", |column| {
        column.program_mean(2, |plain, own| {
            own.device_compile_ms / plain.device_compile_ms
        })
    }),
];

fn geometric_mean(places: usize, values: impl Iterator<Item = f64>) -> Option<String> {
    let logarithms: Vec<_> = values.map(f64::ln).collect();
    let mean = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
    (!logarithms.is_empty()).then(|| format!("{:.places$}", mean.exp()))
}

impl<'a> Column<'a> {
    /// Each kernel's program, its plain build and this column's.
    fn kernels(self) -> impl Iterator<Item = (&'a Program, &'a Kernel, &'a Kernel)> {
        self.suite.launched().filter_map(move |(program, plain)| {
            Some((program, plain, program.twin(plain, self.variant)?))
        })
    }

    fn mean(
        self,
        places: usize,
        of: fn(&Program, &Kernel, &Kernel) -> Option<f64>,
    ) -> Option<String> {
        let values = self
            .kernels()
            .filter_map(|(program, plain, own)| of(program, plain, own));
        geometric_mean(places, values)
    }

    fn program_mean(self, places: usize, of: fn(&Build, &Build) -> f64) -> Option<String> {
        let value = |program: &Program| {
            Some(of(
                program.build(Variant::Plain)?,
                program.build(self.variant)?,
            ))
        };
        geometric_mean(places, self.suite.programs.iter().filter_map(value))
    }

    fn count(self, which: fn(&Kernel, &Kernel) -> bool) -> Option<String> {
        let count = self
            .kernels()
            .filter(|(_, plain, own)| which(plain, own))
            .count();
        Some(format!("{count} of {}", self.kernels().count()))
    }
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

fn header(titles: Vec<String>) -> String {
    let rule = format!("|---|{}\n", "--:|".repeat(titles.len() - 1));
    row(titles) + &rule
}

pub(crate) fn means(suites: &[&Suite]) -> String {
    let mut titles = vec!["Geometric mean, plain = 1".to_owned(), "Target".to_owned()];
    let mut columns = Vec::new();
    for (variant, name) in [(Variant::Checked, "hipsan"), (Variant::Asan, "ROCm's ASan")] {
        for &suite in suites {
            let column = Column { suite, variant };
            if column.kernels().next().is_some() {
                titles.push(format!("{name}, {}", suite.arch));
                columns.push(column);
            }
        }
    }
    let line = |(label, target, figure): Row| {
        let figures = columns
            .iter()
            .map(|&column| figure(column).unwrap_or_default());
        row([label.to_owned(), target.to_owned()]
            .into_iter()
            .chain(figures))
    };
    header(titles) + &MEANS.map(line).concat()
}

pub(crate) fn kernels(suite: &Suite) -> String {
    type Figure = (&'static str, fn(&Kernel) -> Option<f64>);
    const FIGURES: [Figure; 4] = [
        ("Instructions a wave", Kernel::per_wave),
        ("VGPRs", |kernel| Some(kernel.vgprs)),
        ("Waves a SIMD", |kernel| Some(kernel.occupancy)),
        ("Text, bytes", |kernel| Some(kernel.text_bytes)),
    ];
    let line = |(program, plain): (&Program, &Kernel)| {
        let cell = |(_, figure): Figure| {
            let values = [Variant::Plain, Variant::Checked, Variant::Asan].map(|variant| {
                let value = program.twin(plain, variant).and_then(figure);
                value.map_or("did not run".to_owned(), |value| format!("{value:.0}"))
            });
            values.join(" / ")
        };
        row([program.label(plain)].into_iter().chain(FIGURES.map(cell)))
    };
    let first = format!("{}: plain / hipsan / ASan", suite.arch);
    let titles = [first]
        .into_iter()
        .chain(FIGURES.map(|figure| figure.0.to_owned()));
    header(titles.collect()) + &suite.launched().map(line).collect::<String>()
}
