//! The checks that need to see every access: `bounds`, `race`, `init` and `sync`, and the search for
//! deadlocks.
//!
//! Each is a [`Checker`](checker::Checker), of which every workgroup has its own. An [`Observer`]
//! tells them what the workgroup's waves execute. A workgroup with no check to make has no observer,
//! and runs in a loop that has no hooks.

mod bounds;
mod checker;
mod cues;
mod deadlock;
#[cfg(test)]
mod indirect_tests;
mod init;
mod launch;
mod note;
mod observer;
mod race;
#[cfg(test)]
mod rig;
mod roster;
mod sieves;
mod sync;
#[cfg(any(test, feature = "bench"))]
#[cfg_attr(
    not(feature = "bench"),
    expect(unreachable_pub, reason = "benchmarks use it")
)]
pub(crate) mod table_writer;

pub(crate) use cues::Cues;
pub(crate) use deadlock::{SpinWatch, deadlock};
pub(crate) use launch::Kernel;
pub use launch::Listener;
pub(crate) use note::{Concern, Note};
pub(crate) use observer::Observer;
pub use race::{Footprint, FootprintListener};
pub(crate) use roster::{Checks, LaunchChecks};
