//! Finds innermost loops whose accesses sweep a range that is known before they start.

use super::{Candidates, Group, GroupKey, Version, can_copy, join};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::ir::{Builder, Loop, Loops, Opcode, Predicate, Recurrence, Value};
use crate::passes::bounds::plan::Check;
use crate::target::Target;

/// Steps and repeats stay below 2^31, indices below 2^40 and scales below 2^16, so that nothing
/// computed here can wrap in 64 bits.
const MAX_FACTOR_BITS: u32 = 31;
const MAX_INDEX_BITS: u32 = 40;
const MAX_SCALE: i64 = 1 << 16;
const MAX_PROBES: usize = 32;
/// The test before a loop costs about as much as the checks of this many iterations.
const BREAK_EVEN: u32 = 8;
/// A loop of more instructions does enough in each iteration to pay for tests of its own.
const MAX_COPIED: usize = 256;

/// The part of an address that moves with the loop: `(start + constant + step * n) * scale`.
#[derive(Clone, Copy, PartialEq)]
struct Sweep {
    /// `None` where a pointer itself moves.
    start: Option<Value>,
    step: Value,
    scale: i64,
}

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

pub(super) fn find(target: Target, function: Value, candidates: &Candidates) -> Vec<Version> {
    let loops = Loops::of(function);
    loops
        .innermost()
        .filter_map(|each| version(target, &each, candidates))
        .collect()
}

fn version(target: Target, each: &Loop, candidates: &Candidates) -> Option<Version> {
    let instructions: Vec<_> = each
        .blocks
        .iter()
        .flat_map(|block| block.instructions())
        .collect();
    if !instructions
        .iter()
        .any(|value| candidates.contains_key(value))
        || instructions.len() > MAX_COPIED
        || !instructions.iter().all(|&each| can_copy(target, each))
        || each
            .most_iterations()
            .is_some_and(|most| most <= BREAK_EVEN)
    {
        return None;
    }
    let repeats = each
        .max_repeats()
        .filter(|repeats| repeats.ty().bits() <= 64)?;
    let (mut groups, mut covered) = (Vec::new(), Vec::new());
    // The least and the greatest constant that is added to each sweep's index.
    let mut constants = Vec::<(Sweep, i64, i64)>::new();
    let analysed = instructions.iter().filter_map(|instruction| {
        let checks = candidates.get(instruction)?.iter();
        checks
            .map(|check| Some((check, analyse(each, check)?)))
            .collect::<Option<Vec<_>>>()
    });
    for (check, (key, constant)) in analysed.flatten() {
        let offset = check
            .address
            .constant
            .checked_add(constant * key.sweep.map_or(0, |sweep| sweep.scale))?;
        if let Some(sweep) = key.sweep {
            match constants.iter_mut().find(|known| known.0 == sweep) {
                Some((_, least, most)) => {
                    (*least, *most) = (constant.min(*least), constant.max(*most))
                }
                None => constants.push((sweep, constant, constant)),
            }
        }
        join(&mut groups, key, check.access, offset);
        covered.push(check.access.instruction);
    }
    if groups.len() > MAX_PROBES {
        return None;
    }

    let builder = Builder::before(each.preheader.terminator());
    let repeats = builder.resize(repeats, builder.module.int(64));
    let exact = constants
        .iter()
        .map(|&(sweep, least, most)| sweep.is_exact(&builder, repeats, [least, most]));
    let tests: Vec<_> = exact
        .chain(groups.iter().map(|group| probe(&builder, group, repeats)))
        .collect();
    let is_safe = tests
        .into_iter()
        .reduce(|all, test| builder.and(all, test))?;
    Some(Version {
        before: each.preheader,
        blocks: each.blocks.clone(),
        is_safe,
        covered,
    })
}

