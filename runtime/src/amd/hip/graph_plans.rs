//! Reads a graph's nodes and edges, and follows what the program then changes of them.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::layouts::{self, AllocationNode, KernelNode};
use super::order::{self, with_ordering};
use super::real::{self, LIBRARIES};
use crate::amd::emulator::locate;
use crate::amd::races;
use crate::interpose::{In, Out, Text, interpose};
use crate::ordering::graphs::{Action, Node, Plan, Signature};
use crate::ordering::{Effect, Maker, Task, Usage};
use crate::os::pages::read_bytes;
use crate::process::{with_registry, with_session};
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, on_success};

/// Starts the list of `HIP_LAUNCH_PARAM_` values that has a buffer of arguments.
const BUFFER_POINTER: u64 = 1;

/// A `hipGraph_t`. Only the program and HIP make one.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub(super) struct Graph(u64);

/// A `hipGraphNode_t` of a live graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct NodeHandle(u64);

/// Of a call that counts when it is given no room.
fn listed(call: impl Fn(*mut u64, *mut usize) -> Status) -> Vec<NodeHandle> {
    let mut count = 0;
    call(null_mut(), &mut count);
    let mut handles = vec![0; count];
    if count > 0 && call(handles.as_mut_ptr(), &mut count) != SUCCESS {
        handles.clear();
    }
    handles.into_iter().map(NodeHandle).collect()
}

/// Of a call that gives one value.
fn asked<T: Default>(call: impl FnOnce(*mut T) -> Status) -> T {
    let mut value = T::default();
    call(&mut value);
    value
}

#[allow(unsafe_code, reason = "calls HIP")]
impl Graph {
    pub(super) fn nodes(self) -> Vec<NodeHandle> {
        // SAFETY: HIP checks the graph, and the results have their room.
        listed(|nodes, count| unsafe { real::hipGraphGetNodes(self.0, nodes, count) })
    }

    /// With those of its children, each after its parent.
    fn all_nodes(self) -> Vec<NodeHandle> {
        let with_children = |node: NodeHandle| {
            let inner = node.child().map(Self::all_nodes).unwrap_or_default();
            [node].into_iter().chain(inner)
        };
        self.nodes().into_iter().flat_map(with_children).collect()
    }
}

#[allow(unsafe_code, reason = "calls HIP")]
impl NodeHandle {
    fn kind(self) -> u32 {
        // SAFETY: the node is live, and the result has a place.
        asked(|kind| unsafe { real::hipGraphNodeGetType(self.0, kind) })
    }

    fn dependencies(self) -> Vec<Self> {
        // SAFETY: the node is live, and the results have their room.
        listed(|nodes, count| unsafe { real::hipGraphNodeGetDependencies(self.0, nodes, count) })
    }

    fn child(self) -> Option<Graph> {
        // SAFETY: the node is of this kind, and the result has a place.
        let get = |graph| unsafe { real::hipGraphChildGraphNodeGetGraph(self.0, graph) };
        (self.kind() == layouts::CHILD_NODE).then(|| Graph(asked(get)))
    }

    /// The address of the block that it allocates.
    pub(super) fn allocated(self) -> Option<u64> {
        // SAFETY: the node is of this kind, and the result has a place.
        let get = |parameters| unsafe { real::hipGraphMemAllocNodeGetParams(self.0, parameters) };
        (self.kind() == layouts::ALLOCATION_NODE).then(|| asked::<AllocationNode>(get).address)
    }

    pub(super) fn freed(self) -> Option<u64> {
        // SAFETY: the node is of this kind, and the result has a place.
        let get = |address| unsafe { real::hipGraphMemFreeNodeGetParams(self.0, address) };
        (self.kind() == layouts::FREE_NODE).then(|| asked(get))
    }

