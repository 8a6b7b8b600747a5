//! Whole programs with their expected reports. README.md describes their headers and markers.
//!
//! Nothing here knows which device a program ran on, so the same expectations serve the emulator
//! and real GPUs.

mod command;
mod expectation;
mod golden;
mod program;
mod run;
pub mod rust_launch;

pub use command::hipsan_path;
pub use golden::masked_report;
pub use program::{Build, Program, Vendor};
pub use run::Run;
