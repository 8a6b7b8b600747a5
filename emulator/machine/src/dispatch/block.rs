//! A run of instructions that a wave enters at the first, and leaves after the last.

use std::ops::Range;

use crate::checks::{Concern, Cues, Note};
use crate::decode::{Condition, Control, Disassembler, Instruction, MemoryOp, Op, Route};
use crate::execute::{Execute, Style, compile};
use crate::side_table::SideTable;
use crate::statistics::Tally;
use crate::target::{RegisterCounts, Sgpr};
use crate::wave::Wave;

/// So that a turn can end in straight code.
const MAX_INSTRUCTIONS: usize = 128;

pub(super) struct Block {
    pub(super) steps: Box<[Execute]>,
    /// Those before the [`Exit`]'s own.
    pub(super) steps_before_exit: usize,
    pub(super) exit: Exit,
    /// The address after its last instruction.
    pub(super) end: u64,
    pub(super) tally: Tally,
    /// The most that any instruction has of these three.
    pub(super) concern: Concern,
    pub(super) cues: Cues,
    pub(super) registers: RegisterCounts,
    /// OpenMP's runtime counts on waves that keep in step after a barrier, as a GPU's do. In a dynamic
    /// schedule, all must read a pointer in LDS before the first has got round to changing it.
    pub(super) ends_turn: bool,
    /// Or the wave may need another [`Style`] after it.
    pub(super) is_special: bool,
    pub(super) members: Box<[Member]>,
}

/// One instruction.
pub(super) struct Member {
    pub(super) pc: u64,
    pub(super) steps: Range<u16>,
    /// The note's, where they take no further load.
    pub(super) concern: Concern,
    pub(super) cues: Cues,
    /// The number of the first member from this one on that concerns more than values.
    pub(super) next_event: u8,
    /// It heeds [`Context::is_guarded`](crate::execute::Context::is_guarded).
    pub(super) can_be_guarded: bool,
    pub(super) registers: RegisterCounts,
    pub(super) note: Box<Note>,
}

/// The branch that ends a block, in a form that needs no step. Without one its distance is zero.
pub(super) struct Exit {
    tested: Sgpr,
    if_set: bool,
    distance: u64,
}

impl Exit {
    fn new(condition: Condition, distance: u64) -> Self {
        let (tested, if_set) = match condition {
            Condition::Always => (Sgpr::ZERO, false),
            Condition::Scc(set) => (Sgpr::SCC, set),
            Condition::Vcc(any) => (Sgpr::VCC, any),
            Condition::Exec(any) => (Sgpr::EXEC, any),
        };
        Self {
            tested,
            if_set,
            distance,
        }
    }

    #[inline(always)]
    pub(super) fn take(&self, wave: &mut Wave) {
        if (wave.mask(self.tested) != 0) == self.if_set {
            // A jump that the host predicts is quicker than waiting for the mask.
            std::hint::black_box(());
            wave.pc = wave.pc.wrapping_add(self.distance);
        }
    }
}

impl Block {
    /// The one at `start`, where `words` are. There is at least one.
    pub(super) fn compile(
        disassembler: &Disassembler,
        table: &SideTable,
        start: u64,
        words: &[[u8; 4]],
        style: Style,
    ) -> Self {
        let (mut steps, mut members, mut tally) = (Vec::new(), Vec::new(), Tally::default());
        let (mut end, mut exit, mut ends_turn, mut sets_mode) = (start, None, false, false);
        let limit = if style == Style::General {
            1
        } else {
            MAX_INSTRUCTIONS
        };
        while let Some(rest @ [_, ..]) = words.get((end - start) as usize / 4..) {
            let Instruction {
                op,
                registers,
                unit,
                size,
            } = Instruction::decode(disassembler, rest);
            let first = steps.len();
            compile(&op, style, &mut steps);
            tally += Tally::of(unit);
            ends_turn = table.is_of_openmp && op.may_load_pointer_from_lds();
            sets_mode = matches!(
                op,
                Op::Control(
                    Control::SetMode { .. }
                        | Control::IndexRegisters { .. }
                        | Control::StopIndexing
                )
            );
            let is_last = match op {
                Op::Control(Control::Branch {
                    condition,
                    distance,
                }) if style != Style::General => {
                    exit = Some((first, Exit::new(condition, distance)));
                    true
                }
                Op::Control(Control::Nothing | Control::Wait(_) | Control::Cache { .. }) => false,
                Op::Control(_) | Op::Unsupported(_) => true,
                _ => ends_turn,
            };
            let can_be_guarded = matches!(
                op,
                Op::Memory(MemoryOp {
                    route: Route::Flat(_) | Route::Scalar(_),
                    ..
                })
            );
            let note = Box::new(Note::new(end, op, table));
            members.push(Member {
                pc: end,
                steps: first as u16..steps.len() as u16,
                concern: note.concern,
                cues: note.cues,
                next_event: 0,
                can_be_guarded,
                registers,
                note,
            });
            end += u64::from(size);
            if is_last || members.len() == limit {
                break;
            }
        }
        let mut next_event = members.len();
        for (number, member) in members.iter_mut().enumerate().rev() {
            if member.concern > Concern::Values {
                next_event = number;
            }
            member.next_event = next_event as u8;
        }
        let (steps_before_exit, exit) =
            exit.unwrap_or((steps.len(), Exit::new(Condition::Always, 0)));
        let most = |of: fn(RegisterCounts) -> u16| {
            members.iter().map(|it| of(it.registers)).max().unwrap_or(0)
        };
        Self {
            steps: steps.into(),
            steps_before_exit,
            exit,
            end,
            tally,
            concern: members
                .iter()
                .map(|it| it.concern)
                .fold(Concern::Values, Ord::max),
            cues: members.iter().fold(Cues::NONE, |all, it| all | it.cues),
            registers: RegisterCounts {
                ordinary: most(|it| it.ordinary),
                accumulation: most(|it| it.accumulation),
            },
            ends_turn,
            is_special: ends_turn || sets_mode,
            members: members.into(),
        }
    }

    /// The address of the instruction that has this step.
    #[cold]
    pub(super) fn pc_of_step(&self, step: &Execute) -> u64 {
        let number = self.steps.element_offset(step);
        let owner = self
            .members
            .iter()
            .find(|it| number < Some(it.steps.end.into()));
        owner.map_or(self.end, |it| it.pc)
    }
}
