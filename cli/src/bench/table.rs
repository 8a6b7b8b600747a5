//! Lays the results out for the terminal: a column for each build, with its ratio to the plain one.

use super::results::{Build, Counts, Device, Execution, Kernel, Results};

const LABEL_WIDTH: usize = 30;
const COLUMN_WIDTH: usize = 20;

/// A row's label, its decimal places, and how it is read from a `T`.
type Row<T> = (&'static str, usize, fn(&T) -> Option<f64>);

const KERNEL_ROWS: [Row<Kernel>; 11] = [
    ("launches", 0, |kernel| match kernel.execution? {
        Execution::Timed { launches, .. } => Some(launches as f64),
        Execution::Counted(_) => None,
    }),
    ("total time, ms", 4, |kernel| match kernel.execution? {
        Execution::Timed { total_ms, .. } => Some(total_ms),
        Execution::Counted(_) => None,
    }),
    ("median time, ms", 4, |kernel| match kernel.execution? {
        Execution::Timed { median_ms, .. } => Some(median_ms),
        Execution::Counted(_) => None,
    }),
    ("instructions per wave", 0, |kernel| {
        per_wave(kernel, |counts| counts.instructions)
    }),
    ("  of them, vector memory", 1, |kernel| {
        per_wave(kernel, |counts| counts.vector_memory)
    }),
    ("VGPRs", 0, |kernel| {
        Some(kernel.needs.as_ref()?.vgprs.into())
    }),
    ("spilled VGPRs", 0, |kernel| {
        Some(kernel.needs.as_ref()?.spilled_vgprs.into())
    }),
    ("spilled SGPRs", 0, |kernel| {
        Some(kernel.needs.as_ref()?.spilled_sgprs.into())
    }),
    ("scratch, bytes per thread", 0, |kernel| {
        Some(kernel.needs.as_ref()?.scratch_bytes.into())
    }),
    ("occupancy, waves per SIMD", 0, |kernel| {
        Some(kernel.needs.as_ref()?.occupancy.into())
    }),
    ("code, bytes", 0, |kernel| {
        Some(kernel.needs.as_ref()?.text_bytes as f64)
    }),
];

const PROGRAM_ROWS: [Row<Build>; 3] = [
    ("other functions, bytes", 0, |build| {
        Some(build.function_text_bytes as f64)
    }),
    ("sanitizer's library, bytes", 0, |build| {
        Some(build.library_text_bytes as f64)
    }),
    ("device compile time, ms", 0, |build| {
        Some(build.device_compile_ms)
    }),
];

fn per_wave(kernel: &Kernel, count: fn(Counts) -> u64) -> Option<f64> {
    match kernel.execution? {
        Execution::Counted(counts) => Some(count(counts) as f64 / counts.waves.max(1) as f64),
        Execution::Timed { .. } => None,
    }
}

pub(super) fn render(results: &Results) -> String {
    let Results { arch, builds, .. } = results;
    let mut lines = vec![match results.device {
        Device::Gpu => format!("On a {arch} GPU."),
        Device::Emulator => format!("On the emulator, as {arch}. These are counts, not GPU times."),
    }];
    lines.push(line(
        "",
        builds.iter().map(|build| build.variant.to_string()),
    ));

    let all = builds.first().map_or(&[][..], |plain| &plain.kernels);
    let (launched, idle): (Vec<_>, Vec<_>) =
        all.iter().partition(|kernel| kernel.execution.is_some());
    for plain in launched {
        let is_same = |kernel: &&Kernel| kernel.symbol == plain.symbol;
        let same = builds
            .iter()
            .map(|build| build.kernels.iter().find(is_same));
        lines.push(match plain.needs {
            Some(_) => plain.name.clone(),
            None => format!("{}, which bench did not build", plain.name),
        });
        lines.extend(rows(&KERNEL_ROWS, &same.collect::<Vec<_>>()));
    }
    lines.push("The whole program".into());
    lines.extend(rows(
        &PROGRAM_ROWS,
        &Vec::from_iter(builds.iter().map(Some)),
    ));

    if !idle.is_empty() {
        let count = idle.len();
        lines.push(format!(
            "Kernels with no launch to measure: {count}. --json has their static figures."
        ));
    }
    lines.extend(builds.iter().filter_map(|build| {
        let (variant, failure) = (build.variant, build.failure.as_ref()?);
        Some(format!("The {variant} program did not run: {failure}"))
    }));
    lines.join("\n") + "\n"
}

/// Leaves out the rows for which the plain build, which is the first column, has no value.
fn rows<T>(rows: &[Row<T>], columns: &[Option<&T>]) -> Vec<String> {
    let row = |&(label, places, read): &Row<T>| {
        let values = columns.iter().map(|column| read((*column)?));
        let plain = values.clone().next()??;
        let cells = values.enumerate().map(|(index, value)| match value {
            None => "-".to_owned(),
            Some(value) if index == 0 || plain == 0.0 => format!("{value:.places$}"),
            Some(value) => format!("{value:.places$} ({:.2}x)", value / plain),
        });
        Some(line(label, cells))
    };
    rows.iter().filter_map(row).collect()
}

fn line(label: &str, cells: impl Iterator<Item = String>) -> String {
    let cells: String = cells.map(|cell| format!("{cell:>COLUMN_WIDTH$}")).collect();
    format!("  {label:LABEL_WIDTH$}{cells}")
}
