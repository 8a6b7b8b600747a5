//! The figures as Markdown tables.

use crate::figures::{Kernel, Program, Suite, Variant};

/// A kernel that executes fewer instructions a wave is mostly set-up, so a ratio says little.
const SHORT: f64 = 100.0;

/// One sanitizer on one suite.
#[derive(Clone, Copy)]
struct Sample<'a> {
    suite: &'a Suite,
    variant: Variant,
}

struct Column {
    title: &'static str,
    places: usize,
    /// The worst figure that meets it.
    target: f64,
    is_more_better: bool,
    figure: fn(Sample) -> Option<f64>,
}

const fn at_most(
    title: &'static str,
    places: usize,
    target: f64,
    figure: fn(Sample) -> Option<f64>,
) -> Column {
    Column {
        title,
        places,
        target,
        is_more_better: false,
        figure,
    }
}

const COLUMNS: [Column; 10] = [
    at_most("Instructions", 2, 1.2, |sample| {
        sample.mean(|plain, own| {
            Some(own.per_wave()? / plain.per_wave().filter(|&count| count >= SHORT)?)
        })
    }),
    at_most("Added for a pointer", 1, 10.0, |sample| {
        sample.mean(|plain, own| {
            let added = own.per_wave()? - plain.per_wave().filter(|&count| count < SHORT)?;
            Some(added.max(1.0) / plain.pointer_arguments.max(1.0))
        })
    }),
    at_most("Vector memory", 2, 1.02, |sample| {
        sample.mean(|plain, own| {
            Some(own.counts?.vector_memory.max(1.0) / plain.counts?.vector_memory.max(1.0))
        })
    }),
    at_most("VGPRs added", 0, 16.0, |sample| {
        // It may be none or fewer, so this mean is arithmetic.
        average(sample.kernels().map(|(plain, own)| own.vgprs - plain.vgprs))
    }),
    Column {
        is_more_better: true,
        ..at_most("Occupancy", 2, 0.98, |sample| {
            sample.mean(|plain, own| Some(own.occupancy / plain.occupancy))
        })
    },
    at_most("Text", 1, 3.0, |sample| {
        sample.mean(|plain, own| Some(own.text_bytes / plain.text_bytes))
    }),
    at_most("Compile time", 2, 1.5, |sample| {
        geometric_mean(sample.compile_times())
    }),
    at_most("New scratch", 0, 0.0, |sample| {
        sample.count(|plain, own| !plain.needs_scratch() && own.needs_scratch())
    }),
    at_most("New spills", 0, 0.0, |sample| {
        let spills = |kernel: &Kernel| kernel.spilled_vgprs + kernel.spilled_sgprs > 0.0;
        sample.count(|plain, own| !spills(plain) && spills(own))
    }),
    at_most("Smaller blocks", 0, 0.0, |sample| {
        sample.count(|plain, own| own.max_threads < plain.max_threads)
    }),
];

fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<_> = values.collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    average(values.map(f64::ln)).map(f64::exp)
}

impl<'a> Sample<'a> {
    /// Each kernel's plain build, and this sanitizer's.
    fn kernels(self) -> impl Iterator<Item = (&'a Kernel, &'a Kernel)> {
        let launched = self.suite.launched();
        launched
            .filter_map(move |(program, plain)| Some((plain, program.twin(plain, self.variant)?)))
    }

    fn mean(self, of: fn(&Kernel, &Kernel) -> Option<f64>) -> Option<f64> {
        geometric_mean(self.kernels().filter_map(|(plain, own)| of(plain, own)))
    }

    fn count(self, which: impl Fn(&Kernel, &Kernel) -> bool) -> Option<f64> {
        let kernels = self.kernels().filter(|(plain, own)| which(plain, own));
        Some(kernels.count() as f64)
    }

    fn compile_times(self) -> impl Iterator<Item = f64> {
        let programs = self.suite.programs.iter();
        programs.filter_map(move |program| compile_time(program, self.variant))
    }
}

fn compile_time(program: &Program, variant: Variant) -> Option<f64> {
    let time = |variant| Some(program.build(variant)?.device_compile_ms);
    let better = program.compile_time.filter(|_| variant == Variant::Checked);
    better.or_else(|| Some(time(variant)? / time(Variant::Plain)?))
}

