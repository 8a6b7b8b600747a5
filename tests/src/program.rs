//! Finds test programs, reads their headers, and judges a run against them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hipsan_abi::gpus::Arch;

use crate::Run;
use crate::expectation::{Expectation, Markers};
use crate::rotation::{Target, at_each_level};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

/// One way to build a program. All must behave alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// For `hipsan cc`, run in the program's folder.
    pub flags: Vec<String>,
    /// The flags that set this build apart from the program's main one.
    pub variant: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Such as `fail/heap/past-end`.
    pub name: String,
    pub source: PathBuf,
    /// For `hipsan run`.
    pub run_flags: Vec<String>,
    /// Where on the emulator it does not apply.
    pub excluded: Vec<Target>,
    build_flags: Vec<String>,
    amd_variants: Vec<Vec<String>>,
    only_for: Option<Vendor>,
    only_emulated: bool,
    status: Option<i32>,
    stdout: Vec<String>,
    pub(crate) expectations: Vec<Expectation>,
    pub(crate) mask_distances: bool,
}

impl Program {
    /// Every source in `fail/TOPIC` and `pass/TOPIC` below `root`, in order of name.
    pub fn find_all(root: &Path) -> Result<Vec<Self>> {
        let mut programs = Vec::new();
        for verdict in ["fail", "pass"] {
            for topic in sorted_entries(&root.join(verdict))? {
                for source in sources_in(&topic)? {
                    let name = source.strip_prefix(root)?.with_extension("");
                    let name = name.display().to_string();
                    let text = fs::read_to_string(&source)?;
                    let program = Self::parse(name.clone(), source, &text);
                    programs.push(program.with_context(|| format!("in {name}"))?);
                }
            }
        }
        Ok(programs)
    }

    fn parse(name: String, source: PathBuf, text: &str) -> Result<Self> {
        let file_name = source.file_name().unwrap_or_default().to_string_lossy();
        let mut markers = Markers::find(&file_name, text)?;
        let mut program = Self {
            name,
            source,
            ..Self::default()
        };
        for (key, value) in directives(text) {
            let words = || {
                shlex::split(&value).with_context(|| format!("a quote is not closed in `{value}`"))
            };
            match (key, value.as_str()) {
                ("expect", _) => program
                    .expectations
                    .push(Expectation::parse(&words()?, &mut markers)?),
                ("build", _) => program.build_flags.extend(words()?),
                ("amd-variant", _) => program.amd_variants.push(words()?),
                ("run", _) => program.run_flags.extend(words()?),
                ("status", status) => program.status = Some(status.parse()?),
                ("stdout", line) => program.stdout.push(line.to_owned()),
                ("targets", "amd") => program.only_for = Some(Vendor::Amd),
                ("targets", "nvidia") => program.only_for = Some(Vendor::Nvidia),
                ("targets", "emulator") => {
                    (program.only_for, program.only_emulated) = (Some(Vendor::Amd), true);
                }
                ("only-on", _) => {
                    let named = targets_named(words()?)?;
                    let all = Arch::ALL.into_iter().flat_map(at_each_level);
                    program
                        .excluded
                        .extend(all.filter(|it| !named.contains(it)));
                }
                ("not-on", _) => program.excluded.extend(targets_named(words()?)?),
                ("golden", "mask-distances") => program.mask_distances = true,
                _ => bail!("unknown header line `{key}: {value}`"),
            }
        }
        markers.ensure_all_used()?;
        ensure!(
            program.name.starts_with("fail/") == program.has_bugs(),
            "programs in fail/ need an `expect:` line, and those in pass/ must have none"
        );
        Ok(program)
    }

    pub fn has_bugs(&self) -> bool {
        !self.expectations.is_empty()
    }

    /// Whether it can hold on a real GPU of this name.
    pub fn applies_to_hardware(&self, gpu: &str) -> bool {
        let mut checks = self.run_flags.iter().flat_map(|flag| flag.split(','));
        !self.only_emulated
            && !checks.any(|check| matches!(check, "race" | "init" | "sync"))
            && !self.excluded.iter().any(|it| it.arch.name() == gpu)
    }

    /// None if the program does not apply to this vendor; else the main build comes first.
    pub fn builds(&self, vendor: Vendor) -> Vec<Build> {
        let main = Build {
            flags: self.build_flags.clone(),
            variant: None,
        };
        let variants = self.amd_variants.iter().map(|extra| Build {
            flags: [self.build_flags.as_slice(), extra].concat(),
            variant: Some(extra.join(" ")),
        });
        match vendor {
            _ if self.only_for.is_some_and(|only| only != vendor) => Vec::new(),
            Vendor::Amd => std::iter::once(main).chain(variants).collect(),
            Vendor::Nvidia => vec![main],
        }
    }

    /// Succeeds if the run gave exactly the expected findings, output and status, all launches checked.
    pub fn verify(&self, run: &Run) -> Result<()> {
        let summary = run.summary()?;
        ensure!(
            summary.counts.len() == run.findings.len(),
            "the summary's counts do not match the findings"
        );
        let mut unclaimed: Vec<_> = run
            .findings
            .iter()
            .zip(summary.counts.iter().copied())
            .collect();
        for expectation in &self.expectations {
            let index = unclaimed
                .iter()
                .position(|(finding, _)| expectation.is_about(finding));
            let (finding, count) =
                unclaimed.remove(index.with_context(|| format!("missed: {expectation}"))?);
            expectation
                .verify(finding, count)
                .with_context(|| expectation.to_string())?;
        }
        if let Some((finding, _)) = unclaimed.first() {
            bail!("unexpected {} at {:?}", finding.kind, finding.stack.first());
        }
        match self.build_flags.iter().any(|flag| flag == "-fno-hipsan") {
            true => run.ensure_all_launches_binary()?,
            false => run.ensure_all_launches_checked()?,
        }

        let status = self.status.unwrap_or(self.has_bugs().into());
        ensure!(
            run.status == Some(status),
            "exit status {:?}, expected {status}",
            run.status
        );
        let own_check = (!self.has_bugs()).then_some("ok");
        for line in self.stdout.iter().map(String::as_str).chain(own_check) {
            ensure!(
                run.stdout.lines().any(|printed| printed == line),
                "the program did not print {line:?}"
            );
        }
        Ok(())
    }
}

