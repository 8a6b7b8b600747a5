//! The source line and the caret that stand under a frame.

use crate::{Frame, escape, source};

/// Longer lines are generated code, and would bury the report.
const MAX_LINE_BYTES: usize = 500;

pub(super) struct Excerpt {
    pub(super) source: String,
    pub(super) caret: Option<String>,
}

impl Excerpt {
    /// `None` if the source has moved, or the frame has no line.
    pub(super) fn of(frame: &Frame) -> Option<Self> {
        let number = frame.line?;
        let line = read_line(frame.file.as_deref()?, number)?;
        let line = line.trim_ascii_end();
        let gutter = format!("{number:>6}");
        // Columns count bytes from 1.
        let before_caret = frame
            .column
            .and_then(|column| line.get(..column.checked_sub(1)? as usize));
        let caret = before_caret.map(|before| {
            let indent = " ".repeat(printable(before).chars().count());
            format!("{} | {indent}^", " ".repeat(gutter.len()))
        });
        Some(Self {
            source: format!("{gutter} | {}", printable(line)),
            caret,
        })
    }
}

fn read_line(path: &str, number: u32) -> Option<Vec<u8>> {
    source::lines(path)?
        .nth(number.checked_sub(1)? as usize)
        .filter(|line| line.len() <= MAX_LINE_BYTES)
}

fn printable(source: &[u8]) -> String {
    escape::text(&String::from_utf8_lossy(source).replace('\t', "    "))
}
