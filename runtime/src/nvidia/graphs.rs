//! Graphs: lists the kernels of each when it is instantiated, and launches them as any others.

use super::launches::{Arguments, dispatch_of_symbol, launch};
use super::real::LIBRARIES;
use crate::cuda::{Dim3, Dispatch, Graph, Node, Stream};
use crate::interpose::{In, Out, interpose};
use crate::process::with_registry;
use crate::vendor::{Status, on_success};

/// How `cudaKernelNodeParams` begins.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelParameters {
    symbol: usize,
    grid: Dim3,
    block: Dim3,
}

interpose! {
    from LIBRARIES, giving Status;

    fn [cudaGraphInstantiate, cudaGraphInstantiateWithFlags, cudaGraphInstantiateWithParams,
        cudaGraphInstantiateWithParams_ptsz](executable: Out<usize>, graph: Graph, how: u64)
    |call| on_success(call(), || {
        let new = graph.kernel_nodes();
        change(executable.get(), |nodes| *nodes = new);
    });

    /// The program goes on naming nodes by their handles in the first graph.
    fn [cudaGraphExecUpdate](executable: usize, graph: Graph, result: usize) |call| on_success(call(), || {
        let mut new = graph.kernel_nodes();
        change(executable, |old| {
            for (new, old) in new.iter_mut().zip(&*old) {
                (new.handle, new.is_enabled) = (old.handle, old.is_enabled);
            }
            *old = new;
        });
    });

    fn [cudaGraphExecKernelNodeSetParams](executable: usize, node: usize, to: In<KernelParameters>)
    |call| on_success(call(), || {
        let dispatch = to.read().map_or(Dispatch::UNKNOWN, |to| dispatch_of_symbol(to.symbol, to.grid, to.block));
        change_node(executable, node, |node| node.dispatch = dispatch);
    });

    fn [cudaGraphNodeSetEnabled](executable: usize, node: usize, is_enabled: u32) |call| {
        on_success(call(), || change_node(executable, node, |node| node.is_enabled = is_enabled != 0))
    };

    fn [cudaGraphExecNodeSetParams, cudaGraphExecChildGraphNodeSetParams](executable: usize, node: usize, to: usize)
    |call| on_success(call(), || change(executable, |nodes| *nodes = vec![Node::UNKNOWN]));

    fn [cudaGraphExecDestroy](executable: usize) |call| {
        with_registry(|it| it.nvidia.graphs.remove(&executable));
        call()
    };

    fn [cudaGraphLaunch](executable: usize, stream: Stream) |call| {
        launch(&dispatches(executable), Arguments::NONE, stream.or_legacy(), call)
    };

    fn [cudaGraphLaunch_ptsz](executable: usize, stream: Stream) |call| {
        launch(&dispatches(executable), Arguments::NONE, stream.or_per_thread(), call)
    };
}

fn change(executable: usize, change: impl FnOnce(&mut Vec<Node>)) {
    with_registry(|it| {
        change(
            it.nvidia
                .graphs
                .entry(executable)
                .or_insert(vec![Node::UNKNOWN]),
        )
    });
}

fn change_node(executable: usize, handle: usize, change_it: impl FnOnce(&mut Node)) {
    change(executable, |nodes| {
        let node = nodes.iter_mut().find(|node| node.handle == handle);
        node.map(change_it);
    });
}

fn dispatches(executable: usize) -> Vec<Dispatch> {
    with_registry(|it| {
        let nodes = it.nvidia.graphs.get(&executable);
        let nodes = nodes.map_or(&[Node::UNKNOWN][..], Vec::as_slice);
        let enabled = nodes.iter().filter(|node| node.is_enabled);
        enabled.map(|node| node.dispatch).collect()
    })
}
