//! Lets the rows that a loop sweeps side by side share one test, as in `y[row * stride + column]`.
//!
//! If the lowest row and the highest lie in one object, so do all between them.

use std::collections::HashMap;

use super::sweep::Sweep;
use super::swept::Key;
use crate::ir::{Builder, Value};
use crate::passes::bounds::plan::Check;

/// Fewer are as cheap to test one by one.
const MIN_ROWS: usize = 3;

/// A check, its key, and the constant in its sweep's index.
pub(super) type Analysed<'a> = (&'a Check, (Key, i64));

/// Gives the accesses that differ only in where their index starts one sweep, which covers them all.
pub(super) fn merge(builder: &Builder, all: &mut [Analysed]) {
    let starts_beside = |own: &Analysed| {
        let shape = Shape::of(own)?;
        let mut starts = Vec::new();
        for other in all
            .iter()
            .filter(|it| Shape::of(it).as_ref() == Some(&shape))
        {
            let start = other.1.0.sweep?.start?;
            starts.extend((!starts.contains(&start)).then_some(start));
        }
        (starts.len() >= MIN_ROWS).then_some(starts)
    };
    let rows = Vec::from_iter(all.iter().map(starts_beside));
    let mut extremes = HashMap::new();
    for ((_, (key, _)), starts) in all.iter_mut().zip(rows) {
        if let Some((sweep, starts)) = key.sweep.as_mut().zip(starts) {
            let &mut (lowest, spread) =
                (extremes.entry(starts)).or_insert_with_key(|it| lowest_and_spread(builder, it));
            (sweep.start, sweep.spread) = (Some(lowest), Some(spread));
        }
    }
}

/// All that decides which bytes an access sweeps, but for the start of its index.
#[derive(PartialEq)]
struct Shape<'a> {
    anchor: Value,
    terms: &'a [(Value, i64)],
    sweep: Sweep,
    constants: [i64; 2],
    length: u64,
}

impl<'a> Shape<'a> {
    fn of((check, (key, constant)): &'a Analysed) -> Option<Self> {
        let sweep = key.sweep?;
        // A probe tests the alignment of the first address only. The host's answers are cheap already.
        let can_merge = sweep.start?.ty().bits() == 32
            && (sweep.scale as u64).is_multiple_of(check.access.alignment)
            && key.as_indices(check).is_none();
        can_merge.then_some(Self {
            anchor: key.anchor,
            terms: &key.terms,
            sweep: Sweep {
                start: None,
                ..sweep
            },
            constants: [*constant, check.address.constant],
            length: check.access.fixed_length()?,
        })
    }
}

/// An `i32`, and an `i64`.
fn lowest_and_spread(builder: &Builder, starts: &[Value]) -> (Value, Value) {
    let [lowest, highest] = ["llvm.smin", "llvm.smax"].map(|name| {
        let choose = |a: Value, &b| builder.intrinsic(name, &[a.ty()], &[a, b]);
        starts[1..].iter().fold(starts[0], choose)
    });
    let spread = builder.sub(highest, lowest);
    (lowest, builder.resize(spread, builder.module.int(64)))
}
