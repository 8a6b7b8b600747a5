//! For whom each access that passes for an atomic really is one.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use hipsan_abi::checks::Problem;
use hipsan_abi::side_table::Tag;

use super::shadow::{Kind, Relation, Stamp};
use crate::checks::checker::Position;
use crate::side_table::{Scope, SideTable};

const DEVICE: u8 = 0;
const WORKGROUP: u8 = 1;
const WAVE: u8 = 2;
/// A volatile update. Its store may raise a flag, but an atomic can come between it and its load.
const READERS: u8 = 3;

/// By site. Empty if all of the code's atomics reach the device.
pub(super) struct Reaches(Vec<AtomicU8>);

impl Reaches {
    pub(super) fn new(table: &SideTable) -> Self {
        let sites = usize::from(table.has_narrow_atomics) * Stamp::SITES;
        Self(Vec::from_iter((0..sites).map(|_| AtomicU8::new(DEVICE))))
    }

    pub(super) fn note(&self, site: usize, at: &Position) {
        let reach = match (at.tag, at.scope) {
            (Some(Tag::VolatileUpdate), _) => READERS,
            (_, Some(Scope::Wave)) => WAVE,
            (_, Some(Scope::Workgroup)) => WORKGROUP,
            _ => return,
        };
        if let Some(known) = self.0.get(site) {
            known.store(reach, Relaxed);
        }
    }

    /// Of two such accesses to a byte, with no order between them.
    pub(super) fn problem(&self, stamps: [Stamp; 2], relation: Relation) -> Option<Problem> {
        let [first, second] = stamps;
        [[first, second], [second, first]]
            .into_iter()
            .find_map(|[own, other]| match self.0.get(own.site())?.load(Relaxed) {
                WAVE => Some(Problem::NarrowScope),
                WORKGROUP if relation == Relation::OtherWorkgroup => Some(Problem::NarrowScope),
                READERS if other.kind() == Kind::AtomicWrite => Some(Problem::VolatileUpdate),
                _ => None,
            })
    }
}
