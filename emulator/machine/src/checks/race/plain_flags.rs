//! Recognises a flag that is neither atomic nor volatile, in code that has no side table.
//!
//! rocBLAS's triangular solver hands on its results like this:
//!
//! ```text
//! __threadfence();                     while (*done < step)    // by one thread
//! if (thread == 0) ++*done;                __threadfence();
//! ```
//!
//! C++ calls that a race. But the fences make the machine code right, and its user cannot change it.
//! So a word that one lane stores right after a device's fence is taken for an atomic flag, which one
//! lane may read with a plain load. Any other access to it still races.

use hipsan_abi::checks::Act;

use crate::execute::Event;
use crate::memory::Space;

/// What a plain access may be to such a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Raises = 1,
    Polls,
}

/// Whether these two may meet with no order between them.
pub(super) fn agree(roles: [Option<Role>; 2]) -> bool {
    roles.contains(&Some(Role::Raises)) && roles.contains(&Some(Role::Polls))
}

/// `is_fenced` says that the wave has at most polled global memory since its last fence.
#[inline(always)]
pub(super) fn role(event: &Event<'_>, is_fenced: bool) -> Option<Role> {
    let is_one_word = event.access.lanes.is_power_of_two() && event.access.size == 4;
    match event.act() {
        _ if !is_one_word || event.space != Space::Global => None,
        Act::Read => Some(Role::Polls),
        Act::Write if is_fenced => Some(Role::Raises),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use hipsan_abi::checks::Selection;

    use crate::checks::rig::{FENCE, NO_CHECKS, Rig, access, load, store, with_launch};
    use crate::lanes::Row;
    use crate::target::Vgpr;

    /// How one workgroup hands a result to another.
    #[derive(Clone, Copy)]
    struct Handover {
        has_fence: bool,
        raising_lanes: u64,
        polling_lanes: u64,
        polls_early: bool,
        is_strict: bool,
    }

    fn races(handover: Handover) -> usize {
        let selection = Selection {
            race: true,
            strict: handover.is_strict,
            ..NO_CHECKS
        };
        with_launch(selection, |[mut writer, mut reader]| {
            let (data, flag) = (writer.buffer, writer.buffer + 1024);
            let poll = |rig: &mut Rig<'_>| {
                let op = access(load(4, Vgpr(1)), flag, None, false);
                rig.step(0, 0, handover.polling_lanes, op);
            };
            if handover.polls_early {
                poll(&mut reader);
            }
            *writer.waves[0].vgpr_mut(Vgpr(0)) = Row([7; _]);
            writer.step(0, 4, 1, access(store(4, Vgpr(0)), data, None, false));
            if handover.has_fence {
                writer.step(0, 8, 1, FENCE);
            }
            poll(&mut writer);
            let raise = access(store(4, Vgpr(0)), flag, None, false);
            writer.step(0, 12, handover.raising_lanes, raise);
            poll(&mut reader);
            reader.step(0, 8, 1, FENCE);
            reader.step(0, 16, 0b11, access(load(4, Vgpr(1)), data, None, false));
            reader.found().len()
        })
    }

    #[test]
    fn only_one_lanes_store_after_a_fence_is_a_flag_and_only_to_one_lane() {
        for case in 0..32 {
            let bit = |index: u32| case >> index & 1 != 0;
            let handover = Handover {
                has_fence: !bit(0),
                raising_lanes: if bit(1) { 0b11 } else { 1 },
                polling_lanes: if bit(2) { 0b11 } else { 1 },
                is_strict: bit(3),
                polls_early: bit(4),
            };
            assert_eq!(races(handover) == 0, case % 16 == 0, "{case:#b}");
        }
    }
}
