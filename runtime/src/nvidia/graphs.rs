//! Graphs: lists the kernels of each when it is instantiated, and launches them as any others.

use std::sync::Arc;

use super::launches::{Arguments, Given, dispatch_of_symbol, launch};
use super::real::LIBRARIES;
use super::{address_space, functions, lifetime};
use crate::cuda::{Context, Dim3, Dispatch, Graph, Node, Stream};
use crate::interpose::{In, Out, interpose};
use crate::memory::unless_stopped;
use crate::process::{with_registry, with_session};
use crate::registry::nvidia::{GraphNode, Loaded};
use crate::vendor::{Status, on_success};

/// How `cudaKernelNodeParams` begins.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelParameters {
    symbol: usize,
    grid: Dim3,
    block: Dim3,
    shared_bytes: u32,
    arguments: usize,
}

interpose! {
    from LIBRARIES, giving Status;

    fn [cudaGraphInstantiate, cudaGraphInstantiateWithFlags, cudaGraphInstantiateWithParams,
        cudaGraphInstantiateWithParams_ptsz](executable: Out<usize>, graph: Graph, how: u64)
    |call| on_success(call(), || {
        let new = nodes_of(graph);
        change(executable.get(), |nodes| *nodes = new);
    });

    /// The program goes on naming nodes by their handles in the first graph.
    fn [cudaGraphExecUpdate](executable: usize, graph: Graph, result: usize) |call| on_success(call(), || {
        let mut new = nodes_of(graph);
        change(executable, |old| {
            for (new, old) in new.iter_mut().zip(&*old) {
                (new.handle, new.is_enabled) = (old.handle, old.is_enabled);
            }
            *old = new;
        });
    });

    fn [cudaGraphExecKernelNodeSetParams](executable: usize, node: usize, to: In<KernelParameters>)
    |call| on_success(call(), || {
        let new = to.read().map_or(GraphNode::UNKNOWN, |to| {
            let dispatch = dispatch_of_symbol(to.symbol, to.grid, to.block);
            #[allow(unsafe_code, reason = "reads the node's arguments")]
            // SAFETY: CUDA has just accepted them for this kernel.
            unsafe { new_node(node, dispatch, to.arguments) }
        });
        change_node(executable, node, |old| (old.dispatch, old.arguments) = (new.dispatch, new.arguments));
    });

    fn [cudaGraphNodeSetEnabled](executable: usize, node: usize, is_enabled: u32) |call| {
        on_success(call(), || change_node(executable, node, |node| node.is_enabled = is_enabled != 0))
    };

    fn [cudaGraphExecNodeSetParams, cudaGraphExecChildGraphNodeSetParams](executable: usize, node: usize, to: usize)
    |call| on_success(call(), || change(executable, |nodes| *nodes = vec![GraphNode::UNKNOWN]));

    fn [cudaGraphExecDestroy](executable: usize) |call| {
        with_registry(|it| it.nvidia.graphs.remove(&executable));
        call()
    };

    fn [cudaGraphLaunch](executable: usize, stream: Stream) |call| {
        launch_graph(executable, stream.or_legacy(), call)
    };

    fn [cudaGraphLaunch_ptsz](executable: usize, stream: Stream) |call| {
        launch_graph(executable, stream.or_per_thread(), call)
    };
}

fn change(executable: usize, change: impl FnOnce(&mut Vec<GraphNode>)) {
    with_registry(|it| {
        change(
            it.nvidia
                .graphs
                .entry(executable)
                .or_insert(vec![GraphNode::UNKNOWN]),
        )
    });
}

fn change_node(executable: usize, handle: usize, change_it: impl FnOnce(&mut GraphNode)) {
    change(executable, |nodes| {
        let node = nodes.iter_mut().find(|node| node.handle == handle);
        node.map(change_it);
    });
}

#[allow(unsafe_code, reason = "reads the nodes' arguments")]
fn nodes_of(graph: Graph) -> Vec<GraphNode> {
    // SAFETY: the driver gave them with the kernel, and the graph has not changed since.
    let copy = |node: Node| unsafe { new_node(node.handle, node.dispatch, node.arguments) };
    graph.kernel_nodes().into_iter().map(copy).collect()
}

/// # Safety
/// `arguments` is zero, or the address of an array of pointers to this kernel's.
#[allow(unsafe_code, reason = "reads the node's arguments")]
unsafe fn new_node(handle: usize, dispatch: Dispatch, arguments: usize) -> GraphNode {
    let arguments = Context::current()
        .zip(dispatch.function)
        .and_then(|(context, function)| {
            lifetime::begin();
            with_session(|session| {
                unless_stopped(address_space::update(session))?;
                let loaded = unless_stopped(functions::load(session, function, context))?;
                Ok(loaded.map(|Loaded { kernel, .. }| {
                    // SAFETY: passed on from the caller.
                    Arc::from(unsafe { Arguments::at(arguments).copy(&kernel) })
                }))
            })
        });
    GraphNode {
        handle,
        dispatch,
        arguments,
        is_enabled: true,
    }
}

fn launch_graph(executable: usize, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let nodes = with_registry(|it| it.nvidia.graphs.get(&executable).cloned());
    let mut nodes = nodes.unwrap_or_else(|| vec![GraphNode::UNKNOWN]);
    nodes.retain(|node| node.is_enabled);
    let dispatches = Vec::from_iter(nodes.iter().map(|node| node.dispatch));
    launch(&dispatches, Given::InNodes(&nodes), stream, call)
}