    fn action(self) -> Action {
        let whole = |name, usage, base: Option<u64>| {
            Some(Task {
                effect: Effect::Whole(usage, order::pooled_block(base?)?),
                maker: Maker::Call {
                    name,
                    stack: capture_stack(),
                },
            })
        };
        let task = |task: Option<Task>| task.map_or(Action::Nothing, Action::Task);
        // SAFETY: the node is of each call's kind, and each result has a place.
        unsafe {
            match self.kind() {
                layouts::KERNEL_NODE => Action::Kernel(signature(asked(|it| {
                    real::hipGraphKernelNodeGetParams(self.0, it)
                }))),
                layouts::RECORD_NODE => Action::Record(asked(|it| {
                    real::hipGraphEventRecordNodeGetEvent(self.0, it)
                })),
                layouts::WAIT_NODE => {
                    Action::Wait(asked(|it| real::hipGraphEventWaitNodeGetEvent(self.0, it)))
                }
                layouts::HOST_NODE | layouts::SEMAPHORE_SIGNAL_NODE | layouts::BATCH_NODE => {
                    Action::Signal
                }
                layouts::ALLOCATION_NODE => {
                    task(whole("a graph's node", Usage::Allocate, self.allocated()))
                }
                layouts::FREE_NODE => task(whole("a graph's node", Usage::Free, self.freed())),
                kind if layouts::COPYING_NODES.contains(&kind) => {
                    task(with_ordering(|it| it.graphs.copies.get(&self.0).cloned()))
                }
                _ => Action::Nothing,
            }
        }
    }
}

/// Of parameters that HIP has accepted.
#[allow(unsafe_code, reason = "calls HIP")]
fn signature(node: KernelNode) -> Signature {
    // SAFETY: HIP only looks a stub up. What is none, it takes for a function, whose name it keeps.
    let symbol = unsafe {
        let of_stub = Text::new(real::hipKernelNameRefByPtr(node.function, 0)).read();
        of_stub.or_else(|| Text::new(real::hipKernelNameRef(node.function)).read())
    };
    let word = |address: u64| {
        Some(u64::from_ne_bytes(
            *read_bytes(address..address + 8)?.first_chunk()?,
        ))
    };
    let argument = |(index, place): (u64, Range<usize>)| {
        let start = match node.arguments {
            0 if word(node.extra)? == BUFFER_POINTER => word(node.extra + 8)? + place.start as u64,
            0 => return None,
            list => word(list + 8 * index)?,
        };
        Some((
            place.clone(),
            read_bytes(start..start + place.len() as u64)?,
        ))
    };
    let places = symbol.as_deref().and_then(parameters_of);
    Signature {
        arguments: places.and_then(|places| (0..).zip(places).map(argument).collect()),
        symbol,
        grid: node.grid,
    }
}

/// Where each lies among the arguments of the loaded kernel with this symbol. `None` if there are two.
fn parameters_of(symbol: &str) -> Option<Vec<Range<usize>>> {
    let kernels = with_registry(|it| {
        let named = it
            .amd
            .kernels
            .iter()
            .filter(|(_, it)| &*it.kernel.symbol == symbol);
        Vec::from_iter(named.map(|(&descriptor, it)| (descriptor, it.kernel.clone())))
    });
    let mut layouts = kernels.into_iter().map(|(descriptor, kernel)| {
        let mut places = kernel.parameters.to_vec();
        if kernel.module.is_none() {
            locate(&[descriptor], &mut |found| {
                for code in found {
                    let (code, symbol) =
                        ((code.code_object, code.file), Arc::clone(&kernel.symbol));
                    let layout = with_session(|session| Ok(session.binary_layout(code, symbol)));
                    places.extend(layout.iter().map(|it| it.offset..it.offset + it.size));
                }
            });
        }
        Vec::from_iter(
            places
                .into_iter()
                .map(|it| it.start as usize..it.end as usize),
        )
    });
    let first = layouts.next().filter(|places| !places.is_empty())?;
    layouts.all(|other| other == first).then_some(first)
}

/// Adds the graph's nodes, each after its dependencies and after `start`. Gives all their indices.
fn flatten(graph: Graph, start: &[usize], plan: &mut Plan) -> Vec<usize> {
    let mut left = Vec::from_iter(graph.nodes().into_iter().map(|it| (it, it.dependencies())));
    let mut placed = FxHashMap::<NodeHandle, usize>::default();
    // HIP lists them in such an order, so one round is the rule.
    loop {
        let before = left.len();
        left.retain(|(node, dependencies)| {
            let after: Option<Vec<_>> = dependencies
                .iter()
                .map(|it| placed.get(it).copied())
                .collect();
            let Some(mut after) = after else { return true };
            after.extend(start);
            if let Some(child) = node.child() {
                after.extend(flatten(child, &after, plan));
            }
            placed.insert(*node, plan.0.len());
            plan.0.push(Node {
                handle: node.0,
                action: node.action(),
                is_enabled: true,
                after,
            });
            false
        });
        if left.len() == before {
            return placed.into_values().collect();
        }
    }
}