impl Column {
    fn target(&self) -> String {
        match (self.target, self.is_more_better) {
            (0.0, _) => "0".to_owned(),
            (target, true) => format!("≥ {target}"),
            (target, false) => format!("≤ {target}"),
        }
    }

    /// A figure of hipsan's that misses its target is bold.
    fn cell(&self, sample: Sample) -> String {
        let Some(figure) = (self.figure)(sample) else {
            return String::new();
        };
        // Adding zero takes the sign from what has been rounded to nothing.
        let scale = 10f64.powi(self.places as i32);
        let figure = (figure * scale).round() / scale + 0.0;
        let shown = format!("{figure:.*}", self.places);
        let misses = match self.is_more_better {
            true => figure < self.target,
            false => figure > self.target,
        };
        match misses && sample.variant == Variant::Checked && sample.suite.has_targets {
            true => format!("**{shown}**"),
            false => shown,
        }
    }
}

fn row(label: impl Into<String>, cells: impl IntoIterator<Item = String>) -> String {
    let cells = [label.into()].into_iter().chain(cells);
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

fn header(label: &str, titles: &[&str]) -> String {
    let rule = format!("|---|{}\n", "--:|".repeat(titles.len()));
    row(label, titles.iter().map(|&title| title.to_owned())) + &rule
}

/// A row for each suite. They are of one architecture.
pub(crate) fn means(suites: &[Suite]) -> String {
    let arch = suites.first().map_or("", |suite| &suite.arch);
    let mut table = header(arch, &COLUMNS.map(|column| column.title));
    table += &row("Target", COLUMNS.iter().map(Column::target));
    for (variant, suffix) in [(Variant::Checked, ""), (Variant::Asan, ": ROCm's ASan")] {
        for suite in suites {
            let sample = Sample { suite, variant };
            if sample.kernels().next().is_some() {
                let cells = COLUMNS.iter().map(|column| column.cell(sample));
                table += &row(suite.title.clone() + suffix, cells);
            }
        }
    }
    table
}

pub(crate) fn kernels(suite: &Suite) -> String {
    type Figure = (&'static str, fn(&Kernel) -> Option<f64>);
    const FIGURES: [Figure; 8] = [
        ("Instructions a wave", Kernel::per_wave),
        ("Vector memory", Kernel::vector_memory_per_wave),
        ("VGPRs", |kernel| Some(kernel.vgprs)),
        ("Waves a SIMD", |kernel| Some(kernel.occupancy)),
        ("Text", |kernel| Some(kernel.text_bytes)),
        ("Scratch", |kernel| Some(kernel.scratch_bytes)),
        ("Spilled VGPRs", |kernel| Some(kernel.spilled_vgprs)),
        ("Spilled SGPRs", |kernel| Some(kernel.spilled_sgprs)),
    ];
    let line = |(program, plain): (&Program, &Kernel)| {
        let checked = program.twin(plain, Variant::Checked);
        let pair = |(_, figure): Figure| {
            let values = [figure(plain), checked.and_then(figure)];
            let values = values.map(|it| it.map_or("-".to_owned(), |it| format!("{it:.0}")));
            values.join(" / ")
        };
        let cost = checked.and_then(|checked| cost(plain, checked));
        let time = compile_time(program, Variant::Checked).map(|ratio| format!("{ratio:.2}"));
        let cells = [cost].into_iter().chain(FIGURES.map(pair).map(Some));
        row(
            program.label(plain),
            cells.chain([time]).map(Option::unwrap_or_default),
        )
    };
    let label = format!("{}, {}: plain / checked", suite.title, suite.arch);
    let titles = FIGURES.map(|figure| figure.0);
    let titles = [&["Cost"][..], &titles, &["Compile time"]].concat();
    header(&label, &titles) + &suite.launched().map(line).collect::<String>()
}

fn cost(plain: &Kernel, checked: &Kernel) -> Option<String> {
    let (before, after) = (plain.per_wave()?, checked.per_wave()?);
    let pointers = plain.pointer_arguments.max(1.0);
    Some(match before < SHORT {
        true => format!("{:+.1} a pointer", (after - before) / pointers),
        false => format!("{:.2}", after / before),
    })
}
