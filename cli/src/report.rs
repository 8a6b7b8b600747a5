//! `hipsan report`: merges saved runs, and prints each bug once.

use std::io;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hipsan_host::{Outcome, Report};

use crate::console::{self, say};

pub(crate) const EXAMPLES: &str = "\
Examples:
  hipsan report r.*.jsonl                          Each bug once, with the ranks that hit it
  hipsan report --format sarif r.jsonl > r.sarif   For code scanning";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files written by `hipsan run --json`, or by `hipsan report --format json`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Name the source files below this folder by their relative path
    #[arg(long, value_name = "DIR", default_value = ".")]
    source_root: PathBuf,
    /// Show every frame, name and argument in full
    #[arg(long)]
    verbose: bool,
    /// The exit status when there was a finding
    #[arg(long, value_name = "STATUS", default_value_t = 1)]
    error_exitcode: u8,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// JSON Lines, as `hipsan run --json` writes
    Json,
    /// SARIF 2.1.0
    Sarif,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let mut report = Report::default();
    report.is_verbose = args.verbose;
    for file in &args.files {
        report.add_file(file)?;
    }
    for warning in report.warnings() {
        say!("warning: {warning}");
    }
    // The folder need not exist here: the program may have been built on another machine.
    let root = match &args.source_root {
        root if root.is_absolute() => Ok(root.clone()),
        root => root.canonicalize().or_else(|_| path::absolute(root)),
    };
    let root = root.context("cannot tell where --source-root is")?;
    console::print(match args.format {
        Format::Text => report
            .text(&root, hipsan_host::wants_color(&io::stdout()))
            .into(),
        Format::Json => report.json_lines(),
        Format::Sarif => report.sarif(&root).into(),
    })?;
    Ok(match report.outcome() {
        Outcome::Failure => {
            say!("error: hipsan could not do its job in some of these runs");
            crate::FAILURE.into()
        }
        Outcome::Finding if args.error_exitcode == 0 && report.is_cut_off() => {
            say!("error: a report is cut off or empty, so findings may be missing");
            crate::FAILURE.into()
        }
        Outcome::Finding => args.error_exitcode.into(),
        Outcome::Clean | Outcome::Unchecked | Outcome::Checked => ExitCode::SUCCESS,
    })
}
