//! Words a kernel's arguments.

use crate::origin::is_in_library_source;
use crate::{Argument, Finding, Pointee, Space};

/// With more arguments than this, or in a library's kernel, the members that point to no object are left out.
const MAX_WHOLE: usize = 12;
const MAX_SHOWN: usize = 24;
const LINE_LENGTH: usize = 100;

pub(super) fn lines(finding: &Finding, is_verbose: bool) -> Vec<String> {
    let arguments = &finding.arguments;
    let is_users = !finding.stack.last().is_some_and(is_in_library_source);
    let shows_all = is_verbose || is_users && arguments.len() <= MAX_WHOLE;
    let matters =
        |it: &&Argument| shows_all || it.object.is_some() || !it.name.contains(['.', '[']);
    let limit = if is_verbose { usize::MAX } else { MAX_SHOWN };
    let mut parts = Vec::from_iter(arguments.iter().filter(matters).take(limit).map(phrase));
    if parts.is_empty() {
        return Vec::new();
    }
    if parts.len() < arguments.len() {
        parts.push(format!("and {} more", arguments.len() - parts.len()));
    }
    let mut lines = vec!["Its arguments are".to_owned()];
    for (index, part) in parts.iter().enumerate() {
        let comma = if index + 1 < parts.len() { "," } else { "" };
        match lines.last_mut() {
            Some(line) if line.len() + part.len() < LINE_LENGTH => {
                *line += &format!(" {part}{comma}")
            }
            _ => lines.push(format!("    {part}{comma}")),
        }
    }
    lines
}

fn phrase(argument: &Argument) -> String {
    let value = argument.object.as_ref().map(object);
    format!(
        "{} = {}",
        argument.name,
        value.as_ref().unwrap_or(&argument.value)
    )
}

fn object(object: &Pointee) -> String {
    let what = match object.space {
        Space::Section => "section",
        Space::Pinned => "pinned allocation",
        Space::Managed => "managed allocation",
        Space::Global | Space::Shared | Space::Stack => "variable",
        Space::Device | Space::DeviceHeap => "allocation",
    };
    let state = if object.freed { "freed " } else { "" };
    let name = object.name.as_ref().map(|name| format!(" '{name}'"));
    let offset = (object.offset > 0).then(|| format!(" + {} bytes", object.offset));
    format!(
        "{state}{}-byte {what}{}{}",
        object.size,
        name.unwrap_or_default(),
        offset.unwrap_or_default()
    )
}
