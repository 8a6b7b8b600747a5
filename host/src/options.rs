//! The options of a run: flags of `hipsan run`, and the same flags in `HIPSAN_OPTIONS`.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

use crate::{Error, Result};

const DEFAULT_ERROR_EXITCODE: u8 = 1;
const DEFAULT_REDZONE: u64 = 256;
const DEFAULT_QUARANTINE: u64 = 256 << 20;

#[derive(Args, Clone, Debug, PartialEq, Eq)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Also write findings and the summary to FILE, one JSON record a line
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// The exit status when there was a finding
    #[arg(long, value_name = "STATUS", default_value_t = DEFAULT_ERROR_EXITCODE)]
    pub error_exitcode: u8,

    /// Checks to add to bounds and traps, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub check: Vec<Check>,

    /// With `--check race`: also report lanes of one wave, and stores of the same value
    #[arg(long)]
    pub strict: bool,

    /// Unused bytes after each allocation (suffixes: K, M, G)
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256")]
    pub redzone: u64,

    /// Freed memory to hold back so that use after free is found (suffixes: K, M, G)
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256M")]
    pub quarantine: u64,
}

/// A check that is off unless asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Check {
    /// Every access below its type's alignment, even where the hardware allows it
    Align,
    /// Allocations that are never freed
    Leak,
    /// Data races, on the emulator
    Race,
    /// Use of memory that was never written, on the emulator
    Init,
    /// Barriers that only part of a workgroup reaches, on the emulator
    Sync,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            json: None,
            error_exitcode: DEFAULT_ERROR_EXITCODE,
            check: Vec::new(),
            strict: false,
            redzone: DEFAULT_REDZONE,
            quarantine: DEFAULT_QUARANTINE,
        }
    }
}

#[derive(Parser)]
#[command(
    no_binary_name = true,
    disable_help_flag = true,
    args_override_self = true
)]
struct FlagsOnly {
    #[command(flatten)]
    options: Options,
}

impl Options {
    /// The environment variable that carries the options into a checked process.
    pub const VARIABLE: &str = "HIPSAN_OPTIONS";

    /// Reads `HIPSAN_OPTIONS`. Unset means the defaults.
    pub fn from_env() -> Result<Self> {
        let flags = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        let flags = flags
            .to_str()
            .ok_or_else(|| Error::Options("not UTF-8".into()))?;
        Self::from_flags(flags)
    }

    fn from_flags(flags: &str) -> Result<Self> {
        let words =
            shlex::split(flags).ok_or_else(|| Error::Options("a quote is not closed".into()))?;
        match FlagsOnly::try_parse_from(words) {
            Ok(parsed) => Ok(parsed.options),
            Err(error) => Err(Error::Options(without_usage(&error))),
        }
    }

    /// The value of `HIPSAN_OPTIONS` that gives these options, in any working directory.
    pub fn to_env_string(&self) -> String {
        let mut flags = vec![
            format!("--error-exitcode={}", self.error_exitcode),
            format!("--redzone={}", self.redzone),
            format!("--quarantine={}", self.quarantine),
        ];
        let checks = self.check.iter().filter_map(Check::to_possible_value);
        flags.extend(checks.map(|check| format!("--check={}", check.get_name())));
        if self.strict {
            flags.push("--strict".into());
        }
        if let Some(path) = &self.json {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            // Quoting fails only on a NUL, which cannot come from a command line.
            let path = path.to_string_lossy();
            flags.push(format!(
                "--json={}",
                shlex::try_quote(&path).unwrap_or_default()
            ));
        }
        flags.join(" ")
    }
}

/// clap's message and tip on one line. Its usage text would describe a command that does not exist.
fn without_usage(error: &clap::Error) -> String {
    let rendered = error.to_string();
    let lines = rendered
        .trim_start_matches("error: ")
        .lines()
        .map(str::trim);
    let lines = lines.take_while(|line| !line.starts_with("Usage:"));
    lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("; ")
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = [('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30)]
        .into_iter()
        .find_map(|(suffix, unit): (char, u64)| {
            Some((
                text.strip_suffix([suffix, suffix.to_ascii_uppercase()])?,
                unit,
            ))
        })
        .unwrap_or((text, 1));
    let count: u64 = digits
        .parse()
        .map_err(|_| "expected a size such as 512, 64K, 256M or 1G")?;
    count
        .checked_mul(unit)
        .ok_or("the size does not fit 64 bits")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flags_give_the_defaults() {
        assert_eq!(Options::from_flags("").unwrap(), Options::default());
    }

    #[test]
    fn options_survive_the_environment() {
        let options = Options {
            json: Some("/a folder/it's \"here\".jsonl".into()),
            error_exitcode: 0,
            check: vec![Check::Align],
            strict: true,
            redzone: 17,
            quarantine: 3 << 30,
        };
        assert_eq!(
            Options::from_flags(&options.to_env_string()).unwrap(),
            options
        );
    }

    #[test]
    fn a_relative_report_path_survives_a_change_of_directory() {
        let options = Options::from_flags("--json r.jsonl").unwrap();
        let inherited = Options::from_flags(&options.to_env_string()).unwrap();
        assert_eq!(
            inherited.json,
            Some(std::env::current_dir().unwrap().join("r.jsonl"))
        );
    }

    #[test]
    fn sizes_take_suffixes() {
        let sizes = ["0", "512", "4k", "2M", "1G"].map(parse_size);
        assert_eq!(sizes, [0, 512, 4096, 2 << 20, 1 << 30].map(Ok));
        for bad in ["", "K", "-1", "1.5M", "1T", "99999999999G", "1é"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn mistakes_get_one_line_with_a_suggestion() {
        let message = |flags| Options::from_flags(flags).unwrap_err().to_string();
        let misspelt = message("--redzon 4");
        assert!(
            misspelt.contains("'--redzone'") && !misspelt.contains('\n'),
            "{misspelt}"
        );
        assert!(message("--json 'open").contains("quote"));
        assert!(message("--check everything").contains("align"));
    }
}
