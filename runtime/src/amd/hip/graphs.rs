//! The allocation and free nodes of graphs, where HIP keeps their memory mapped between launches.
//!
//! Up to 7.2, HIP maps and unmaps a block at its nodes, which `virtual_memory` sees. Later versions map
//! it once. Such a block is live from the call that launches its allocation node until the graph that
//! has its free node has ended.

use super::layouts::{ALLOCATION_NODE, AllocationNode, FREE_NODE};
use super::real::{self, LIBRARIES};
use super::vendor::Hip;
use crate::interpose::{Out, interpose};
use crate::objects::{Layer, Life, Object, ObjectId, Source};
use crate::process::{with_registry, with_session};
use crate::registry::amd::GraphBlocks;
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success};

const STREAM_PER_THREAD: Stream = 2;

/// A `hipGraph_t`. Only the program makes one.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Graph(u64);

impl Graph {
    /// Call it once HIP has accepted the graph.
    #[allow(unsafe_code, reason = "calls HIP")]
    fn blocks(self) -> GraphBlocks {
        let mut blocks = GraphBlocks::default();
        let (mut count, mut kind, mut address) = (0, 0, 0);
        // SAFETY: the nodes are HIP's own, and each result has a place.
        unsafe {
            real::hipGraphGetNodes(self.0, std::ptr::null_mut(), &mut count);
            let mut nodes = vec![0; count];
            if count > 0 {
                real::hipGraphGetNodes(self.0, nodes.as_mut_ptr(), &mut count);
            }
            for node in nodes {
                real::hipGraphNodeGetType(node, &mut kind);
                if kind == ALLOCATION_NODE {
                    let mut parameters = AllocationNode::default();
                    real::hipGraphMemAllocNodeGetParams(node, &mut parameters);
                    blocks.allocated.push(parameters.address);
                } else if kind == FREE_NODE {
                    real::hipGraphMemFreeNodeGetParams(node, &mut address);
                    blocks.freed.push(address);
                }
            }
        }
        blocks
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
        call()
    };

    fn [hipGraphLaunch](runnable: u64, stream: Stream) |call| launch(runnable, stream, call);

    fn [hipGraphLaunch_spt](runnable: u64, stream: Stream) |call| {
        launch(runnable, if stream == 0 { STREAM_PER_THREAD } else { stream }, call)
    };
}

fn instantiated(runnable: u64, graph: Graph) {
    let blocks = graph.blocks();
    with_registry(|it| it.amd.graphs.insert(runnable, blocks));
}

/// HIP may keep the old nodes' addresses or take the new ones, so no free is certain any more.
fn updated(runnable: u64, graph: Graph) {
    let new = graph.blocks();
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
