//! The options of a run: flags of `hipsan run`, and the same flags in `HIPSAN_OPTIONS`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};

use crate::limits::{MAX_OPTIONS_BYTES, MAX_REDZONE};
use crate::{Error, PathTemplate, Pattern, Result};

#[derive(Args, Clone, Debug, PartialEq, Eq)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Also write findings and the summary to FILE, one JSON record a line. In FILE, %p is the
    /// process id and %q{VAR} an environment variable
    #[arg(long, value_name = "FILE", value_parser = path_template())]
    pub json: Option<PathTemplate>,

    /// Write the reports to FILE instead of stderr. Takes %p and %q{VAR} too
    #[arg(long, value_name = "FILE", value_parser = path_template())]
    pub log_file: Option<PathTemplate>,

    /// Show every frame, name and argument in full
    #[arg(long)]
    pub verbose: bool,

    /// The exit status when there was a finding
    #[arg(long, value_name = "STATUS", default_value_t = 1)]
    pub error_exitcode: u8,

    /// End a process at its first finding
    #[arg(long)]
    pub halt_on_error: bool,

    /// Exit with status 2 if a kernel of yours was not built by `hipsan cc`, or if no checked kernel ran
    #[arg(long)]
    pub require_checked: bool,

    /// Report only on kernels whose name holds PATTERN (with *, ^ and $). May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub kernel: Vec<Pattern>,

    /// Do not report on kernels whose name holds PATTERN. May be repeated
    #[arg(long, value_name = "PATTERN")]
    pub skip_kernel: Vec<Pattern>,

    /// Hide the findings that match a KIND:PATTERN line of FILE. May be repeated
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,

    /// Report at most N findings a process, and only count the rest. 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub max_reports: usize,

    /// Checks to add to bounds and traps, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub check: Vec<Check>,

    /// Also report what may be an idiom: any jump between allocations, and races that look harmless
    #[arg(long)]
    pub strict: bool,

    /// Unused bytes after each allocation (suffixes: K, M, G)
    #[arg(long, value_name = "SIZE", value_parser = parse_redzone, default_value = "256")]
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
    /// Data races in kernels, between streams and with the host, on the emulator
    Race,
    /// Use of memory that was never written, on the emulator
    Init,
    /// Divergent barriers, wrong masks of lanes and missing waits, on the emulator
    Sync,
    /// All of these that the device allows
    All,
}

impl Default for Options {
    fn default() -> Self {
        FlagsOnly::parse_from([""; 0]).options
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

    pub fn wants(&self, check: Check) -> bool {
        self.check.contains(&check) || self.check.contains(&Check::All)
    }

    /// The checks that only the emulator can make.
    pub fn emulator_checks(&self) -> hipsan_abi::checks::Selection {
        hipsan_abi::checks::Selection {
            race: self.wants(Check::Race),
            strict: self.strict,
            init: self.wants(Check::Init),
            sync: self.wants(Check::Sync),
        }
    }

    /// For a run on a GPU, which would pass them in silence.
    pub fn refuse_emulator_checks(&self) -> Result<()> {
        let needs_emulator =
            |check: &&Check| matches!(check, Check::Race | Check::Init | Check::Sync);
        let first = self
            .check
            .iter()
            .find(needs_emulator)
            .and_then(Check::to_possible_value);
        first.map_or(Ok(()), |check| {
            Err(Error::NeedsEmulator(check.get_name().to_owned()))
        })
    }

    /// Reads `HIPSAN_OPTIONS`. Unset means the defaults.
    pub fn from_env() -> Result<Self> {
        let flags = std::env::var_os(Self::VARIABLE).unwrap_or_default();
        Self::from_flags(flags.as_bytes())
    }

    /// Reads flags that are quoted as for a shell.
    pub fn from_flags(flags: impl AsRef<[u8]>) -> Result<Self> {
        match FlagsOnly::try_parse_from(Self::split(flags.as_ref())?) {
            Ok(parsed) => Ok(parsed.options),
            Err(error) => Err(Error::Options(without_usage(&error))),
        }
    }

    /// The words of a value of `HIPSAN_OPTIONS`.
    pub fn split(flags: &[u8]) -> Result<Vec<OsString>> {
        let refuse = |problem: &str| Error::Options(problem.into());
        if flags.len() > MAX_OPTIONS_BYTES {
            let limit = MAX_OPTIONS_BYTES >> 10;
            return Err(refuse(&format!(
                "the options may have at most {limit} KiB; long lists of patterns go in --suppressions"
            )));
        }
        let words = shlex::bytes::split(flags).ok_or_else(|| refuse("a quote is not closed"))?;
        if words.first().is_some_and(|word| !word.starts_with(b"-")) {
            return Err(refuse(
                "it takes the flags of `hipsan run`, as in '--halt-on-error --json out.jsonl'",
            ));
        }
        Ok(words.into_iter().map(OsString::from_vec).collect())
    }

    /// The value of `HIPSAN_OPTIONS` that gives these options, in any working directory.
    pub fn to_env_string(&self) -> OsString {
        let mut flags = Vec::new();
        let mut add = |name: &str, value: OsString| {
            // Quoting fails only on a NUL, which cannot come from a command line.
            let value = shlex::bytes::try_quote(value.as_bytes()).unwrap_or_default();
            flags.push([b"--", name.as_bytes(), b"=", &value].concat());
        };
        add("error-exitcode", self.error_exitcode.to_string().into());
        add("max-reports", self.max_reports.to_string().into());
        add("redzone", self.redzone.to_string().into());
        add("quarantine", self.quarantine.to_string().into());
        for check in self.check.iter().filter_map(Check::to_possible_value) {
            add("check", check.get_name().into());
        }
        for (name, file) in [("json", &self.json), ("log-file", &self.log_file)] {
            file.iter()
                .for_each(|file| add(name, file.anchored().text()));
        }
        for (name, patterns) in [("kernel", &self.kernel), ("skip-kernel", &self.skip_kernel)] {
            patterns
                .iter()
                .for_each(|pattern| add(name, pattern.to_string().into()));
        }
        for path in &self.suppressions {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            add("suppressions", path.into());
        }
        let switches = [
            ("--strict", self.strict),
            ("--verbose", self.verbose),
            ("--halt-on-error", self.halt_on_error),
            ("--require-checked", self.require_checked),
        ];
        let given = switches.into_iter().filter(|&(_, is_on)| is_on);
        flags.extend(given.map(|(name, _)| name.into()));
        OsString::from_vec(flags.join(&b' '))
    }

    /// Whether `--kernel` and `--skip-kernel` let a kernel's findings through.
    pub fn selects(&self, kernel: &str) -> bool {
        let named = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(kernel));
        (self.kernel.is_empty() || named(&self.kernel)) && !named(&self.skip_kernel)
    }
}

