//! The allocation and free nodes of graphs, where HIP keeps their memory mapped between launches.
//!
//! Up to 7.2, HIP maps and unmaps a block at its nodes, which `virtual_memory` sees. Later versions map
//! it once. Such a block is live from the call that launches its allocation node until the graph that
//! has its free node has ended.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::Hip;
use super::layouts::AllocationNode;
use crate::objects::{Layer, Life, Object, ObjectId, Source};
use crate::process::{lock, with_session};
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, Vendor};

const ALLOCATION_NODE: u32 = 10;
const FREE_NODE: u32 = 11;
const STREAM_PER_THREAD: Stream = 2;

/// By the handle of the executable graph.
static GRAPHS: Mutex<BTreeMap<u64, Blocks>> = Mutex::new(BTreeMap::new());
/// For each block's address, how often a launch has allocated it.
static LIVES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

mod real {
    use super::{AllocationNode, Status};

    crate::interpose::imports! {
        from crate::amd::hip::LIBRARIES;
        fn hipGraphGetNodes(graph: u64, nodes: *mut u64, count: *mut usize) -> Status;
        fn hipGraphNodeGetType(node: u64, kind: *mut u32) -> Status;
        fn hipGraphMemAllocNodeGetParams(node: u64, parameters: *mut AllocationNode) -> Status;
        fn hipGraphMemFreeNodeGetParams(node: u64, address: *mut u64) -> Status;
    }
}

/// The addresses that a graph's nodes allocate and free.
#[derive(Clone, Default)]
struct Blocks {
    allocated: Vec<u64>,
    freed: Vec<u64>,
}

impl Blocks {
    /// # Safety
    /// HIP has just accepted the graph.
    unsafe fn add_those_of(&mut self, graph: u64) {
        let (mut count, mut kind, mut address) = (0, 0, 0);
        // SAFETY: each result has a place, and zeros are valid parameters.
        unsafe {
            real::hipGraphGetNodes(graph, std::ptr::null_mut(), &mut count);
            let mut nodes = vec![0; count];
            if count > 0 {
                real::hipGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count);
            }
            for node in nodes {
                real::hipGraphNodeGetType(node, &mut kind);
                if kind == ALLOCATION_NODE {
                    let mut parameters = std::mem::zeroed();
                    real::hipGraphMemAllocNodeGetParams(node, &mut parameters);
                    self.allocated.push(parameters.address);
                } else if kind == FREE_NODE {
                    real::hipGraphMemFreeNodeGetParams(node, &mut address);
                    self.freed.push(address);
                }
            }
        }
    }
}

/// # Safety
/// On success, HIP has made `graph` into the executable graph whose handle it wrote to `runnable`.
unsafe fn instantiated(status: Status, runnable: *const u64, graph: u64) -> Status {
    if status == SUCCESS {
        let mut blocks = Blocks::default();
        // SAFETY: passed on from the caller.
        unsafe {
            blocks.add_those_of(graph);
            lock(&GRAPHS).insert(*runnable, blocks);
        }
    }
    status
}

hooks! {
    fn [hipGraphInstantiate](runnable: *mut u64, graph: u64, node: u64, log: u64, size: u64) |real| {
        instantiated(real(runnable, graph, node, log, size), runnable, graph)
    }

    fn [hipGraphInstantiateWithFlags, hipGraphInstantiateWithParams](runnable: *mut u64, graph: u64, options: u64) |real| {
        instantiated(real(runnable, graph, options), runnable, graph)
    }

    /// HIP may keep the old nodes' addresses or take the new ones, so no free is certain any more.
    fn [hipGraphExecUpdate](runnable: u64, graph: u64, node: u64, result: u64) |real| {
        let status = real(runnable, graph, node, result);
        if status == SUCCESS && let Some(blocks) = lock(&GRAPHS).get_mut(&runnable) {
            blocks.add_those_of(graph);
            blocks.allocated.sort_unstable();
            blocks.allocated.dedup();
            blocks.freed.clear();
        }
        status
    }

    fn [hipGraphExecDestroy](runnable: u64) |real| {
        lock(&GRAPHS).remove(&runnable);
        real(runnable)
    }

    fn [hipGraphLaunch](runnable: u64, stream: Stream) |real| {
        launch(runnable, stream, || real(runnable, stream))
    }

    fn [hipGraphLaunch_spt](runnable: u64, stream: Stream) |real| {
        launch(runnable, if stream == 0 { STREAM_PER_THREAD } else { stream }, || real(runnable, stream))
    }
}

fn launch(runnable: u64, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let blocks = lock(&GRAPHS).get(&runnable).cloned().unwrap_or_default();
    for &base in &blocks.allocated {
        with_session(|session| {
            *lock(&LIVES).entry(base).or_default() += 1;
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
    lock(&LIVES).get(&base).copied().unwrap_or(0)
}

fn mapped_block(session: &Session, base: u64) -> Option<(ObjectId, &Object)> {
    session.objects.at(Layer::Coarse, base)?;
    let block = session.objects.at(Layer::Exact, base);
    block.filter(|(_, object)| object.source() == Some(Source::Graph))
}
