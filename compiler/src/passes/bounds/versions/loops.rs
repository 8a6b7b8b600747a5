//! Finds innermost loops whose accesses sweep a range that is known before they start.

use hipsan_abi::answers::{Index, Topic};

use super::sweep::{Extent, MAX_SCALE, MAX_SPAN, Sweep, Tests};
use super::{Candidates, Frequency, Group, GroupKey, Version, can_copy, check_of, join};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Loop, Loops, Opcode, Recurrence, Value};
use crate::passes::bounds::plan::Check;
use crate::passes::bounds::questions::{Argument, kind_of_index};

const MAX_PROBES: usize = 32;
/// The test before a loop costs about as much as the checks of this many iterations.
const BREAK_EVEN: u32 = 8;
/// A loop of more instructions does enough in each iteration to pay for tests of its own.
const MAX_COPIED: usize = 256;

#[derive(PartialEq)]
struct Key {
    anchor: Value,
    /// The terms that do not change in the loop.
    terms: Vec<(Value, i64)>,
    sweep: Option<Sweep>,
}

impl GroupKey for Key {
    const MAX_MEMBERS: usize = usize::MAX;
}

/// A sweep, with the least and the greatest constant that is added to its index.
#[derive(Clone, Copy)]
struct Swept {
    sweep: Sweep,
    constants: [i64; 2],
}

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
    let (mut groups, mut covered, mut sweeps) = (Vec::new(), Vec::new(), Vec::<Swept>::new());
    for (check, (key, constant)) in analysed.flatten() {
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

    let mut tests = Tests::before(each.preheader.terminator());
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

impl Key {
    /// The argument and the kind of index, if the host can answer for the sweep in 32 bits.
    fn as_indices(&self, check: &Check) -> Option<(Argument, Index)> {
        let module = check.access.instruction.function().module();
        let sweep = self.sweep.filter(|_| self.terms.is_empty())?;
        let index = match (sweep.start?.ty().bits(), sweep.is_signed) {
            (32, true) => Index::I32,
            (32, false) => Index::U32,
            (64, _) => kind_of_index(module, sweep.start?),
            _ => Index::I64,
        };
        let is_aligned = |bytes: i64| bytes.unsigned_abs().is_multiple_of(check.access.alignment);
        let fits =
            index != Index::I64 && is_aligned(sweep.scale) && is_aligned(check.address.constant);
        Argument::of(module, self.anchor)
            .filter(|_| fits)
            .zip(Some(index))
    }
}

impl Swept {
    fn test<'a>(
        self,
        context: &mut Context,
        tests: &mut Tests,
        extent: Extent,
        groups: impl Iterator<Item = &'a Group<Key>>,
        candidates: &Candidates,
    ) {
        let (module, Self { sweep, constants }) = (context.module, self);
        let range @ (first, span) = sweep.range(tests, extent);
        // A narrow index that the host has answered for cannot wrap: its answers end where it would.
        let is_narrow = sweep.start.is_some_and(|start| start.ty().bits() < 64);
        let is_upwards = !sweep.is_downwards();
        let mut may_wrap = constants[0] != constants[1];
        for group in groups {
            let model = check_of(candidates, group.members[0].0);
            let length = group.end.abs_diff(group.first);
            let test = match group
                .key
                .as_indices(model)
                .filter(|_| is_narrow || is_upwards)
            {
                Some((argument, index)) => {
                    let in_index = if is_narrow { constants[0] } else { 0 };
                    let topic = Topic::Indices {
                        index,
                        scale: sweep.scale,
                        constant: group.first.wrapping_sub(in_index * sweep.scale),
                        length: length as u32,
                    };
                    let builder = &tests.builder;
                    let first = builder.add(first, module.i64(in_index as u64));
                    let (first, span) =
                        (builder.resize(first, module.int(32)), tests.saturated(span));
                    let (at, alignment) = (tests.position(), model.alignment(context));
                    argument
                        .ask_before(at, alignment, &mut context.info)
                        .admits_indices(topic, first, span)
                }
                None => {
                    may_wrap = true;
                    tests.require_within(span, 0, MAX_SPAN);
                    let terms = [&group.key.terms[..], &[(first, sweep.scale)]].concat();
                    let extra = tests.builder.mul(span, module.i64(sweep.scale as u64));
                    group.probe(
                        Probe::Sweep,
                        &tests.builder,
                        (group.key.anchor, &terms, 0),
                        extra,
                    )
                }
            };
            tests.require(test);
        }
        if may_wrap {
            sweep.require_no_wrap(tests, range, constants);
        }
    }
}
