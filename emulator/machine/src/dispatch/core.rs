//! Runs one wave for its turn, a block at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::block::Block;
use super::code::{Code, CodeMap, Page};
use crate::barrier::Barrier;
use crate::checks::{Kernel, LaunchChecks, Observer};
use crate::execute::{Context, Execute, Staging, Style, Watcher};
use crate::fault::{Cause, Step, Stop};
use crate::grid::Host;
use crate::memory::{AddressSpace, GlobalView, Lds};
use crate::statistics::{Statistics, Tally};
use crate::wave::{Start, Wave};

/// Instructions after which the next wave has its turn.
const TIME_SLICE: usize = 1024;

/// What the workgroups of one dispatch share.
pub(super) struct Grid<'a> {
    pub(super) kernel: Kernel<'a>,
    pub(super) code: &'a CodeMap,
    pub(super) host: &'a dyn Host,
    pub(super) checks: Option<LaunchChecks<'a>>,
    pub(super) start: Start,
    /// How many waves have come to the barriers between workgroups.
    pub(super) arrivals: AtomicU64,
}

/// What a workgroup has besides its waves, and they can change.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Local {
    pub(super) lds: Lds,
    pub(super) barrier: Barrier,
}

/// What a worker thread keeps from one workgroup to the next.
pub(super) struct Core<'a> {
    pub(super) statistics: Statistics,
    global: GlobalView<'a>,
    staging: Box<Staging>,
    /// The code that ran last.
    code: Option<Arc<Code>>,
}

impl<'a> Core<'a> {
    pub(super) fn new(memory: &'a AddressSpace) -> Self {
        Self {
            statistics: Statistics::default(),
            global: GlobalView::new(memory),
            staging: Box::default(),
            code: None,
        }
    }

    /// Prepares for a turn of each of a workgroup's waves, of which the first is at `pc`.
    #[inline(always)]
    pub(super) fn round<'r>(
        &'r mut self,
        grid: &'r Grid<'_>,
        local: &'r mut Local,
        pc: u64,
    ) -> Round<'r, 'a> {
        if !self.code.as_ref().is_some_and(|code| code.contains(pc)) {
            self.code = grid.code.at(pc);
        }
        self.global.forget_unmapped();
        Round {
            context: Context {
                global: &mut self.global,
                lds: &mut local.lds,
                barrier: &mut local.barrier,
                staging: &mut self.staging,
                host: grid.host,
                grid_arrivals: &grid.arrivals,
                takes_short_cuts: !grid.code.is_reference,
                is_guarded: false,
            },
            all_code: grid.code,
            page: self
                .code
                .as_deref()
                .and_then(|code| code.page_at(pc, Style::Usual)),
            statistics: &mut self.statistics,
            tally: Tally::default(),
        }
    }
}

/// What the waves of a workgroup share while each has one turn.
pub(super) struct Round<'r, 'a> {
    context: Context<'r, 'a>,
    all_code: &'r CodeMap,
    /// The last that a wave has been in.
    page: Option<Page<'r>>,
    statistics: &'r mut Statistics,
    /// It has room for 32 time slices.
    tally: Tally,
}

impl Drop for Round<'_, '_> {
    fn drop(&mut self) {
        *self.statistics += self.tally;
    }
}

impl Round<'_, '_> {
    /// Runs `wave` for at most one time slice. After a fault its `pc` is the faulting instruction.
    #[inline(always)]
    pub(super) fn run(&mut self, wave: &mut Wave, observer: Option<&mut Observer<'_>>) -> Step {
        let (context, tally) = (&mut self.context, &mut self.tally);
        match &mut self.page {
            Some(page) if page.code.contains(wave.pc) => {
                run_in(page, wave, context, tally, observer)
            }
            _ => run_elsewhere(self.all_code, wave, context, tally, observer),
        }
    }
}

#[cold]
fn run_elsewhere(
    all: &CodeMap,
    wave: &mut Wave,
    context: &mut Context<'_, '_>,
    tally: &mut Tally,
    observer: Option<&mut Observer<'_>>,
) -> Step {
    let code = all.at(wave.pc);
    let page = code
        .as_ref()
        .and_then(|code| code.page_at(wave.pc, Style::Usual));
    let mut page = page.ok_or(Cause::BadJump { address: wave.pc })?;
    run_in(&mut page, wave, context, tally, observer)
}

