//! What makes two findings the same bug: their kind and label, and either their source location, or
//! the user's line and the object.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::origin::{first_user_frame, library_call, without_dots};
use crate::{Finding, Frame, Kind, Space};

/// Gives the findings of one bug the same number.
#[derive(Default)]
pub(crate) struct Groups {
    by_location: HashMap<Location, Vec<usize>>,
    by_cause: HashMap<Cause, Vec<usize>>,
    count: usize,
}

impl Groups {
    /// That of the finding's bug, which is `unused` if the bug is new. Only the bugs that the finding
    /// `may_join` are considered.
    pub(crate) fn number(
        &mut self,
        finding: &Finding,
        unused: usize,
        may_join: impl Fn(usize) -> bool,
    ) -> usize {
        let first_in = |bugs: &[usize]| bugs.iter().copied().find(|&bug| may_join(bug));
        let at_location = self.by_location.entry(Location::of(finding)).or_default();
        if let Some(known) = first_in(at_location) {
            return known;
        }
        let with_cause = Cause::of(finding).map(|it| self.by_cause.entry(it).or_default());
        let known = with_cause.as_deref().and_then(|bugs| first_in(bugs));
        if known.is_none() {
            with_cause.into_iter().for_each(|bugs| bugs.push(unused));
            self.count += 1;
        }
        at_location.push(known.unwrap_or(unused));
        known.unwrap_or(unused)
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }
}

/// One call with a short array makes many accesses fail inside a library's headers.
#[derive(PartialEq, Eq, Hash)]
struct Cause {
    kind: Kind,
    label: Option<String>,
    line: (PathBuf, u32),
    /// Which object it is must be told without its address, which differs between processes.
    object: (Space, Option<String>, u64, Option<Frame>, Vec<Frame>),
}

impl Cause {
    fn of(finding: &Finding) -> Option<Self> {
        let frame = &finding.stack[first_user_frame(&finding.stack)?];
        let object = finding.object.clone().filter(|_| !is_callers(finding))?;
        Some(Self {
            kind: finding.kind,
            label: finding.label.clone(),
            line: (without_dots(frame.file.as_ref()?), frame.line?),
            object: (
                object.space,
                object.name,
                object.size,
                object.declared,
                object.allocated,
            ),
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Location {
    kind: Kind,
    /// Down to the user's line, so that two calls of `atomicAdd` stay apart.
    location: Vec<Frame>,
    /// Only where the stack does not reach the user's source.
    kernel: Option<String>,
    label: Option<String>,
}

/// A library's lines are not the user's. But a race is its own, whoever calls it.
fn is_callers(finding: &Finding) -> bool {
    library_call(finding).is_some() && finding.kind != Kind::DataRace
}

/// One short buffer makes many instructions of a library's kernel fail. They are told apart by what
/// the user can mend: the call and the allocation.
fn host_places(finding: &Finding) -> Vec<Frame> {
    let allocated = finding.object.iter().flat_map(|object| &object.allocated);
    finding.launched.iter().chain(allocated).cloned().collect()
}

impl Location {
    fn of(finding: &Finding) -> Self {
        if finding.instruction.is_some() || is_callers(finding) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Object;

    /// An overflow of the object of this name, in this header, called from this place of the user's.
    fn overflow(header: &str, (line, column): (u32, u32), object: &str) -> Finding {
        let frame = |file: &str| Frame {
            file: Some(file.into()),
            line: Some(line),
            column: Some(column),
            ..Frame::default()
        };
        Finding {
            stack: vec![frame(header), frame("/app/main.hip")],
            object: Some(Object {
                name: Some(object.into()),
                ..Object::new(Space::Device, 40, 40)
            }),
            ..Finding::new(Kind::HeapBufferOverflow)
        }
    }

    #[test]
    fn one_line_and_object_is_one_bug_whatever_the_column_or_the_header() {
        let (state, normal) = (
            "/rocm/include/rocrand/state.h",
            "/rocm/include/hiprand/normal.h",
        );
        let mut groups = Groups::default();
        let findings = [
            overflow(state, (7, 3), "states"),
            overflow(normal, (7, 3), "states"),
            overflow(state, (7, 20), "states"),
            overflow(state, (7, 40), "out"),
            overflow(state, (8, 3), "states"),
            // The place is known, as when a loop passes each array in turn.
            overflow(state, (8, 3), "other"),
        ];
        let numbers = findings.map(|it| groups.number(&it, groups.count(), |_| true));
        assert_eq!((numbers, groups.count()), ([0, 0, 0, 1, 2, 2], 3));
    }
}
