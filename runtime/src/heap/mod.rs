//! The host's side of the device heap: its arena, and the blocks that kernels ask the host for.
//!
//! HIP's own heap has no limit. `hipLimitMallocHeapSize` only says what it starts with, and it gets
//! the rest from the host. So does ours, where the host can allocate while a kernel runs.

mod arena;
mod service;

pub(crate) use self::arena::{Arena, LiveBlock};
pub(crate) use self::service::start_serving;
