//! Lists the kernels of a graph.
#![allow(unsafe_code, reason = "calls the driver")]

use std::num::NonZeroUsize;
use std::ptr::null_mut;

use anyhow::Result;
use cust::sys::{self, CUgraphNodeType};

use super::function::{Dim3, Dispatch, Function};
use super::status::{check, query};

const KERNEL_NODE: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32;
const CHILD_NODE: u32 = CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH as u32;
/// The driver does not give the graphs inside it.
const CONDITIONAL_NODE: u32 = 13;

/// A `cudaGraph_t`. Only the driver and the program make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Graph(usize);

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub(crate) handle: usize,
    pub(crate) dispatch: Dispatch,
    /// The address of the driver's array of pointers to its arguments, which lasts until the graph
    /// changes. It may be zero.
    pub(crate) arguments: usize,
}

impl Node {
    /// In place of what cannot be listed.
    const UNKNOWN: Self = Self {
        handle: 0,
        dispatch: Dispatch::UNKNOWN,
        arguments: 0,
    };
}

impl Graph {
    /// Call it once CUDA has accepted the graph.
    pub(crate) fn kernel_nodes(self) -> Vec<Node> {
        list(self).unwrap_or(vec![Node::UNKNOWN])
    }
}

fn list(Graph(graph): Graph) -> Result<Vec<Node>> {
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
                        NonZeroUsize::new(it.func as usize).map(Function),
                        Dim3([it.gridDimX, it.gridDimY, it.gridDimZ]),
                        Dim3([it.blockDimX, it.blockDimY, it.blockDimZ]),
                    );
                    found.push(Node {
                        handle: node as usize,
                        dispatch,
                        arguments: it.kernelParams as usize,
                    });
                }
                CHILD_NODE => {
                    let child = query(ACTION, |out| sys::cuGraphChildGraphNodeGetGraph(node, out))?;
                    found.extend(list(Graph(child as usize))?);
                }
                CONDITIONAL_NODE => found.push(Node::UNKNOWN),
                _ => {}
            }
        }
    }
    Ok(found)
}
