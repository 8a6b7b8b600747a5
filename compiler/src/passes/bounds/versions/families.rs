//! Tests once for all the accesses that unrolling has made of one.
//!
//! Such a *family* is what is left of a loop: its addresses differ by constants, and by multiples of
//! one stride. So it is tested as the loop would have been, before its first member. The runs that
//! hold its members then only consult the result.
//!
//! The members lie in blocks that all run if the first does. So the test fails for no good accesses,
//! unless the stride is negative.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::sweep::{Extent, MAX_SCALE, Sweep, Tests};
use super::swept::{Key, Swept};
use super::{Candidates, Frequency, can_copy, end_of, join, linear};
use crate::analysis::linear::Widening;
use crate::analysis::polynomial::{Polynomial, Polynomials, Product};
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Block, Builder, Loops, Value};
use crate::passes::bounds::plan::Check;

/// A test with a stride costs as much as this many without.
const MIN_STRIDED: usize = 3;
const MIN_UNSTRIDED: usize = 3;
/// Each result holds scalar registers until the last member.
const MAX_IN_CHAIN: usize = 6;
/// Bounds the multiples of a stride, and the constants in an index.
const MAX_DISTANCE: i64 = 1 << 20;

/// For each member, an `i1`: all of its family are certain to be in bounds.
pub(super) type Results = HashMap<Value, Value>;

/// What the members have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    anchor: Value,
    alignment: u64,
    /// The address without its constant, its strides and its narrow index.
    rest: Polynomial,
    /// That index without its constant and its strides, if they are in it. It wraps by itself.
    narrow: Option<(Polynomial, Widening, i64)>,
    stride: Option<Product>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    check: &'a Check,
    /// Of its instruction, in its chain.
    position: usize,
    /// Members with the same may be in one run.
    stretch: usize,
    strides: i64,
    /// Its narrow index, if the shape has one.
    index: Option<Value>,
    /// The constants in that index, and in the address.
    in_index: i64,
    bytes: i64,
}

struct Family<'a> {
    shape: Shape,
    /// In the order in which they run.
    members: Vec<Member<'a>>,
}

/// Each of the results is to be finished as a fork is.
pub(super) fn test(
    context: &mut Context,
    function: Value,
    candidates: &Candidates,
    seldom_run: &HashMap<Block, Frequency>,
    forks: &mut Vec<Value>,
) -> Results {
    let (mut results, mut polynomials) = (Results::new(), Polynomials::default());
    if candidates.len() < MIN_UNSTRIDED {
        return results;
    }
    let loops = Loops::of(function);
    let chains = loops.chains(function);
    for chain in chains.iter().filter(|it| !seldom_run.contains_key(&it[0])) {
        let mut families = gather(context, chain, candidates, &mut polynomials);
        families.extend(with_those_at_no_stride(&families, &loops, &polynomials));
        families.sort_by_cached_key(|family| std::cmp::Reverse(family.tests_saved()));
        let mut tested = 0;
        for mut family in families {
            (family.members).retain(|it| !results.contains_key(&it.check.access.instruction));
            if tested < MAX_IN_CHAIN
                && family.tests_saved() > 0
                && let Some(result) = family.test(context, candidates, &polynomials)
            {
                let accesses = family.members.iter().map(|it| it.check.access.instruction);
                results.extend(accesses.map(|access| (access, result)));
                forks.push(result);
                tested += 1;
            }
        }
    }
    results
}

/// An access is in a family for each way to read its address.
fn gather<'a>(
    context: &Context,
    chain: &[Block],
    candidates: &Candidates<'a>,
    polynomials: &mut Polynomials,
) -> Vec<Family<'a>> {
    let (mut families, mut places) = (Vec::<Family>::new(), HashMap::<Shape, usize>::new());
    let mut stretch = 0;
    let instructions = chain.iter().flat_map(|block| block.instructions());
    for (position, instruction) in instructions.enumerate() {
        let ends_block = instruction == instruction.block().terminator();
        stretch += usize::from(ends_block || !can_copy(context.target, instruction));
        let Some([check]) = candidates.get(&instruction) else {
            continue;
        };
        for (shape, member) in readings(context, check, (position, stretch), polynomials) {
            match places.entry(shape) {
                Entry::Occupied(place) => families[*place.get()].members.push(member),
                Entry::Vacant(place) => {
                    let (shape, members) = (place.key().clone(), vec![member]);
                    place.insert(families.len());
                    families.push(Family { shape, members });
                }
            }
        }
    }
    families
}

