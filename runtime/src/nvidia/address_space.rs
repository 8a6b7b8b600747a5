//! Decides which addresses are wild, without seeing every allocator.
//!
//! Libraries and the driver allocate unseen, and with HMM or ATS a kernel may use pageable memory.
//! But addresses are unified: whatever a GPU can reach is also reserved in the process. So every
//! zone that is near any mapping is one coarse object, and only what lies far from all is wild.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use hipsan_abi::table::ADDRESS_BITS;

use crate::objects::{Kind, Object};
use crate::process::with_registry;
use crate::registry::nvidia::AddressSpace;
use crate::session::Session;

/// A zone is 1 TiB, so that memory mapped while a kernel runs still lies in a legal one.
const ZONE_BITS: u32 = 40;
const ZONES: u64 = 1 << (ADDRESS_BITS - ZONE_BITS);
/// Linux maps nothing below this, and device-lib takes such addresses for null.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// Call it before a checked kernel starts. It costs one small read while nothing has changed.
pub(super) fn update(session: &mut Session) -> Result<()> {
    // Only the session's holder uses it, and files are not read with the registry locked.
    let mut seen = match with_registry(|it| it.nvidia.address_space.take()) {
        Some(seen) => seen,
        None => AddressSpace {
            statm: File::open("/proc/self/statm").context("cannot open /proc/self/statm")?,
            pages: Vec::new(),
            zones: BTreeSet::new(),
        },
    };
    let outcome = add_new_zones(session, &mut seen);
    with_registry(|it| it.nvidia.address_space = Some(seen));
    outcome
}

fn add_new_zones(session: &mut Session, seen: &mut AddressSpace) -> Result<()> {
    let mut statm = [0; 24];
    let length = seen.statm.read_at(&mut statm, 0).unwrap_or(0);
    let pages = statm[..length].split(|&byte| byte == b' ').next();
    let pages = pages.unwrap_or_default();
    if !pages.is_empty() && pages == seen.pages {
        return Ok(());
    }
    seen.pages = pages.to_vec();
    let maps = fs::read("/proc/self/maps").context("cannot read /proc/self/maps")?;
    for zone in legal_zones(&String::from_utf8_lossy(&maps)) {
        let range = (zone << ZONE_BITS).max(LOWEST_ADDRESS)..(zone + 1) << ZONE_BITS;
        if seen.zones.insert(zone) {
            let size = range.end - range.start;
            session.add(Object::new(range.start, size, Kind::Zone))?;
        }
    }
    Ok(())
}

fn legal_zones(maps: &str) -> BTreeSet<u64> {
    let zone = |address| Some(u64::from_str_radix(address, 16).ok()? >> ZONE_BITS);
    let near = maps.lines().filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(zone(start)?.saturating_sub(1)..(zone(end)? + 2).min(ZONES))
    });
    // The driver places its own windows and pools low.
    near.flatten().chain([0]).collect()
}
