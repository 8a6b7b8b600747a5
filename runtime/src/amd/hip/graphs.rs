//! Executable graphs, and their allocation and free nodes where HIP keeps the memory mapped between launches.
//!
//! Up to 7.2, HIP maps and unmaps a block at its nodes, which `virtual_memory` sees. Later versions map
//! it once. Such a block is live from the call that launches its allocation node until the graph that
//! has its free node has ended.

use super::graph_plans::{Graph, plan};
use super::order;
use super::real::LIBRARIES;
use super::vendor::Hip;
use crate::amd::races::{self, host};
use crate::interpose::{Out, interpose};
use crate::objects::{Layer, Life, Object, ObjectId, Source};
use crate::ordering::graphs::Plan;
use crate::process::{with_registry, with_session};
use crate::registry::amd::GraphBlocks;
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success};

/// Call it once HIP has accepted the graph.
fn blocks_of(graph: Graph) -> GraphBlocks {
    let nodes = graph.nodes();
    GraphBlocks {
        allocated: nodes.iter().filter_map(|node| node.allocated()).collect(),
        freed: nodes.iter().filter_map(|node| node.freed()).collect(),
    }
}

interpose! {
    from LIBRARIES, giving Status;

    fn [hipGraphInstantiate](runnable: Out<u64>, graph: Graph, node: u64, log: u64, size: u64) |call| {
        on_success(call(), || instantiated(runnable.get(), graph))
    };

    fn [hipGraphInstantiateWithFlags, hipGraphInstantiateWithParams](runnable: Out<u64>, graph: Graph, options: u64) |call| {
        on_success(call(), || instantiated(runnable.get(), graph))
    };

    fn [hipGraphExecUpdate](runnable: u64, graph: Graph, node: u64, result: u64) |call| {
        on_success(call(), || updated(runnable, graph))
    };

    fn [hipGraphExecDestroy](runnable: u64) |call| {
        with_registry(|it| it.amd.graphs.remove(&runnable));
        if races::is_on() {
            order::with_ordering(|it| it.graphs.plans.remove(&runnable));
        }
        call()
    };

    fn [hipGraphLaunch, hipGraphLaunch_spt](runnable: u64, stream: Stream) |call| {
        let stream = order::meant(CALLED, stream);
        launch(runnable, stream, || in_order(runnable, stream, call))
    };
}

fn in_order(runnable: u64, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let Some(stream) = order::running(stream) else {
        return call();
    };
    // What the words held that the graph is about to download.
    let prepare = |session: &mut Session| {
        let words = session
            .ordering
            .graphs
            .plans
            .get(&runnable)
            .map(Plan::words)
            .unwrap_or_default();
        host::old_words(session, words)
    };
    order::queueing(prepare, call, |session, id, words| {
        for (work, written) in session.ordering.queue_graph(id, stream, runnable) {
            for (start, old) in words.iter().filter(|(start, _)| written.contains(start)) {
                host::add_download(session, &work, *start, old.clone());
            }
        }
        true
    })
}

fn instantiated(runnable: u64, graph: Graph) {
    plan(runnable, graph, false);
    let blocks = blocks_of(graph);
    with_registry(|it| it.amd.graphs.insert(runnable, blocks));
}

/// HIP may keep the old nodes' addresses or take the new ones, so no free is certain any more.
fn updated(runnable: u64, graph: Graph) {
    plan(runnable, graph, true);
    let new = blocks_of(graph);
    with_registry(|it| {
        if let Some(blocks) = it.amd.graphs.get_mut(&runnable) {
            blocks.allocated.extend(new.allocated);
            blocks.allocated.sort_unstable();
            blocks.allocated.dedup();
            blocks.freed.clear();
        }
    });
}

fn launch(runnable: u64, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let blocks = with_registry(|it| it.amd.graphs.get(&runnable).cloned()).unwrap_or_default();
    for &base in &blocks.allocated {
        with_session(|session| {
            with_registry(|it| *it.amd.graph_lives.entry(base).or_default() += 1);
            match mapped_block(session, base) {
                Some((id, block)) if block.is_freed() => session.set_life(id, Life::Live),
                _ => Ok(()),
            }
        });
    }
    let status = call();
    let is_mapped = |&base: &u64| with_session(|it| Ok(mapped_block(it, base).is_some()));
    let kept = blocks.freed.into_iter().filter(is_mapped);
    let kept = Vec::from_iter(kept.map(|base| (base, life_of(base))));
    if status == SUCCESS && !kept.is_empty() && !Hip::is_capturing(stream) {
        let stack = capture_stack();
        let free = move || {
            with_session(|session| {
                for (base, life) in kept {
                    // A later launch may have allocated it again.
                    if let Some((id, _)) = mapped_block(session, base)
                        && life_of(base) == life
                    {
                        session.set_life(id, Life::Freed(stack.clone()))?;
                    }
                }
                Ok(())
            })
        };
        Hip::in_stream_order(stream, Box::new(free));
    }
    status
}

fn life_of(base: u64) -> u64 {
    with_registry(|it| it.amd.graph_lives.get(&base).copied()).unwrap_or(0)
}

fn mapped_block(session: &Session, base: u64) -> Option<(ObjectId, &Object)> {
    session.objects.at(Layer::Coarse, base)?;
    let block = session.objects.at(Layer::Exact, base);
    block.filter(|(_, object)| object.source() == Some(Source::Graph))
}
