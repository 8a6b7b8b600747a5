//! Enters in the shadow's lines what no ledger has taken.

use super::excuses::Excuse;
use super::piece::Piece;
use super::shadow::{Kind, Policy, Stamp};
use super::view::View;
use super::{Race, returns_result};
use crate::checks::checker::Position;
use crate::execute::Event;
use crate::memory::{Data, Space};

impl Race<'_> {
    /// Says whether all that is unlisted of a plain read could be entered with no event.
    pub(super) fn enter_quiet_read(&mut self, at: &Position, space: Space, stamp: Stamp) -> bool {
        let has_copies = self.has_copies(space);
        let mut view = View {
            shared: self.shared,
            order: &self.order,
            at,
            stamp,
            own_lane: None,
            may_show: has_copies.then_some(Excuse::Copy),
            has_copies,
        };
        let policy = Policy {
            is_local: space == Space::Lds,
            minds_reads: has_copies,
            ..self.policy
        };
        self.unlisted.iter().all(|&part| match space {
            Space::Lds => view.enter_quiet_read(part, &mut self.lds, &self.lds_issues, policy),
            _ => view.enter_quiet_read(part, &mut self.global, &self.global_issues, policy),
        })
    }

    #[inline(never)]
    pub(super) fn enter_in_lines(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        stamp: Stamp,
        peek: &mut dyn FnMut(&mut Data),
    ) {
        let (kind, is_global) = (stamp.kind(), event.space == Space::Global);
        let may_show = self.may_show(event, kind);
        let policy = Policy {
            is_local: event.space == Space::Lds,
            observes: kind == Kind::AtomicRead || returns_result(event),
            minds_reads: may_show.is_some(),
            is_cached: kind == Kind::Read && is_global && !at.is_coherent,
            minds_scopes: is_global && self.launch.kernel.table.has_narrow_atomics,
            ..self.policy
        };
        let mut piece = Piece {
            launch: self.launch,
            view: View {
                shared: self.shared,
                order: &self.order,
                at,
                stamp,
                own_lane: None,
                may_show,
                has_copies: self.has_copies(event.space),
            },
            event,
            peek: Some(peek),
            old: &mut self.old,
            run: self.unlisted[0].1,
            line: 0,
        };
        for (page, run) in self.unlisted.drain(..) {
            piece.run = run;
            piece.view.own_lane = (!policy.is_lenient).then_some(run.first_lane);
            match is_global {
                true => piece.enter(page, &mut self.global, &self.global_issues, policy),
                false => piece.enter(page, &mut self.lds, &self.lds_issues, policy),
            }
        }
    }
}
