//! Lets one mistake give one finding, where several checks see it.
//!
//! An index that leaves its array may fail `-fsanitize=array-bounds`, the check of members, and that of
//! the whole object. The first says most about the index, and the last about the memory. Members come
//! last, so their records wait until the others have had time to arrive.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use hipsan_abi::finding::Record;
use hipsan_host::{Finding, Kind, first_user_frame};

use crate::device::DeviceId;

/// After this long, a finding is due although the program has not asked, as in a kernel that hangs.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Overlaps {
    waiting: Vec<(DeviceId, Record)>,
    since: Option<Instant>,
    bad_indices: HashSet<Line>,
    bad_accesses: HashSet<Line>,
}

type Line = (String, u32);

impl Overlaps {
    pub(super) fn hold(&mut self, device: DeviceId, record: Record) {
        self.waiting.push((device, record));
        self.since.get_or_insert_with(Instant::now);
    }

    pub(super) fn holds_one_of(&self, launch: u64) -> bool {
        self.waiting.iter().any(|(_, it)| it.launch == launch)
    }

    pub(super) fn take_due(&mut self, may_wait: bool) -> Vec<(DeviceId, Record)> {
        if may_wait && self.since.is_none_or(|it| it.elapsed() < LONGEST_WAIT) {
            return Vec::new();
        }
        self.since = None;
        std::mem::take(&mut self.waiting)
    }

    /// Whether an earlier finding has told of this one's mistake.
    pub(super) fn is_told(&self, finding: &Finding) -> bool {
        let is_among =
            |lines: &HashSet<Line>| line_of(finding).is_some_and(|it| lines.contains(&it));
        finding.access.is_some() && is_among(&self.bad_indices)
            || finding.object.as_ref().is_some_and(|it| it.member) && is_among(&self.bad_accesses)
    }

    /// Call it for each finding that is shown.
    pub(super) fn note(&mut self, finding: &Finding) {
        if finding.check.as_deref() == Some("array-bounds") {
            self.bad_indices.extend(line_of(finding));
        } else if finding.kind != Kind::MisalignedAccess
            && finding.access.is_some()
            && finding.object.as_ref().is_none_or(|it| !it.member)
        {
            self.bad_accesses.extend(line_of(finding));
        }
    }

    /// What was told in another test's name is told again.
    pub(super) fn forget(&mut self) {
        self.bad_indices.clear();
        self.bad_accesses.clear();
    }
}

/// An atomic is made in a header, and indexed in its caller.
fn line_of(finding: &Finding) -> Option<Line> {
    let frame = &finding.stack[first_user_frame(&finding.stack).unwrap_or(0)..];
    Some((frame.first()?.file.clone()?, frame.first()?.line?))
}
