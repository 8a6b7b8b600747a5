//! All of the runtime's state, and what becomes of it at a fork.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use anyhow::Result;

use super::lock::{Guard, Lock, Rank};
use super::running::Running;
#[cfg(not(feature = "cuda"))]
use crate::queues::Queues;
use crate::registry::Registry;
use crate::session::Session;

pub(super) static PROCESS: Process = Process {
    registry: Lock::new(Rank::Registry, None),
    first_run: Run::new(false),
    is_forked: AtomicBool::new(false),
};

thread_local! {
    /// Held across a fork, so that the child gets the registry whole and unlocked.
    static FORKING: Cell<Option<ManuallyDrop<Guard<'static, Option<Registry>>>>> =
        const { Cell::new(None) };
}

pub(super) struct Process {
    /// `None` stands for an empty one.
    pub(super) registry: Lock<Option<Registry>>,
    first_run: Run,
    pub(super) is_forked: AtomicBool,
}

/// The state that belongs to one process's use of the devices, and that no child inherits.
pub(super) struct Run {
    #[cfg(not(feature = "cuda"))]
    pub(super) queues: Lock<Queues>,
    /// `None` until the first work on it.
    pub(super) session: Lock<Option<Running>>,
    /// The first failure that was told where the session could not be locked.
    pub(super) failure: OnceLock<String>,
    pub(super) sudden_exit: SuddenExit,
    /// The process that has started checking. No handler tells the child of a `vfork` that it is one.
    pub(super) owner: AtomicU32,
    /// Whether an ancestor had the devices, so that there is nothing to check.
    pub(super) is_bystander: bool,
    /// Set before anything else here is locked or changed.
    is_used: AtomicBool,
    /// Set in the child of a fork, where this run is never looked at again.
    successor: OnceLock<Box<Run>>,
}

/// How a thread that ends the process without its exit handlers asks the watcher for the summary.
/// That thread may be in a signal handler, where no channel can be used.
pub(super) struct SuddenExit {
    pub(super) has_begun: AtomicBool,
    pub(super) waits_for_kernels: AtomicBool,
    /// Set with the summary. It holds the exit status, unless that is to be the program's own.
    pub(super) verdict: OnceLock<Option<u8>>,
}

impl Process {
    /// For a look that leaves no trace. A signal handler or the child of a `vfork` may call it.
    pub(super) fn run(&self) -> &Run {
        let mut run = &self.first_run;
        while let Some(successor) = run.successor.get() {
            run = successor;
        }
        run
    }

    pub(super) fn use_run(&self) -> &Run {
        let run = self.run();
        if !run.is_used.load(SeqCst) {
            run.is_used.store(true, SeqCst);
        }
        run
    }
}

impl Run {
    const fn new(is_bystander: bool) -> Self {
        Self {
            #[cfg(not(feature = "cuda"))]
            queues: Lock::new(Rank::Queues, Queues::new()),
            session: Lock::new(Rank::Session, None),
            failure: OnceLock::new(),
            sudden_exit: SuddenExit {
                has_begun: AtomicBool::new(false),
                waits_for_kernels: AtomicBool::new(false),
                verdict: OnceLock::new(),
            },
            owner: AtomicU32::new(0),
            is_bystander,
            is_used: AtomicBool::new(false),
            successor: OnceLock::new(),
        }
    }

    /// Whether the calling process is the one that has started checking.
    pub(super) fn is_ours(&self) -> bool {
        self.owner.load(SeqCst) == std::process::id()
    }

    /// `None` if the session has not started.
    pub(super) fn with_session<T>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Option<T> {
        Some(self.session.lock().as_mut()?.run(self.failure.get(), work))
    }
}

/// A signal handler may fork on top of the registry's holder, who then goes on in both processes.
pub(super) extern "C" fn before_fork() {
    if let Some(registry) = PROCESS.registry.lock_if_in_order() {
        FORKING.set(Some(ManuallyDrop::new(registry)));
    }
}

pub(super) extern "C" fn after_fork_in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// In a process that has not used a device this allocates nothing, since every shell gets here.
pub(super) extern "C" fn after_fork_in_child() {
    let mut registry = FORKING.take().map(ManuallyDrop::into_inner);
    PROCESS.is_forked.store(true, SeqCst);
    let run = PROCESS.run();
    if run.is_used.load(SeqCst) {
        run.successor.get_or_init(|| Box::new(Run::new(true)));
        if let Some(Some(registry)) = registry.as_deref_mut() {
            registry.pass_to_bystander();
        }
    }
}
