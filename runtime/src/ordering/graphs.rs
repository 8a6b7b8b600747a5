//! The order inside a graph, and which of its nodes each launch belongs to.
//!
//! HIP writes a graph's packets in some order that its edges allow, and they do not name their nodes.
//! So each is matched with a kernel node that is due, by its name and arguments. If that leaves a doubt,
//! the graph counts as a chain, which has no race in itself.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::schedule::Dispatched;
use super::work::{Effect, Task};

#[derive(Clone)]
pub(crate) enum Action {
    Kernel(Signature),
    Task(Task),
    Record(u64),
    Wait(u64),
    /// A host function or a semaphore, through which anybody may hear that the graph has come so far.
    Signal,
    Nothing,
}

/// What is known of a kernel node. The default fits any launch.
#[derive(Clone, Default)]
pub(crate) struct Signature {
    pub(crate) symbol: Option<String>,
    pub(crate) grid: [u32; 3],
    /// Each with its place in the launch's block.
    pub(crate) arguments: Option<Vec<(Range<usize>, Vec<u8>)>>,
}

impl Signature {
    fn fits(&self, it: &Dispatched) -> bool {
        let mut arguments = self.arguments.iter().flatten();
        self.symbol
            .as_deref()
            .is_none_or(|own| own == &*it.launch.kernel.symbol)
            && arguments.all(|(place, bytes)| it.arguments.get(place.clone()) == Some(bytes))
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    /// By which the program changes it.
    pub(crate) handle: u64,
    pub(crate) action: Action,
    pub(crate) is_enabled: bool,
    /// Indices, all below its own.
    pub(crate) after: Vec<usize>,
}

/// An executable graph, with its children's nodes in it.
#[derive(Clone, Default)]
pub(crate) struct Plan(pub(crate) Vec<Node>);

#[derive(Default)]
pub(crate) struct Graphs {
    /// By the node's handle. HIP does not tell the parameters of every kind of copy.
    pub(crate) copies: FxHashMap<u64, Task>,
    pub(crate) plans: FxHashMap<u64, Plan>,
}

impl Plan {
    pub(crate) fn node(&mut self, handle: u64) -> Option<&mut Node> {
        self.0.iter_mut().find(|node| node.handle == handle)
    }

    /// See [`Task::words`].
    pub(crate) fn words(&self) -> Vec<Range<u64>> {
        let tasks = self.0.iter().filter_map(|node| match &node.action {
            Action::Task(task) => Some(task),
            _ => None,
        });
        tasks.flat_map(Task::words).collect()
    }

    /// After a change that is not followed.
    pub(crate) fn forget_parameters(&mut self) {
        for node in &mut self.0 {
            match &mut node.action {
                Action::Kernel(signature) => *signature = Signature::default(),
                Action::Task(Task {
                    effect: Effect::Touches(touches),
                    ..
                }) => touches.clear(),
                _ => {}
            }
        }
    }

    /// The nodes of one replay that has made these launches. No kernel is left in it.
    pub(super) fn replay(&self, launches: &[Dispatched]) -> Vec<Node> {
        let mut nodes = self.0.clone();
        for node in nodes.iter_mut().filter(|node| !node.is_enabled) {
            node.action = Action::Nothing;
        }
        let Some(owners) = owners(&nodes, launches) else {
            return chain(nodes, launches);
        };
        for (owner, launch) in owners.into_iter().zip(launches) {
            nodes[owner].action = Action::Task(launch.task());
        }
        nodes
    }
}

/// For each launch, the index of its node.
fn owners(nodes: &[Node], launches: &[Dispatched]) -> Option<Vec<usize>> {
    let mut followers = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.after.iter().for_each(|&it| followers[it].push(index));
    }
    let mut unmet = Vec::from_iter(nodes.iter().map(|node| node.after.len()));
    let mut arrived = Vec::from_iter((0..nodes.len()).filter(|&it| unmet[it] == 0));
    let mut pass = |index: usize, arrived: &mut Vec<usize>| {
        for &follower in &followers[index] {
            unmet[follower] -= 1;
            arrived.extend((unmet[follower] == 0).then_some(follower));
        }
    };
    let (mut due, mut owners) = (Vec::<(usize, &Signature)>::new(), Vec::new());
    loop {
        while let Some(index) = arrived.pop() {
            match &nodes[index].action {
                Action::Kernel(signature) => due.push((index, signature)),
                _ => pass(index, &mut arrived),
            }
        }
        let Some(launch) = launches.get(owners.len()) else {
            return due.is_empty().then_some(owners);
        };
        let fitting = Vec::from_iter(due.iter().filter(|(_, it)| it.fits(launch)));
        if fitting.len() > 1 && fitting.iter().any(|(_, it)| it.arguments.is_none()) {
            return None;
        }
        let rank =
            |(index, it): &&(usize, &Signature)| (it.grid != launch.launch.shape.grid, *index);
        let &(owner, _) = fitting.into_iter().min_by_key(rank)?;
        due.retain(|&(index, _)| index != owner);
        owners.push(owner);
        pass(owner, &mut arrived);
    }
}

/// Whatever may give more order comes first or last.
fn chain(nodes: Vec<Node>, launches: &[Dispatched]) -> Vec<Node> {
    let kernels = launches.iter().map(|it| Action::Task(it.task()));
    let mut actions = Vec::from_iter(nodes.into_iter().map(|node| node.action).chain(kernels));
    actions.retain(|action| !matches!(action, Action::Kernel(_)));
    actions.sort_by_key(|action| match action {
        Action::Wait(_) => 0,
        Action::Record(_) | Action::Signal => 2,
        _ => 1,
    });
    let link = |(index, action): (usize, Action)| Node {
        handle: 0,
        action,
        is_enabled: true,
        after: Vec::from_iter(index.checked_sub(1)),
    };
    actions.into_iter().enumerate().map(link).collect()
}