/// The turn also ends if the wave leaves the page's segment.
#[inline(always)]
fn run_in(
    page: &mut Page<'_>,
    wave: &mut Wave,
    context: &mut Context<'_, '_>,
    tally: &mut Tally,
    mut observer: Option<&mut Observer<'_>>,
) -> Step {
    let style_of = |wave: &Wave, context: &Context<'_, '_>| match context.takes_short_cuts {
        true => Style::of(wave),
        false => Style::General,
    };
    let (mut executed, mut style) = (0, style_of(wave, context));
    while executed < TIME_SLICE {
        let known = (page.style == style).then(|| page.block_at(wave.pc));
        let Some(block) = known.flatten() else {
            let Some(other) = page.code.page_at(wave.pc, style) else {
                break;
            };
            *page = other;
            continue;
        };
        if !wave.registers.covers(block.registers) {
            return Err(lacking_register(page.code, block, wave));
        }
        executed += block.members.len();
        *tally += block.tally;
        wave.pc = block.end;
        match observer
            .as_deref_mut()
            .filter(|it| it.minds(block.concern, &block.cues))
        {
            None => {
                run_steps(block, 0..block.steps_before_exit, wave, context, None)?;
                block.exit.take(wave);
            }
            Some(observer) => {
                run_observed(block, wave, context, observer)?;
                // If a turn is an iteration, the state of a spinning workgroup soon repeats.
                if observer.spin_watch.is_some() && wave.pc < block.end {
                    break;
                }
            }
        }
        if block.is_special {
            if block.ends_turn {
                break;
            }
            style = style_of(wave, context);
        }
    }
    Ok(())
}

#[inline(always)]
fn run_steps(
    block: &Block,
    numbers: Range<usize>,
    wave: &mut Wave,
    context: &mut Context<'_, '_>,
    mut observer: Option<&mut Observer<'_>>,
) -> Step {
    for step in &block.steps[numbers] {
        let watcher = observer.as_deref_mut().map(|it| it as &mut dyn Watcher);
        if let Err(stop) = step(wave, context, watcher) {
            if matches!(stop, Stop::Fault(_)) {
                wave.pc = block.pc_of_step(step);
            }
            return Err(stop);
        }
    }
    Ok(())
}

#[inline(never)]
fn run_observed(
    block: &Block,
    wave: &mut Wave,
    context: &mut Context<'_, '_>,
    observer: &mut Observer<'_>,
) -> Step {
    let (mut done, mut next) = (0, 0);
    while let Some(member) = block.members.get(next) {
        if !observer.minds(member.concern, &member.cues) {
            let skipped_to = if observer.follows_any() {
                0
            } else {
                member.next_event.into()
            };
            next = usize::max(next + 1, skipped_to);
            continue;
        }
        next += 1;
        let own = member.steps.start.into()..member.steps.end.into();
        run_steps(block, done..own.start, wave, context, None)?;
        done = own.end;
        let is_guarded = member.can_be_guarded && observer.minds_only_bounds();
        if is_guarded && passes_guard(&block.steps[own.start], wave, context) {
            continue;
        }
        wave.pc = member.pc;
        observer.before(wave, &member.note);
        // Only a block's last instruction looks at it.
        wave.pc = block.end;
        run_steps(block, own, wave, context, Some(observer))?;
        observer.after(wave, &member.note);
        if is_guarded && let Some((address, range)) = observer.take_cleared() {
            context.global.note_cleared(address, range);
        }
    }
    run_steps(block, done..block.steps.len(), wave, context, None)
}

/// Makes an access with no word to the observer, if it stays in memory that the bounds check has cleared.
#[inline(always)]
fn passes_guard(access: &Execute, wave: &mut Wave, context: &mut Context<'_, '_>) -> bool {
    context.is_guarded = true;
    let outcome = access(wave, context, None);
    context.is_guarded = false;
    outcome.is_ok()
}

#[cold]
fn lacking_register(code: &Code, block: &Block, wave: &mut Wave) -> Stop {
    let culprit = block
        .members
        .iter()
        .find(|it| !wave.registers.covers(it.registers));
    wave.pc = culprit.map_or(wave.pc, |it| it.pc);
    let text = code.text_at(wave.pc);
    Cause::UnallocatedRegister { text }.into()
}
