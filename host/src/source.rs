//! Reads the source files that frames name.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

/// Lines further into a file than this are not read.
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(crate) fn lines(path: &str) -> Option<impl Iterator<Item = Vec<u8>>> {
    // A program compiled from /dev/stdin or a pipe must not make the report wait for input.
    if !std::fs::metadata(path).ok()?.is_file() {
        return None;
    }
    let file = BufReader::new(File::open(path).ok()?.take(MAX_FILE_BYTES));
    Some(file.split(b'\n').map_while(Result::ok))
}

/// The name of the Python function that holds this line.
pub(crate) fn python_function(path: &str, line: u32) -> Option<String> {
    let above = Vec::from_iter(lines(path)?.take(line as usize));
    enclosing_function(above.iter().map(|line| String::from_utf8_lossy(line)))
}

/// Takes the lines down to the one in question.
fn enclosing_function(lines: impl DoubleEndedIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut depth = usize::MAX;
    for line in lines.rev() {
        let (line, code) = (line.as_ref(), line.as_ref().trim_start());
        let indent = line.len() - code.len();
        // A long list of parameters ends as far left as its `def`.
        if code.is_empty() || code.starts_with(['#', ')']) || indent >= depth {
            continue;
        }
        if let Some(rest) = code.strip_prefix("def ") {
            return Some(rest.split(['(', '[']).next()?.trim().to_owned());
        }
        depth = indent;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_belongs_to_the_nearest_def_that_is_further_left() {
        let source = [
            "def outer(",
            "    x,",
            "):",
            "    def inner(y):",
            "        return y",
            "",
            "# def not_this():",
            "    if x:",
            "        return inner(x)",
            "outer(1)",
        ];
        let function = |line: usize| enclosing_function(source[..line].iter());
        assert_eq!(function(5).as_deref(), Some("inner"));
        assert_eq!(function(9).as_deref(), Some("outer"));
        assert_eq!(function(10), None);
    }
}
