//! Findings as data: symbolizing, grouping and rendering.
//!
//! This crate needs neither a GPU nor LLVM. It lives inside the checked process, so bad input
//! gives an [`Error`] or a poorer report, never a panic.

pub mod decode;
mod demangle;
mod error;
pub mod fatbin;
mod finding;
mod json;
mod options;
mod origin;
pub mod outcome;
mod reporter;
pub mod symbolize;
mod text;

pub use demangle::demangle;
pub use error::{Error, Result};
pub use finding::{Access, AccessKind, Finding, Frame, Kind, LaunchShape, Object, Space};
pub use json::{Launches, Record, Summary};
pub use options::{Check, Options};
pub use outcome::Outcome;
pub use reporter::{FindingId, Reporter, RunFacts};