fn targets_named(gpus: Vec<String>) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for name in gpus {
        targets.extend(at_each_level(name.parse()?));
    }
    Ok(targets)
}

/// The `// key: value` lines of the opening comment. An indented line continues the one before.
fn directives(text: &str) -> Vec<(&str, String)> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for line in text.lines().map_while(|line| line.strip_prefix("// ")) {
        let is_key = |key: &str| {
            key.bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        };
        match (line.split_once(": "), found.last_mut()) {
            (_, Some((_, value))) if line.starts_with(' ') => value.push_str(line),
            (Some((key, value)), _) if is_key(key) => found.push((key, value.to_owned())),
            _ => {}
        }
    }
    found
}

/// The sources in a folder, in order of name.
pub(crate) fn sources_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = sorted_entries(folder)?;
    let is_source =
        |extension: &std::ffi::OsStr| ["hip", "cpp", "c"].iter().any(|it| extension == *it);
    paths.retain(|path| path.extension().is_some_and(is_source));
    Ok(paths)
}

fn sorted_entries(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use hipsan_host::{Finding, Frame, Kind, Launches, Summary};

    use super::*;

    const TRAP: &str = "\
// A description: not a directive.
// expect: trap thread=1,0,0
//   callers=call count=2
// stdout: started
// amd-variant: -fhipsan-lds=heap
trap();  // <- here
call();  // <- call
";

    fn parse(name: &str, text: &str) -> Result<Program> {
        Program::parse(name.into(), "/tests/t.hip".into(), text)
    }

    fn matching_run() -> Run {
        let frame = |file: &str, line| Frame {
            file: Some(file.into()),
            line: Some(line),
            ..Frame::default()
        };
        let stack = vec![
            frame("/sdk/header.h", 90),
            frame("/elsewhere/t.hip", 6),
            frame("/elsewhere/t.hip", 7),
        ];
        Run {
            status: Some(1),
            stdout: "started\n".into(),
            stderr: String::new(),
            findings: vec![Finding {
                thread: Some([1, 0, 0]),
                stack,
                ..Finding::new(Kind::Trap)
            }],
            summaries: vec![Summary {
                findings: 1,
                counts: vec![2],
                launches: Launches {
                    checked: 1,
                    binary: 0,
                    unchecked: 0,
                },
                device: "emulator".into(),
                arch: "gfx942".into(),
                ..Summary::default()
            }],
        }
    }

    #[test]
    fn every_departure_from_the_header_is_noticed() {
        let program = parse("fail/trap/t", TRAP).unwrap();
        program.verify(&matching_run()).unwrap();
        let complaint = |spoil: fn(&mut Run)| {
            let mut run = matching_run();
            spoil(&mut run);
            format!("{:#}", program.verify(&run).unwrap_err())
        };
        assert!(complaint(|run| run.findings[0].kind = Kind::Leak).contains("missed"));
        assert!(complaint(|run| run.findings[0].stack[1].line = Some(5)).contains("missed"));
        assert!(complaint(|run| run.findings[0].stack.truncate(2)).contains("callers"));
        assert!(complaint(|run| run.findings[0].thread = None).contains("thread"));
        assert!(complaint(|run| run.summaries[0].counts[0] = 3).contains("count"));
        assert!(complaint(|run| run.summaries[0].launches.unchecked = 1).contains("unchecked"));
        assert!(complaint(|run| run.summaries.clear()).contains("summary"));
        assert!(complaint(|run| run.status = Some(0)).contains("exit status"));
        assert!(complaint(|run| run.stdout.clear()).contains("started"));
    }

    #[test]
    fn a_correct_program_must_have_no_finding() {
        let error = parse("pass/trap/t", "")
            .unwrap()
            .verify(&matching_run())
            .unwrap_err();
        assert!(error.to_string().starts_with("unexpected trap"));
    }

    #[test]
    fn mistakes_in_a_header_are_errors() {
        for (from, to) in [
            ("stdout", "stdot"),
            ("thread=", "tread="),
            ("=call", "=cal"),
            ("callers=call", ""),
        ] {
            assert!(
                parse("fail/trap/t", &TRAP.replace(from, to)).is_err(),
                "{from} as {to}"
            );
        }
        assert!(parse("pass/trap/t", TRAP).is_err());
        assert!(parse("fail/trap/t", "").is_err());
    }

    #[test]
    fn builds_depend_on_the_vendor() {
        let program = parse("fail/trap/t", TRAP).unwrap();
        assert_eq!(program.builds(Vendor::Amd)[1].flags, ["-fhipsan-lds=heap"]);
        assert_eq!(program.builds(Vendor::Nvidia).len(), 1);
        assert_eq!(
            parse("pass/t/t", "// targets: amd")
                .unwrap()
                .builds(Vendor::Nvidia),
            []
        );
    }
}
