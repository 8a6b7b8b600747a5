//! Finds the process's own mappings, which a GPU with XNACK reaches without their being pinned.

use std::ops::Range;

/// Pages that the process may read.
pub(super) struct HostMapping {
    pub(super) range: Range<u64>,
    pub(super) writable: bool,
}

/// `None` where the host itself would fault.
pub(super) fn mapping_at(address: u64) -> Option<HostMapping> {
    // File names need not be UTF-8.
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut mappings = maps.lines().filter_map(parse);
    mappings.find(|mapping| mapping.range.contains(&address))
}

/// A line such as `7f00-7f80 rw-p ...`.
fn parse(line: &str) -> Option<HostMapping> {
    let (start, rest) = line.split_once('-')?;
    let (end, permissions) = rest.split_once(' ')?;
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    permissions.starts_with('r').then_some(HostMapping {
        range: number(start)?..number(end)?,
        writable: permissions.starts_with("rw"),
    })
}
