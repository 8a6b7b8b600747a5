//! File names that differ by process: `%p`, `%q{VARIABLE}` and `%%`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathTemplate(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    /// Paths need not be UTF-8.
    Byte(u8),
    ProcessId,
    Variable(OsString),
}

impl PathTemplate {
    pub(crate) fn parse(text: OsString) -> Result<Self, &'static str> {
        let mut parts = Vec::new();
        let mut rest = text.as_bytes();
        while let [first, tail @ ..] = rest {
            let part;
            (part, rest) = match (first, tail) {
                (b'%', [b'%', tail @ ..]) => (Part::Byte(b'%'), tail),
                (b'%', [b'p', tail @ ..]) => (Part::ProcessId, tail),
                (b'%', [b'q', b'{', tail @ ..]) => {
                    let end = memchr::memchr(b'}', tail).filter(|&end| end > 0);
                    let end = end.ok_or("write %q{VARIABLE}, with a name and a closing brace")?;
                    let name = OsStr::from_bytes(&tail[..end]);
                    (Part::Variable(name.into()), &tail[end + 1..])
                }
                (b'%', _) => return Err("after % comes p, q{VARIABLE} or another %"),
                _ => (Part::Byte(*first), tail),
            };
            parts.push(part);
        }
        if parts.is_empty() {
            return Err("the file name is empty");
        }
        Ok(Self(parts))
    }

    /// The template that names just this path.
    pub fn literal(path: &Path) -> Self {
        let bytes = path.as_os_str().as_bytes();
        Self(bytes.iter().copied().map(Part::Byte).collect())
    }

    pub fn has_process_id(&self) -> bool {
        self.0.contains(&Part::ProcessId)
    }

    /// The same template, for processes that may change their working directory.
    pub fn anchored(&self) -> Self {
        let is_absolute = match self.0.first() {
            Some(Part::Variable(name)) => {
                std::env::var_os(name).is_some_and(|value| Path::new(&value).is_absolute())
            }
            first => first == Some(&Part::Byte(b'/')),
        };
        match std::env::current_dir() {
            Ok(folder) if !is_absolute => {
                Self([Self::literal(&folder.join("")).0, self.0.clone()].concat())
            }
            _ => self.clone(),
        }
    }

    /// The path for this process.
    pub fn expand(&self) -> Result<PathBuf> {
        let mut path = Vec::new();
        for part in &self.0 {
            match part {
                Part::Byte(byte) => path.push(*byte),
                Part::ProcessId => path.extend(std::process::id().to_string().bytes()),
                Part::Variable(name) => {
                    let value = std::env::var_os(name).ok_or_else(|| Error::UnsetVariable {
                        name: name.display().to_string(),
                        template: self.text().into(),
                    })?;
                    path.extend(value.as_bytes());
                }
            }
        }
        Ok(OsString::from_vec(path).into())
    }

    /// What [`Self::parse`] reads.
    pub fn text(&self) -> OsString {
        let mut text = Vec::new();
        for part in &self.0 {
            match part {
                Part::Byte(b'%') => text.extend(b"%%"),
                Part::Byte(byte) => text.push(*byte),
                Part::ProcessId => text.extend(b"%p"),
                Part::Variable(name) => text.extend([b"%q{", name.as_bytes(), b"}"].concat()),
            }
        }
        OsString::from_vec(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<PathBuf> {
        PathTemplate::parse(text.into()).unwrap().expand()
    }

    #[test]
    fn the_process_and_its_variables_fill_the_name() {
        let expected = format!("100%.{}.hipsan-host", std::process::id());
        assert_eq!(
            expand("100%%.%p.%q{CARGO_PKG_NAME}").unwrap(),
            Path::new(&expected)
        );
    }

    #[test]
    fn mistakes_are_named() {
        let message = expand("r.%q{NO_SUCH_RANK}").unwrap_err().to_string();
        assert!(message.contains("NO_SUCH_RANK is not set"), "{message}");
        for bad in ["", "%", "%P", "%q", "%q{}", "%q{RANK"] {
            assert!(PathTemplate::parse(bad.into()).is_err(), "{bad}");
        }
    }
}
