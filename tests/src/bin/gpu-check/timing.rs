//! Times the pack's benchmarks plain, checked and under compute-sanitizer, as a Markdown table for each group.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use hipsan_tests::{Benchmark, Group, Vendor};

use crate::Selection;
use crate::machine::Machine;

const PEER: &str = "compute-sanitizer";
/// Its kernels are slow enough to time well in a few runs.
const PEER_REPEATS: u32 = 3;

#[derive(clap::Args)]
#[group(id = "timing")]
pub(crate) struct Args {
    /// The size of the benchmarks' inputs
    #[arg(long, value_parser = ["small", "large"], default_value = "large")]
    size: String,
    /// How many timed runs give each median
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Time only these groups of benchmarks
    #[arg(long, value_delimiter = ',', value_parser = Group::ALL.map(|group| group.name))]
    groups: Vec<String>,
    /// Do not time compute-sanitizer
    #[arg(long)]
    no_compute_sanitizer: bool,
}

/// Milliseconds of kernel time.
struct Row {
    name: String,
    plain: f64,
    checked: f64,
    peer: Option<f64>,
}

/// Whether each benchmark ran, with the right result and no finding.
pub(crate) fn run(machine: &Machine, selection: &Selection, args: &Args) -> Result<Vec<bool>> {
    let files = fs::read_dir(machine.pack.join("benchmarks")).into_iter();
    let names = files.flatten().filter_map(|file| {
        let name = file.ok()?.path().file_stem()?.to_str()?.to_owned();
        selection.has_benchmark(&name).then_some(name)
    });
    let names: BTreeSet<_> = names.collect();
    let wants_peer = machine.vendor == Vendor::Nvidia && !args.no_compute_sanitizer;
    let peer = (wants_peer && !names.is_empty()).then(find_peer).flatten();
    let is_wanted =
        |group: &Group| args.groups.is_empty() || args.groups.iter().any(|it| it == group.name);
    let mut verdicts = Vec::new();
    for group in Group::ALL.into_iter().filter(is_wanted) {
        let mut rows = Vec::new();
        for name in names.iter().filter(|name| group.has(name)) {
            let row = measure(machine, name, group, peer.as_deref(), args);
            verdicts.push(row.is_ok());
            match row {
                Ok(row) => rows.push(row),
                Err(error) => println!("FAILED  bench/{name} {}: {error:#}", group.layout),
            }
        }
        if !rows.is_empty() {
            print!("\n{}:\n\n{}", group.title, table(&rows));
        }
    }
    Ok(verdicts)
}

fn find_peer() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/local/cuda/bin".into()]);
    let found = folders.map(|it| it.join(PEER)).find(|it| it.is_file());
    if found.is_none() {
        eprintln!("{PEER} is not on PATH, so it is not timed");
    }
    found
}

fn measure(
    machine: &Machine,
    name: &str,
    group: Group,
    peer: Option<&Path>,
    args: &Args,
) -> Result<Row> {
    let time = |tool: Option<&Path>, kind: &str, repeats: u32| {
        let program = machine.pack.join(format!("benchmarks/{name}.{kind}"));
        let repeats = repeats.to_string();
        let own = [
            program.as_path(),
            args.size.as_ref(),
            repeats.as_ref(),
            group.layout.as_ref(),
        ];
        let words: Vec<_> = tool.into_iter().chain(own).collect();
        // `--through` may put a plain build under `hipsan run`.
        let flags = (kind == "plain").then(|| "--skip-kernel=*".to_owned());
        let run = machine.execute(&words, flags.as_slice())?;
        let milliseconds = run.explain(Benchmark::milliseconds(name, &run))?;
        if kind == "checked" {
            run.explain(run.ensure_all_launches_checked())?;
        }
        anyhow::Ok(milliseconds)
    };
    Ok(Row {
        name: name.to_owned(),
        plain: time(None, "plain", args.repeats).context("plain")?,
        checked: time(None, "checked", args.repeats).context("checked")?,
        // That it fails says nothing about hipsan.
        peer: peer.and_then(|peer| {
            let timed = time(Some(peer), "plain", args.repeats.min(PEER_REPEATS));
            let complain = |error: &_| eprintln!("{PEER} failed on {name}: {error:#}");
            timed.inspect_err(complain).ok()
        }),
    })
}

fn table(rows: &[Row]) -> String {
    let ratios = |row: &Row| {
        let peer_over = |time| row.peer.map(|peer| peer / time);
        [
            Some(row.checked / row.plain),
            peer_over(row.plain),
            peer_over(row.checked),
        ]
    };
    let columns = if rows.iter().any(|row| row.peer.is_some()) {
        7
    } else {
        4
    };
    let line = |cells: [String; 7]| format!("| {} |\n", cells[..columns].join(" | "));
    let figures = |name: &str, times: [Option<f64>; 3], ratios: [Option<f64>; 3]| {
        let [plain, checked, peer] =
            times.map(|it| it.map_or(String::new(), |it| format!("{it:.3}")));
        let [cost, peer_cost, lead] =
            ratios.map(|it| it.map_or(String::new(), |it| format!("{it:.2}")));
        line([name.to_owned(), plain, checked, cost, peer, peer_cost, lead])
    };
    let heads = [
        "Kernel",
        "Plain (ms)",
        "hipsan (ms)",
        "hipsan / plain",
        "compute-sanitizer (ms)",
        "compute-sanitizer / plain",
        "compute-sanitizer / hipsan",
    ];
    let mut text = line(heads.map(str::to_owned));
    text += &line(["---", "--:", "--:", "--:", "--:", "--:", "--:"].map(str::to_owned));
    for row in rows {
        text += &figures(
            &row.name,
            [Some(row.plain), Some(row.checked), row.peer],
            ratios(row),
        );
    }
    // A mean over some of the rows could not be compared with the others.
    let mean = |column: usize| {
        let logs = rows.iter().map(|row| ratios(row)[column].map(f64::ln));
        Some((logs.sum::<Option<f64>>()? / rows.len() as f64).exp())
    };
    text + &figures("Geometric mean", [None; 3], [0, 1, 2].map(mean))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_line(peers: [Option<f64>; 2]) -> String {
        let rows = [(2.0, peers[0]), (8.0, peers[1])].map(|(checked, peer)| Row {
            name: "k".to_owned(),
            plain: 1.0,
            checked,
            peer,
        });
        table(&rows).lines().last().unwrap().to_owned()
    }

    #[test]
    fn means_are_geometric_and_cover_every_row() {
        assert_eq!(
            last_line([Some(10.0), Some(40.0)]),
            "| Geometric mean |  |  | 4.00 |  | 20.00 | 5.00 |"
        );
        assert_eq!(
            last_line([Some(10.0), None]),
            "| Geometric mean |  |  | 4.00 |  |  |  |"
        );
        assert_eq!(last_line([None, None]), "| Geometric mean |  |  | 4.00 |");
    }
}
