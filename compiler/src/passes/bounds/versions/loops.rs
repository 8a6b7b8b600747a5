//! Finds innermost loops whose accesses sweep a range that is known before they start.

use super::sweep::{Extent, MAX_SCALE, Sweep, Tests};
use super::swept::{Key, Swept};
use super::{Candidates, Frequency, Version, can_copy, join, rows};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Loop, Loops, Opcode, Recurrence, Value};
use crate::passes::bounds::plan::Check;

const MAX_PROBES: usize = 32;
/// The test before a loop costs about as much as the checks of this many iterations.
const BREAK_EVEN: u32 = 8;
/// A loop of more instructions does enough in each iteration to pay for tests of its own.
const MAX_COPIED: usize = 256;

/// Each comes with how often its original will run.
pub(super) fn find(
    context: &mut Context,
    function: Value,
    candidates: &Candidates,
) -> Vec<(Version, Frequency)> {
    let loops = Loops::of(function);
    let innermost = loops.innermost();
    innermost
        .filter_map(|each| version(context, &each, candidates))
        .collect()
}

fn version(
    context: &mut Context,
    each: &Loop,
    candidates: &Candidates,
) -> Option<(Version, Frequency)> {
    let instructions = Vec::from_iter(each.blocks.iter().flat_map(|block| block.instructions()));
    let is_worth_it = instructions.iter().any(|it| candidates.contains_key(it))
        && instructions.len() <= MAX_COPIED
        && instructions.iter().all(|&it| can_copy(context.target, it))
        && each.most_iterations().is_none_or(|most| most > BREAK_EVEN);
    let extent = is_worth_it.then(|| Extent::of(each))??;
    let analysed = instructions.iter().filter_map(|instruction| {
        let checks = candidates.get(instruction)?.iter();
        let analysed = checks.map(|check| Some((check, analyse(each, extent, check)?)));
        analysed.collect::<Option<Vec<_>>>()
    });
    let mut analysed = Vec::from_iter(analysed.flatten());
    let mut tests = Tests::before(each.preheader.terminator());
    rows::merge(&tests.builder, &mut analysed);
    let (mut groups, mut covered, mut sweeps) = (Vec::new(), Vec::new(), Vec::<Swept>::new());
    for (check, (key, constant)) in analysed {
        let moved = constant * key.sweep.map_or(0, |sweep| sweep.scale);
        let offset = check.address.constant.checked_add(moved)?;
        if let Some(sweep) = key.sweep {
            match sweeps.iter_mut().find(|known| known.sweep == sweep) {
                Some(Swept {
                    constants: [least, most],
                    ..
                }) => (*least, *most) = (constant.min(*least), constant.max(*most)),
                None => sweeps.push(Swept {
                    sweep,
                    constants: [constant; 2],
                }),
            }
        }
        join(&mut groups, key, check.access, offset);
        covered.push(check.access.instruction);
    }
    if groups.len() > MAX_PROBES {
        return None;
    }

    for group in groups.iter().filter(|group| group.key.sweep.is_none()) {
        let (address, none) = (
            (group.key.anchor, &group.key.terms[..], 0),
            context.module.i64(0),
        );
        tests.require(group.probe(Probe::Sweep, &tests.builder, address, none));
    }
    for swept in sweeps {
        let own = groups.iter().filter(|it| it.key.sweep == Some(swept.sweep));
        swept.test(context, &mut tests, extent, own, candidates);
    }
    let version = Version {
        before: each.preheader,
        blocks: each.blocks.clone(),
        is_safe: tests.all()?,
        covered,
    };
    let is_exact = matches!(extent, Extent::Repeats(_)) && each.blocks.len() == 1;
    Some((
        version,
        if is_exact {
            Frequency::OnError
        } else {
            Frequency::Seldom
        },
    ))
}

/// The access's key, and the constant in its sweep's index.
fn analyse(each: &Loop, extent: Extent, check: &Check) -> Option<(Key, i64)> {
    let module = each.preheader.function().module();
    let varies = |value: Value| value.is_instruction() && each.blocks.contains(&value.block());
    let Address { anchor, terms, .. } = &check.address;
    let (moving, terms): (Vec<_>, Vec<_>) = terms.iter().partition(|term| varies(term.0));
    let (anchor, sweep, constant) = match (varies(*anchor), &moving[..]) {
        (false, []) => (*anchor, None, 0),
        (false, &[(index, scale @ 1..MAX_SCALE)]) => {
            let is_signed = !index.is(Opcode::LLVMZExt);
            let is_widened = !is_signed || index.is(Opcode::LLVMSExt);
            let index = Some(if is_widened { index.operand(0) } else { index });
            let Recurrence {
                start,
                constant,
                step,
            } = each.recurrence(index.filter(|index| index.ty().bits() <= 64)?)?;
            let sweep = Sweep {
                start: Some(start),
                spread: None,
                step,
                scale,
                is_signed,
            };
            (*anchor, Some(sweep), constant)
        }
        (true, []) if anchor.is(Opcode::LLVMPHI) && anchor.block() == each.blocks[0] => {
            let entering = (0..anchor.operands().len())
                .find(|&at| anchor.incoming_block(at) == each.preheader)?;
            let step = each.recurrence(*anchor)?.step;
            let sweep = Sweep {
                start: None,
                spread: None,
                step,
                scale: 1,
                is_signed: true,
            };
            (anchor.operand(entering), Some(sweep), 0)
        }
        _ => return None,
    };
    let key = Key {
        anchor,
        terms,
        sweep,
    };
    // A probe tests the alignment of the first address only.
    let keeps_alignment = |sweep: Sweep| {
        module.trailing_zeros(sweep.step) + sweep.scale.trailing_zeros()
            >= check.access.alignment.trailing_zeros()
    };
    // Loops over a grid seldom repeat often, so only the cheapest test pays. And since their range is
    // not exact, an access that has a condition of its own would fail it in every wave.
    let pays = matches!(extent, Extent::Repeats(_))
        || key.as_indices(check).is_some() && check.access.instruction.block() == each.blocks[0];
    let can_test = sweep.is_none_or(|sweep| extent.limits(sweep) && keeps_alignment(sweep));
    (can_test && pays).then_some((key, constant))
}