fn path_template() -> impl TypedValueParser<Value = PathTemplate> {
    OsStringValueParser::new().try_map(PathTemplate::parse)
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

fn parse_redzone(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        size @ ..=MAX_REDZONE => Ok(size),
        _ => Err(format!(
            "a red zone may have at most {}G",
            MAX_REDZONE >> 30
        )),
    }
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
        let options = Options::from_flags("").unwrap();
        assert_eq!(
            (options.error_exitcode, options.redzone, options.quarantine),
            (1, 256, 256 << 20)
        );
    }

    #[test]
    fn options_have_limits() {
        let kernel =
            |length: usize| Options::from_flags(format!("--kernel={}", "k".repeat(length - 9)));
        assert!(kernel(65536).is_ok());
        assert!(
            kernel(65537)
                .unwrap_err()
                .to_string()
                .contains("at most 64 KiB")
        );
        assert_eq!(
            Options::from_flags("--redzone 1G").unwrap().redzone,
            1 << 30
        );
        let refused = Options::from_flags("--redzone 1025M").unwrap_err();
        assert!(refused.to_string().contains("at most 1G"), "{refused}");
    }

    #[test]
    fn options_survive_the_environment() {
        let options = Options {
            json: PathTemplate::parse("/a folder/it's \"here\".%p.%%".into()).ok(),
            log_file: PathTemplate::parse(OsString::from_vec(b"/\xff.%q{RANK}".into())).ok(),
            halt_on_error: true,
            require_checked: true,
            kernel: vec!["^f(int, int)$".parse().unwrap(), "-g".parse().unwrap()],
            skip_kernel: vec!["#*".parse().unwrap()],
            suppressions: vec!["/a".into(), "/b c".into()],
            max_reports: 7,
            error_exitcode: 0,
            check: vec![Check::Align],
            strict: true,
            verbose: true,
            redzone: 17,
            quarantine: 3 << 30,
        };
        assert_eq!(
            Options::from_flags(options.to_env_string().as_bytes()).unwrap(),
            options
        );
    }

    #[test]
    fn a_relative_report_path_survives_a_change_of_directory() {
        let options = Options::from_flags("--json r.jsonl").unwrap();
        let inherited = Options::from_flags(options.to_env_string().as_bytes()).unwrap();
        assert_eq!(
            inherited.json.unwrap().expand().unwrap(),
            std::env::current_dir().unwrap().join("r.jsonl")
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
        let message = |flags: &str| Options::from_flags(flags).unwrap_err().to_string();
        let misspelt = message("--redzon 4");
        assert!(
            misspelt.contains("'--redzone'") && !misspelt.contains('\n'),
            "{misspelt}"
        );
        assert!(message("--json 'open").contains("quote"));
        assert!(message("halt_on_error=1").contains("--halt-on-error"));
        assert!(message("--json r.%r").contains("after % comes"));
        assert!(message("--check everything").contains("align"));
    }

    #[test]
    fn all_checks_are_those_that_the_device_allows() {
        let all = Options::from_flags(b"--check all").unwrap();
        let checks = all.emulator_checks();
        assert!(checks.race && checks.init && checks.sync && !checks.strict);
        assert!(all.wants(Check::Leak) && all.wants(Check::Align));
        assert!(all.refuse_emulator_checks().is_ok());
        let named = Options::from_flags(b"--check all,race").unwrap();
        assert!(named.refuse_emulator_checks().is_err());
    }
}