/// `x[i]` belongs with `x[i + n]` and `x[i + 2 * n]`, though it says nothing of `n`.
fn with_those_at_no_stride<'a>(
    families: &[Family<'a>],
    loops: &Loops,
    polynomials: &Polynomials,
) -> Vec<Family<'a>> {
    let plain = families.iter().filter(|it| it.shape.stride.is_none());
    let plain = HashMap::<_, _>::from_iter(plain.map(|it| (&it.shape, &it.members)));
    let joined = |Family { shape, members }: &Family<'a>| {
        let mut factors = polynomials.factors(shape.stride.as_ref()?);
        let others = plain.get(&Shape {
            stride: None,
            ..shape.clone()
        })?;
        let mut members = [&others[..], members].concat();
        members.sort_by_key(|it| it.position);
        let (first, shape) = (members[0].check.access.instruction, shape.clone());
        factors
            .all(|it| loops.is_available(it, first))
            .then_some(Family { shape, members })
    };
    families.iter().filter_map(joined).collect()
}

fn readings<'a>(
    context: &Context,
    check: &'a Check,
    (position, stretch): (usize, usize),
    polynomials: &mut Polynomials,
) -> Vec<(Shape, Member<'a>)> {
    let (linear, bytes) = linear(check);
    let terms = linear.terms();
    let expanded = Vec::from_iter(terms.iter().map(|it| (polynomials.of(it.0, it.1), it.2)));
    let add = |sum: Polynomial, (term, scale): &(Polynomial, i64)| sum.plus(term, *scale);
    let whole = Shape {
        anchor: check.address.anchor,
        alignment: check.access.alignment,
        rest: expanded.iter().fold(Polynomial::default(), add),
        narrow: None,
        stride: None,
    };
    let member = Member {
        check,
        position,
        stretch,
        strides: 0,
        index: None,
        in_index: 0,
        bytes,
    };
    let mut found = vec![(whole.clone(), member)];
    if context.module.address_type(check.access.pointer()).bits() < 64 {
        return found;
    }
    for stride in whole.rest.products() {
        let mut shape = whole.clone();
        let strides = shape.rest.take(stride);
        shape.stride = Some(stride.clone());
        found.push((shape, Member { strides, ..member }));
    }
    for (&(index, widening, scale), (term, _)) in terms.iter().zip(&expanded) {
        if index.ty().bits() != 32 || !(1..MAX_SCALE).contains(&scale) {
            continue;
        }
        let (inside, one) = (polynomials.of(index, Widening::None), Product::default());
        for stride in inside.products().chain([&one]) {
            let mut left = inside.clone();
            let (strides, in_index) = (left.take(stride), left.take(&one));
            let shape = Shape {
                rest: whole.rest.clone().plus(term, -scale),
                narrow: Some((left, widening, scale)),
                stride: Some(stride.clone()),
                ..whole
            };
            let index = Some(index);
            found.push((
                shape,
                Member {
                    strides,
                    index,
                    in_index,
                    ..member
                },
            ));
        }
    }
    found
}