/// The executable graph has been made of `graph`, or updated from it.
pub(super) fn plan(runnable: u64, graph: Graph, is_update: bool) {
    if !races::is_on() {
        return;
    }
    let mut new = Plan::default();
    flatten(graph, &[], &mut new);
    with_ordering(|it| {
        let old = it.graphs.plans.remove(&runnable).filter(|_| is_update);
        // The program goes on naming the nodes of the first graph.
        for (node, old) in new.0.iter_mut().zip(old.unwrap_or_default().0) {
            (node.handle, node.is_enabled) = (old.handle, old.is_enabled);
        }
        it.graphs.plans.insert(runnable, new);
    });
}

fn change(status: Status, runnable: u64, node: u64, change: impl FnOnce(&mut Node)) -> Status {
    if status == SUCCESS && races::is_on() {
        with_ordering(|it| {
            let Some(plan) = it.graphs.plans.get_mut(&runnable) else {
                return;
            };
            match plan.node(node) {
                Some(node) => change(node),
                None => plan.forget_parameters(),
            }
        });
    }
    status
}

/// `copy` has nodes like those of `original`, in the same order.
fn cloned(original: Graph, copy: Graph) {
    let pairs = Vec::from_iter(original.all_nodes().into_iter().zip(copy.all_nodes()));
    let are_alike = pairs.iter().all(|(old, new)| old.kind() == new.kind());
    with_ordering(|it| {
        for (old, new) in pairs {
            match it.graphs.copies.get(&old.0).filter(|_| are_alike).cloned() {
                Some(task) => it.graphs.copies.insert(new.0, task),
                None => it.graphs.copies.remove(&new.0),
            };
        }
    });
}

interpose! {
    from LIBRARIES, giving Status;

    fn [hipGraphClone](copy: Out<Graph>, original: Graph) |call| {
        on_success(call(), || {
            if races::is_on() {
                cloned(original, copy.get());
            }
        })
    };

    fn [hipGraphAddChildGraphNode](node: Out<u64>, graph: u64, after: u64, count: u64, child: Graph) |call| {
        on_success(call(), || {
            if let Some(copy) = races::is_on().then(|| NodeHandle(node.get()).child()).flatten() {
                cloned(child, copy);
            }
        })
    };

    fn [hipGraphDestroy](graph: Graph) |call| {
        if races::is_on() && graph.0 != 0 {
            let nodes = graph.all_nodes();
            with_ordering(|it| nodes.iter().for_each(|node| drop(it.graphs.copies.remove(&node.0))));
        }
        call()
    };

    fn [hipGraphDestroyNode](node: u64) |call| {
        if races::is_on() {
            with_ordering(|it| it.graphs.copies.remove(&node));
        }
        call()
    };

    fn [hipGraphExecKernelNodeSetParams](runnable: u64, node: u64, parameters: In<KernelNode>) |call| {
        let status = call();
        let new = parameters.read().filter(|_| status == SUCCESS && races::is_on()).map(signature);
        change(status, runnable, node, |node| node.action = Action::Kernel(new.unwrap_or_default()))
    };

    fn [hipGraphExecEventRecordNodeSetEvent](runnable: u64, node: u64, event: u64) |call| {
        change(call(), runnable, node, |node| node.action = Action::Record(event))
    };

    fn [hipGraphExecEventWaitNodeSetEvent](runnable: u64, node: u64, event: u64) |call| {
        change(call(), runnable, node, |node| node.action = Action::Wait(event))
    };

    fn [hipGraphNodeSetEnabled](runnable: u64, node: u64, is_enabled: u32) |call| {
        change(call(), runnable, node, |node| node.is_enabled = is_enabled != 0)
    };

    /// No node has the handle zero, so all parameters are forgotten.
    fn [hipGraphExecChildGraphNodeSetParams](runnable: u64, node: u64, child: u64) |call| change(call(), runnable, 0, |_| {});
}
