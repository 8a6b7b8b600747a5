//! AMD's HSA runtime behind safe types. It knows nothing of the session.
//!
//! Only HSA makes the handles: they come from its answers, or as the arguments of an interposed call.

mod agents;
pub(crate) mod api;
mod executables;
mod info;
mod ring;

pub(crate) use self::agents::{Agent, Grain, Pool, free, has_xnack, imported_range};
pub(crate) use self::api::{Handle, LIBRARIES, QueuePointer, SUCCESS, Status};
pub(crate) use self::executables::{Executable, LoadedCode};
pub(crate) use self::info::{check, extension};
pub(crate) use self::ring::{Packet, Progress, Ring, Seal, Slot};
