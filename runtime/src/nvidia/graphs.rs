//! Graphs: lists the kernels of each when it is instantiated, and launches them as any others.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Mutex;

use anyhow::Result;
use cust::sys::{self, CUgraphNodeType};

use super::driver::{check, query};
use super::functions::Function;
use super::in_flight::Stream;
use super::launches::{Dim3, Dispatch, launch};
use super::wrap;
use crate::process::lock;
use crate::vendor::{SUCCESS, Status};

const KERNEL_NODE: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32;
const CHILD_NODE: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH as u32;
/// The driver does not give the graphs inside it.
const CONDITIONAL_NODE: u32 = 13;
/// In place of a node's handle, for what has changed in a way that is not followed.
const UNKNOWN_NODE: usize = 0;

/// How `cudaKernelNodeParams` begins.
#[repr(C)]
struct KernelParameters {
    symbol: usize,
    grid: Dim3,
    block: Dim3,
}

#[derive(Clone, Copy)]
struct Node {
    handle: usize,
    dispatch: Dispatch,
    is_enabled: bool,
}

impl Node {
    const fn new(handle: usize, dispatch: Dispatch) -> Self {
        Self {
            handle,
            dispatch,
            is_enabled: true,
        }
    }
}

const UNKNOWN: Node = Node::new(UNKNOWN_NODE, Dispatch::UNKNOWN);

/// The kernel nodes of each executable graph.
static GRAPHS: Mutex<BTreeMap<usize, Vec<Node>>> = Mutex::new(BTreeMap::new());

wrap! {
    fn [cudaGraphInstantiate, cudaGraphInstantiateWithFlags, cudaGraphInstantiateWithParams,
        cudaGraphInstantiateWithParams_ptsz](executable: *mut usize, graph: usize, how: u64)
    |call| on_success(call(), || {
        let nodes = kernel_nodes(graph).unwrap_or(vec![UNKNOWN]);
        lock(&GRAPHS).insert(*executable, nodes);
    })
}

wrap! {
    fn [cudaGraphExecUpdate](executable: usize, graph: usize, result: usize) |call| {
        on_success(call(), || {
            // The program goes on naming nodes by their handles in the first graph.
            let mut nodes = kernel_nodes(graph).unwrap_or(vec![UNKNOWN]);
            change(executable, |old| {
                for (new, old) in nodes.iter_mut().zip(&*old) {
                    (new.handle, new.is_enabled) = (old.handle, old.is_enabled);
                }
                *old = nodes;
            });
        })
    }
}

wrap! {
    fn [cudaGraphExecKernelNodeSetParams](executable: usize, node: usize, to: *const KernelParameters)
    |call| on_success(call(), || {
        let dispatch = Dispatch::of_symbol((*to).symbol, (*to).grid, (*to).block);
        change_node(executable, node, |node| node.dispatch = dispatch);
    })
}

wrap! {
    fn [cudaGraphNodeSetEnabled](executable: usize, node: usize, is_enabled: u32) |call| {
        on_success(call(), || change_node(executable, node, |node| node.is_enabled = is_enabled != 0))
    }
}

wrap! {
    fn [cudaGraphExecNodeSetParams, cudaGraphExecChildGraphNodeSetParams](
        executable: usize, node: usize, to: usize
    ) |call| on_success(call(), || change(executable, |nodes| *nodes = vec![UNKNOWN]))
}

wrap! {
    fn [cudaGraphExecDestroy](executable: usize) |call| {
        lock(&GRAPHS).remove(&executable);
        call()
    }
}

wrap! {
    fn [cudaGraphLaunch](executable: usize, stream: usize) |call| {
        launch(&dispatches(executable), Stream::legacy(stream), call)
    }
}

wrap! {
    fn [cudaGraphLaunch_ptsz](executable: usize, stream: usize) |call| {
        launch(&dispatches(executable), Stream::per_thread(stream), call)
    }
}

fn on_success(status: Status, then: impl FnOnce()) -> Status {
    if status == SUCCESS {
        then();
    }
    status
}

fn change(executable: usize, change: impl FnOnce(&mut Vec<Node>)) {
    change(lock(&GRAPHS).entry(executable).or_insert(vec![UNKNOWN]));
}

fn change_node(executable: usize, handle: usize, change_it: impl FnOnce(&mut Node)) {
    change(executable, |nodes| {
        let node = nodes.iter_mut().find(|node| node.handle == handle);
        node.map(change_it);
    });
}

fn dispatches(executable: usize) -> Vec<Dispatch> {
    let graphs = lock(&GRAPHS);
    let nodes = graphs
        .get(&executable)
        .map_or(&[UNKNOWN][..], Vec::as_slice);
    let enabled = nodes.iter().filter(|node| node.is_enabled);
    enabled.map(|node| node.dispatch).collect()
}

fn kernel_nodes(graph: usize) -> Result<Vec<Node>> {
    const ACTION: &str = "list a graph's kernels";
    let mut found = Vec::new();
    // SAFETY: CUDA has just accepted the graph. Each result has a place of the size asked for.
    unsafe {
        let mut count = query(ACTION, |out| {
            sys::cuGraphGetNodes(graph as _, null_mut(), out)
        })?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            check(
                sys::cuGraphGetNodes(graph as _, nodes.as_mut_ptr(), &mut count),
                ACTION,
            )?;
        }
        for node in nodes {
            match query::<u32>(ACTION, |out| sys::cuGraphNodeGetType(node, out.cast()))? {
                KERNEL_NODE => {
                    let mut it: sys::CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
                    check(sys::cuGraphKernelNodeGetParams(node, &mut it), ACTION)?;
                    let dispatch = Dispatch::new(
                        (!it.func.is_null()).then_some(Function(it.func as usize)),
                        Dim3([it.gridDimX, it.gridDimY, it.gridDimZ]),
                        Dim3([it.blockDimX, it.blockDimY, it.blockDimZ]),
                    );
                    found.push(Node::new(node as usize, dispatch));
                }
                CHILD_NODE => {
                    let child = query(ACTION, |out| sys::cuGraphChildGraphNodeGetGraph(node, out))?;
                    found.extend(kernel_nodes(child as usize)?);
                }
                CONDITIONAL_NODE => found.push(UNKNOWN),
                _ => {}
            }
        }
    }
    Ok(found)
}
