//! One `// expect:` line, and how a finding is compared with it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hipsan_host::{Finding, Frame, Kind};
use serde_json::Value;

/// The lines of one source file that end in `// <- LABEL`.
pub(crate) struct Markers {
    file_name: String,
    by_label: BTreeMap<String, Marker>,
}

struct Marker {
    line: u32,
    used: bool,
}

impl Markers {
    pub(crate) fn find(file_name: &str, text: &str) -> Result<Self> {
        let mut by_label = BTreeMap::new();
        for (line, code) in (1..).zip(text.lines()) {
            if let Some((_, label)) = code.rsplit_once("// <- ") {
                let earlier =
                    by_label.insert(label.trim().to_owned(), Marker { line, used: false });
                ensure!(earlier.is_none(), "two lines are marked `{label}`");
            }
        }
        Ok(Self {
            file_name: file_name.to_owned(),
            by_label,
        })
    }

    fn line(&mut self, label: &str) -> Result<u32> {
        let marker = self
            .by_label
            .get_mut(label)
            .with_context(|| format!("no line is marked `{label}`"))?;
        marker.used = true;
        Ok(marker.line)
    }

    pub(crate) fn ensure_all_used(&self) -> Result<()> {
        match self.by_label.iter().find(|(_, marker)| !marker.used) {
            Some((label, _)) => bail!("no expectation uses the marker `{label}`"),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Expectation {
    kind: Kind,
    file_name: String,
    line: u32,
    /// The rest of the stack, as far as it lies in the program's file.
    callers: Vec<u32>,
    details: Vec<Detail>,
}

/// Each `pointer` is a JSON pointer into the finding's record.
#[derive(Clone, Debug)]
enum Detail {
    Equals {
        pointer: &'static str,
        text: String,
    },
    Contains {
        pointer: &'static str,
        text: String,
    },
    /// A stack or a single frame whose first line in the program's file is this one.
    Line {
        pointer: &'static str,
        line: u32,
    },
    Count(u64),
}

impl Expectation {
    pub(crate) fn parse(words: &[String], markers: &mut Markers) -> Result<Self> {
        let (kind, pairs) = words.split_first().context("`expect:` needs a kind")?;
        let kind = serde_json::from_value(kind.as_str().into())?;
        let (mut label, mut callers, mut details) = ("here", Vec::new(), Vec::new());
        for pair in pairs {
            match pair
                .split_once('=')
                .with_context(|| format!("`{pair}` is not KEY=VALUE"))?
            {
                ("at", value) => label = value,
                ("callers", labels) => {
                    callers = labels
                        .split(',')
                        .map(|label| markers.line(label))
                        .collect::<Result<_>>()?;
                }
                (key, value) => details.push(Detail::parse(key, value, markers)?),
            }
        }
        Ok(Self {
            kind,
            file_name: markers.file_name.clone(),
            line: markers.line(label)?,
            callers,
            details,
        })
    }

    /// Whether the finding has this kind and source line.
    pub(crate) fn is_about(&self, finding: &Finding) -> bool {
        finding.kind == self.kind && self.own_lines(&finding.stack).first() == Some(&self.line)
    }

    pub(crate) fn verify(&self, finding: &Finding, occurrences: u64) -> Result<()> {
        let callers: Vec<_> = self.own_lines(&finding.stack).into_iter().skip(1).collect();
        ensure!(
            callers == self.callers,
            "callers are on lines {callers:?}, expected {:?}",
            self.callers
        );
        let record = serde_json::to_value(finding)?;
        let field = |pointer| {
            record
                .pointer(pointer)
                .with_context(|| format!("{pointer} is missing"))
        };
        for detail in &self.details {
            match detail {
                Detail::Equals { pointer, text } => {
                    let actual = as_in_header(field(pointer)?);
                    ensure!(actual == *text, "{pointer} is {actual}, expected {text}");
                }
                Detail::Contains { pointer, text } => {
                    let actual = as_in_header(field(pointer)?);
                    ensure!(
                        actual.contains(text),
                        "{pointer} is {actual}, expected {text}"
                    );
                }
                Detail::Line { pointer, line } => {
                    let frames: Vec<Frame> = match field(pointer)?.clone() {
                        stack @ Value::Array(_) => serde_json::from_value(stack)?,
                        frame => vec![serde_json::from_value(frame)?],
                    };
                    let lines = self.own_lines(&frames);
                    ensure!(
                        lines.first() == Some(line),
                        "{pointer} is on lines {lines:?}, expected {line}"
                    );
                }
                Detail::Count(count) => ensure!(
                    occurrences == *count,
                    "count is {occurrences}, expected {count}"
                ),
            }
        }
        Ok(())
    }

    /// False where many threads make the mistake, and any of them may be the first.
    pub(crate) fn names_thread(&self) -> bool {
        self.details.iter().any(|detail| {
            matches!(
                detail,
                Detail::Equals {
                    pointer: "/thread",
                    ..
                }
            )
        })
    }

    /// Goes by file name, since a program may run far from where it was built.
    fn own_lines(&self, stack: &[Frame]) -> Vec<u32> {
        let is_own = |frame: &&Frame| {
            frame
                .file
                .as_ref()
                .is_some_and(|file| Path::new(file).ends_with(&self.file_name))
        };
        stack
            .iter()
            .filter(is_own)
            .map(|frame| frame.line.unwrap_or(0))
            .collect()
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}:{}", self.kind, self.file_name, self.line)
    }
}

impl Detail {
    fn parse(key: &str, value: &str, markers: &mut Markers) -> Result<Self> {
        let equals = |pointer| Self::Equals {
            pointer,
            text: value.to_owned(),
        };
        let contains = |pointer| Self::Contains {
            pointer,
            text: value.to_owned(),
        };
        let mut line = |pointer| markers.line(value).map(|line| Self::Line { pointer, line });
        Ok(match key {
            "access" => equals("/access/type"),
            "size" => equals("/access/size"),
            "space" => equals("/object/space"),
            "object-size" => equals("/object/size"),
            "offset" => equals("/object/offset"),
            "thread" => equals("/thread"),
            "block" => equals("/block"),
            "name" => contains("/object/name"),
            "kernel" => contains("/kernel"),
            "check" => contains("/check"),
            "message" => contains("/message"),
            "declared" => line("/object/declared")?,
            "allocated" => line("/object/allocated")?,
            "freed" => line("/object/freed")?,
            "launched" => line("/launched")?,
            "other" => line("/related/0/stack")?,
            "other-access" => equals("/related/0/access/type"),
            "other-thread" => equals("/related/0/thread"),
            "other-block" => equals("/related/0/block"),
            "count" => Self::Count(value.parse()?),
            _ => bail!("unknown key `{key}`"),
        })
    }
}

/// Strings without their quotes, and `[1,0,0]` as `1,0,0`.
fn as_in_header(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string().trim_matches(['[', ']']).to_owned(),
    }
}
