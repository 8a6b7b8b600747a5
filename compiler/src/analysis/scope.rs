//! Which instructions can run after the lifetime of a stack variable has ended.

use std::collections::{HashMap, HashSet};

use crate::ir::{Block, Value};

pub(crate) const LIFETIME_START: &str = "llvm.lifetime.start";
pub(crate) const LIFETIME_END: &str = "llvm.lifetime.end";

pub(crate) fn markers(alloca: Value, name: &str) -> Vec<Value> {
    alloca
        .users()
        .into_iter()
        .filter(|user| user.calls(name))
        .collect()
}

/// Where each instruction of a function stands in its block.
pub(crate) struct Order(HashMap<Value, usize>);

impl Order {
    pub(crate) fn of(function: Value) -> Self {
        Self(function.instructions().into_iter().zip(0..).collect())
    }

    /// Those of `targets` that a path from one of `sources` reaches without passing one of `stops`.
    pub(crate) fn reached(
        &self,
        sources: &[Value],
        stops: &[Value],
        targets: &[Value],
    ) -> HashSet<Value> {
        let mut events = HashMap::<Block, Vec<(usize, Option<Value>)>>::new();
        let stops = stops.iter().map(|&stop| (stop, None));
        for (instruction, target) in
            stops.chain(targets.iter().map(|&target| (target, Some(target))))
        {
            events
                .entry(instruction.block())
                .or_default()
                .push((self.0[&instruction], target));
        }
        events
            .values_mut()
            .for_each(|events| events.sort_by_key(|event| event.0));

        let mut pending: Vec<_> = sources
            .iter()
            .map(|source| (source.block(), self.0[source]))
            .collect();
        let (mut seen, mut reached) = (HashSet::new(), HashSet::new());
        'paths: while let Some((block, from)) = pending.pop() {
            for (_, target) in events
                .get(&block)
                .into_iter()
                .flatten()
                .filter(|event| event.0 >= from)
            {
                let Some(target) = target else {
                    continue 'paths;
                };
                reached.insert(*target);
            }
            pending.extend(
                block
                    .successors()
                    .into_iter()
                    .filter(|&next| seen.insert(next))
                    .map(|next| (next, 0)),
            );
        }
        reached
    }
}