impl Family<'_> {
    /// Zero if they would be too few to pay for the family's own.
    fn tests_saved(&self) -> usize {
        let distinct = |key: fn(&Member) -> (usize, i64)| {
            HashSet::<_>::from_iter(self.members.iter().map(key)).len()
        };
        let tests = distinct(|it| (it.stretch, it.strides));
        let pays = match self.shape.stride {
            Some(_) => distinct(|it| (0, it.strides)) >= MIN_STRIDED,
            None => tests >= MIN_UNSTRIDED,
        };
        if pays { tests } else { 0 }
    }

    /// The same members, with their strides and their index's constant counted from the first's.
    fn counted_from_first(&self) -> Option<Vec<Member<'_>>> {
        let first = self.members[0];
        let scale = self.shape.narrow.as_ref().map_or(0, |narrow| narrow.2);
        let moved = |&member| {
            let Member {
                strides,
                in_index,
                bytes,
                ..
            } = member;
            let strides = strides.checked_sub(first.strides)?;
            let in_index = in_index.checked_sub(first.in_index)?;
            if !(0..MAX_DISTANCE).contains(&strides)
                || in_index.unsigned_abs() >= MAX_DISTANCE as u64
            {
                return None;
            }
            let bytes = bytes.checked_add(in_index * scale)?;
            Some(Member {
                strides,
                in_index,
                bytes,
                ..member
            })
        };
        self.members.iter().map(moved).collect()
    }

    fn test(
        &self,
        context: &mut Context,
        candidates: &Candidates,
        polynomials: &Polynomials,
    ) -> Option<Value> {
        let members = self.counted_from_first().filter(|it| has_corners(it))?;
        let (module, first) = (context.module, members[0]);
        let mut tests = Tests::before(first.check.access.instruction);
        let (linear, _) = linear(first.check);
        let address_type = module.address_type(first.check.access.pointer());
        let others = linear.terms().iter().filter(|it| Some(it.0) != first.index);
        let widened = |&(value, widening, scale): &(Value, Widening, i64)| {
            (widening.emit(&tests.builder, value, address_type), scale)
        };
        let terms = Vec::from_iter(others.map(widened));
        if terms.len() + first.index.iter().len() != linear.terms().len() {
            return None;
        }

        let unit = members
            .iter()
            .fold(0, |unit, it| num_integer::gcd(unit, it.strides));
        let sweep = self.shape.stride.as_ref().map(|stride| {
            let narrow = self.shape.narrow.as_ref();
            let ty = first.index.map_or(address_type, Value::ty);
            Sweep {
                start: first.index,
                spread: None,
                step: polynomials.emit(&tests.builder, stride, unit, ty),
                scale: narrow.map_or(1, |narrow| narrow.2),
                is_signed: narrow.is_none_or(|narrow| narrow.1 == Widening::Signed),
            }
        });
        let mut groups = Vec::new();
        for member in &members {
            let (anchor, terms) = (self.shape.anchor, terms.clone());
            join(
                &mut groups,
                Key {
                    anchor,
                    terms,
                    sweep,
                },
                member.check.access,
                member.bytes,
            );
        }
        let [group] = &groups[..] else {
            return None;
        };
        match sweep {
            Some(sweep) => {
                let most = |number: fn(&Member) -> i64| members.iter().map(number).max();
                let repeats = module.i64((most(|it| it.strides)? / unit) as u64);
                let constants = [-most(|it| -it.in_index)?, most(|it| it.in_index)?];
                sweep.require_alignment(&mut tests, self.shape.alignment);
                let (swept, extent) = (Swept { sweep, constants }, Extent::Repeats(repeats));
                swept.test(context, &mut tests, extent, groups.iter(), candidates);
            }
            None => {
                let address = (self.shape.anchor, &terms[..], 0);
                tests.require(group.probe(Probe::Range, &tests.builder, address, module.i64(0)));
            }
        }
        let builder = Builder::before(tests.position());
        Some(builder.freeze(tests.all()?))
    }
}

/// Whether the lowest and the highest byte that the test asks for are among those accessed.
fn has_corners(members: &[Member]) -> bool {
    let end = |it: &Member| end_of(it.check.access, it.bytes);
    let last = members.iter().map(|it| it.strides).max();
    let with = |strides| members.iter().filter(move |it| Some(it.strides) == strides);
    with(Some(0)).map(|it| it.bytes).min() == members.iter().map(|it| it.bytes).min()
        && with(last).map(end).max() == members.iter().map(end).max()
}
