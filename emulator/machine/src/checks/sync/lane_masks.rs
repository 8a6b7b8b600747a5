//! Masks of lanes that are too narrow, or name the wrong lanes.
//!
//! Machine code does not show either: an unused mask is gone, and half a ballot is a number like any
//! other. So the compiler tests them, and sends the lanes that fail through a tagged `s_nop`.

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

use crate::checks::checker::{Checker, Hook, Position};
use crate::checks::launch::CheckedLaunch;
use crate::decode::{Control, Op};
use crate::finding::Finding;
use crate::wave::Wave;

pub(in crate::checks) struct LaneMasks<'a>(pub(in crate::checks) &'a CheckedLaunch<'a>);

impl Checker for LaneMasks<'_> {
    fn start(&mut self, _: &[Position]) {}

    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Issued]
    }

    fn issued(&mut self, at: &Position, _: &Wave, op: &Op) {
        let problem = match at.tag {
            Some(Tag::NarrowBallot) => Problem::NarrowBallot,
            Some(Tag::MaskWithoutCaller) => Problem::MaskWithoutCaller,
            _ => return,
        };
        // So short a block may have no branch around it.
        if at.exec != 0 && matches!(op, Op::Control(Control::Nothing)) {
            let describe = || Finding::new(problem, vec![at.moment(Act::Use, at.first_lane())]);
            self.0.findings.add((problem, [at.site(), 0]), 1, describe);
        }
    }
}
