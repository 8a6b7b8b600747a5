//! Which instructions can run after the lifetime of a stack variable has ended.

use std::cell::OnceCell;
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

/// Follows paths through a function, which must not change meanwhile.
pub(crate) struct Order {
    function: Value,
    /// Made when first needed: most functions have no variable on the stack.
    layout: OnceCell<Layout>,
}

/// Where each access or call of a function stands in its block, and what leads to each block.
struct Layout {
    positions: HashMap<Value, usize>,
    predecessors: HashMap<Block, Vec<Block>>,
}

#[derive(Clone, Copy)]
enum Event {
    Stop,
    Target(Value),
}

/// What a path meets in each block, with its position, in order.
type Events = HashMap<Block, Vec<(usize, Event)>>;

impl Order {
    pub(crate) fn of(function: Value) -> Self {
        Self {
            function,
            layout: OnceCell::new(),
        }
    }

    /// Those of `targets` that a path from one of `sources` reaches without passing one of `stops`.
    /// All are accesses or calls.
    pub(crate) fn reached(
        &self,
        sources: &[Value],
        stops: &[Value],
        targets: &[Value],
    ) -> HashSet<Value> {
        let mut reached = HashSet::new();
        if sources.is_empty() {
            return reached;
        }
        let layout = self.layout.get_or_init(|| Layout::of(self.function));
        let events = layout.events(stops, targets);
        let mut worth_entering = layout.blocks_that_lead_to_targets(&events);
        let start = |source: &Value| (source.block(), layout.positions[source]);
        let mut pending: Vec<_> = sources.iter().map(start).collect();
        'paths: while let Some((block, from)) = pending.pop() {
            let in_block = events.get(&block).map_or(&[][..], Vec::as_slice);
            for (_, event) in &in_block[in_block.partition_point(|event| event.0 < from)..] {
                match *event {
                    // Another path has been here, and has gone on as this one would.
                    Event::Target(target) if reached.insert(target) => {}
                    Event::Target(_) | Event::Stop => continue 'paths,
                }
            }
            let successors = block.successors().into_iter();
            let entered = successors.filter(|next| worth_entering.remove(next));
            pending.extend(entered.map(|next| (next, 0)));
        }
        reached
    }
}

impl Layout {
    fn of(function: Value) -> Self {
        let mut predecessors = HashMap::<Block, Vec<Block>>::new();
        for block in function.blocks() {
            for next in block.successors() {
                predecessors.entry(next).or_default().push(block);
            }
        }
        Self {
            positions: function
                .memory_instructions()
                .into_iter()
                .zip(0..)
                .collect(),
            predecessors,
        }
    }

    fn events(&self, stops: &[Value], targets: &[Value]) -> Events {
        let stops = stops.iter().map(|&stop| (stop, Event::Stop));
        let targets = targets.iter().map(|&at| (at, Event::Target(at)));
        let mut events = Events::new();
        for (instruction, event) in stops.chain(targets) {
            let in_block = events.entry(instruction.block()).or_default();
            in_block.push((self.positions[&instruction], event));
        }
        for in_block in events.values_mut() {
            in_block.sort_by_key(|event| event.0);
            in_block.dedup_by_key(|event| event.0);
        }
        events
    }

    /// Those from whose start a path comes to a target before any stop. For a variable that is used
    /// correctly they are its scope, whereas all the rest of the function follows the scope's end.
    fn blocks_that_lead_to_targets(&self, events: &Events) -> HashSet<Block> {
        let begins_with_target = |block: &Block| matches!(events[block][0].1, Event::Target(_));
        let mut pending: Vec<_> = events.keys().copied().filter(begins_with_target).collect();
        let mut found: HashSet<_> = pending.iter().copied().collect();
        while let Some(block) = pending.pop() {
            let earlier = self.predecessors.get(&block).into_iter().flatten();
            pending.extend(
                earlier.filter(|&&block| !events.contains_key(&block) && found.insert(block)),
            );
        }
        found
    }
}
