//! Lanes of one wave that store to one address in one instruction, where only one value can stay.
//!
//! Lockstep orders a wave's instructions, and not the lanes of one. It does no harm if all store the
//! same value, unless each meant to change what was there, as in `*count += 1`. A volatile store that is
//! no such update is how lanes elect one of themselves. Only the side table tells these apart.

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

use crate::checks::checker::Position;
use crate::checks::launch::CheckedLaunch;
use crate::execute::Event;
use crate::finding::{Finding, Moment};
use crate::lanes::{LANES, Row, lanes_of, low_bits};
use crate::memory::{Access, Data};

/// `peek` loads what the memory holds.
pub(super) fn check(
    launch: &CheckedLaunch<'_>,
    at: &Position,
    event: &Event<'_>,
    peek: &mut dyn FnMut(&mut Data),
) {
    let is_update = match at.tag {
        Some(Tag::Update | Tag::VolatileUpdate) => true,
        Some(Tag::Plain | Tag::Merged) => false,
        _ => return,
    };
    let (access, mut old) = (event.access, None);
    let is_lost = |lane: usize, other: usize| {
        let mut has_changed = || {
            let old = old.get_or_insert_with(|| {
                let mut old = [Row::ZERO; 4];
                peek(&mut old);
                old
            });
            event.changed_bytes(lane, old) != 0
        };
        differ(event, lane, other) || is_update && has_changed()
    };
    let Some(lanes) = find_pair(access, is_lost) else {
        return;
    };
    let problem = Problem::LostUpdate;
    launch.findings.add((problem, [at.site(), 0]), 0, || {
        let moment = |lane: usize| Moment {
            size: access.size as u32,
            address: event.space.flat(access.addresses[lane]),
            ..at.moment(Act::Write, lane)
        };
        Finding {
            subject: launch.subject_at(event.space, moment(lanes[0]).address),
            ..Finding::new(problem, lanes.map(moment).into())
        }
    });
}

fn differ(event: &Event<'_>, lane: usize, other: usize) -> bool {
    let size = event.access.size;
    let mask = low_bits(8 * size.min(4) as u32) as u32;
    let rows = &event.outgoing[..size.div_ceil(4)];
    rows.iter().any(|row| (row[lane] ^ row[other]) & mask != 0)
}

/// Two lanes with one address that pass `test`. Each lane is tried with the first that has its address.
fn find_pair(access: Access<'_>, mut test: impl FnMut(usize, usize) -> bool) -> Option<[usize; 2]> {
    const SLOTS: usize = 4 * LANES;
    const EMPTY: u8 = u8::MAX;
    let mut firsts = [EMPTY; SLOTS];
    for lane in lanes_of(access.lanes) {
        let address = access.addresses[lane];
        let mut slot = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
        while firsts[slot] != EMPTY && access.addresses[usize::from(firsts[slot])] != address {
            slot = (slot + 1) % SLOTS;
        }
        match firsts[slot] {
            EMPTY => firsts[slot] = lane as u8,
            first if test(lane, first.into()) => return Some([first.into(), lane]),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_found_exactly_when_two_lanes_share_an_address_and_differ() {
        let mut pairs = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (lanes, spread) = (random.u64(..) | random.u64(..), 1 << random.u32(8..14));
            let addresses = std::array::from_fn(|_| 4 * random.u64(..spread));
            let values = [0; LANES].map(|_| random.bool());
            let is_pair =
                |a: usize, b: usize| addresses[a] == addresses[b] && values[a] != values[b];
            let access = Access {
                lanes,
                addresses: &addresses,
                size: 4,
            };
            let found = find_pair(access, |a, b| values[a] != values[b]);
            let exists = lanes_of(lanes).any(|a| lanes_of(lanes).any(|b| is_pair(a, b)));
            assert_eq!(found.map(|[a, b]| is_pair(a, b)), exists.then_some(true));
            pairs += u32::from(exists);
        }
        assert!((400..1600).contains(&pairs), "{pairs}");
    }
}
