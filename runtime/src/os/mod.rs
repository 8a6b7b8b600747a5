//! The C library and the kernel, behind safe functions.
//!
//! This library is never unloaded, so the handlers that are registered here stay valid.

#[cfg(not(feature = "cuda"))]
pub(crate) mod environment;
pub(crate) mod exit;
pub(crate) mod faults;
pub(crate) mod loaded;
pub(crate) mod loader;
pub(crate) mod pages;
pub(crate) mod python_path;
pub(crate) mod signals;
mod stepping;
