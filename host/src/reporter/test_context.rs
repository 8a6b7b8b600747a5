//! What a test framework has said about the findings that are to come.

use std::env;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct TestContext {
    pub label: Option<String>,
    /// A file that gets a copy of all text but the summary. The pytest plug-in reads it after each
    /// test, and `hipsan run` shows what is left of it in its folder.
    pub transcript: Option<PathBuf>,
}

impl TestContext {
    /// That of the test which has started this process, if one has.
    pub fn inherited() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        Self {
            label: variable("HIPSAN_LABEL").map(|label| label.to_string_lossy().into_owned()),
            transcript: variable("HIPSAN_TRANSCRIPT").map(PathBuf::from),
        }
    }
}