/// The access's key, and the constant in its sweep's index.
fn analyse(each: &Loop, check: &Check) -> Option<(Key, i64)> {
    let module = each.preheader.function().module();
    let varies = |value: Value| value.is_instruction() && each.blocks.contains(&value.block());
    let Address { anchor, terms, .. } = &check.address;
    let (moving, terms): (Vec<_>, Vec<_>) = terms.iter().partition(|term| varies(term.0));
    let (anchor, sweep, constant) = match (varies(*anchor), &moving[..]) {
        (false, []) => (*anchor, None, 0),
        (false, &[(index, scale @ 1..MAX_SCALE)]) => {
            let is_widened = index.is(Opcode::LLVMSExt) || index.is(Opcode::LLVMZExt);
            let index = Some(if is_widened { index.operand(0) } else { index });
            let Recurrence {
                start,
                constant,
                step,
            } = each.recurrence(index.filter(|index| index.ty().bits() <= 64)?)?;
            (
                *anchor,
                Some(Sweep {
                    start: Some(start),
                    step,
                    scale,
                }),
                constant,
            )
        }
        (true, []) if anchor.is(Opcode::LLVMPHI) && anchor.block() == each.blocks[0] => {
            let entering = (0..anchor.operands().len())
                .find(|&at| anchor.incoming_block(at) == each.preheader)?;
            let step = each.recurrence(*anchor)?.step;
            (
                anchor.operand(entering),
                Some(Sweep {
                    start: None,
                    step,
                    scale: 1,
                }),
                0,
            )
        }
        _ => return None,
    };
    // A probe tests the alignment of the first address only.
    let keeps_alignment = |sweep: Sweep| {
        module.trailing_zeros(sweep.step) + sweep.scale.trailing_zeros()
            >= check.access.alignment.trailing_zeros()
    };
    sweep.is_none_or(keeps_alignment).then_some((
        Key {
            anchor,
            terms,
            sweep,
        },
        constant,
    ))
}

impl Sweep {
    /// The least index without its constant, and how much greater the greatest is, as `i64`s.
    fn range(self, builder: &Builder, repeats: Value) -> (Value, Value) {
        let word = repeats.ty();
        let start = self
            .start
            .map_or(word.zero(), |start| builder.resize_signed(start, word));
        match self.step.as_integer() {
            Some(step @ ..0) => {
                let span = builder.mul(repeats, word.constant(step.unsigned_abs()));
                (builder.sub(start, span), span)
            }
            _ => (
                start,
                builder.mul(repeats, builder.resize_signed(self.step, word)),
            ),
        }
    }

    /// Whether [`Self::range`] holds: no index wraps or is negative, so that it makes no difference
    /// how it is widened, and a step that is not constant goes upwards.
    fn is_exact(self, builder: &Builder, repeats: Value, [least, most]: [i64; 2]) -> Value {
        let word = repeats.ty();
        let below = |value, bits: u32| {
            builder.compare(Predicate::LLVMIntULT, value, word.constant(1 << bits))
        };
        let step = match self.step.as_integer() {
            Some(step) => word.constant(step.unsigned_abs()),
            None => builder.resize_signed(self.step, word),
        };
        let is_small = builder.and(
            below(repeats, MAX_FACTOR_BITS),
            below(step, MAX_FACTOR_BITS),
        );
        let (first, span) = self.range(builder, repeats);
        let Some(start) = self.start else {
            return is_small;
        };
        let lowest = builder.add(first, word.constant(least as u64));
        let highest = builder.add(builder.add(first, span), word.constant(most as u64));
        let bits = (start.ty().bits() - 1).min(MAX_INDEX_BITS);
        builder.and(is_small, below(builder.or(lowest, highest), bits))
    }
}

fn probe(builder: &Builder, group: &Group<Key>, repeats: Value) -> Value {
    let Key {
        anchor,
        ref terms,
        sweep,
    } = group.key;
    let Some(sweep) = sweep else {
        return group.probe(
            Probe::Sweep,
            builder,
            (anchor, terms, 0),
            repeats.ty().zero(),
        );
    };
    let (first, span) = sweep.range(builder, repeats);
    let terms = [terms.as_slice(), &[(first, sweep.scale)]].concat();
    group.probe(
        Probe::Sweep,
        builder,
        (anchor, &terms, 0),
        builder.mul(span, span.ty().constant(sweep.scale as u64)),
    )
}
