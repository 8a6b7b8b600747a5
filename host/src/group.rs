//! What makes two findings the same bug: their kind, source location and label.

use crate::origin::{first_user_frame, library_call, without_dots};
use crate::{Finding, Frame, Kind};

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct GroupKey {
    kind: Kind,
    /// Down to the user's line, so that two calls of `atomicAdd` stay apart.
    location: Vec<Frame>,
    /// Only where the stack does not reach the user's source.
    kernel: Option<String>,
    label: Option<String>,
}

/// One short buffer makes many instructions of a library's kernel fail. They are told apart by what
/// the user can mend: the call and the allocation.
fn host_places(finding: &Finding) -> Vec<Frame> {
    let allocated = finding.object.iter().flat_map(|object| &object.allocated);
    finding.launched.iter().chain(allocated).cloned().collect()
}

impl GroupKey {
    pub(crate) fn of(finding: &Finding) -> Self {
        // A library's lines are not the user's. But a race is its own, whoever calls it.
        let is_callers = library_call(finding).is_some() && finding.kind != Kind::DataRace;
        if finding.instruction.is_some() || is_callers {
            return Self {
                label: finding.label.clone(),
                kind: finding.kind,
                location: host_places(finding),
                kernel: finding.kernel.clone(),
            };
        }
        let user_frame = first_user_frame(&finding.stack);
        let depth = user_frame.map_or(finding.stack.len(), |index| index + 1);
        let place = |(index, frame): (usize, &Frame)| match frame.line {
            // A library's `memset` stores on several lines, and one call of it is one bug.
            Some(_) if user_frame.is_some_and(|user| index < user) => Frame {
                file: frame.file.clone(),
                ..Frame::default()
            },
            // All instances of a template share their source location.
            Some(_) => Frame {
                file: frame
                    .file
                    .as_deref()
                    .map(|file| without_dots(file).display().to_string()),
                function: None,
                module: None,
                offset: None,
                ..frame.clone()
            },
            None => frame.clone(),
        };
        Self {
            kind: finding.kind,
            location: finding
                .stack
                .iter()
                .take(depth)
                .enumerate()
                .map(place)
                .collect(),
            kernel: finding.kernel.clone().filter(|_| user_frame.is_none()),
            label: finding.label.clone(),
        }
    }
}
