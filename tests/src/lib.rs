//! Whole programs with their expected reports. README.md describes their headers and markers.
//!
//! The expectations do not know which device a program ran on, so they serve the emulator and real
//! GPUs alike.

mod benchmark;
mod command;
mod expectation;
mod golden;
mod program;
pub mod rotation;
mod run;
pub mod rust_launch;
mod shortcuts;

pub use benchmark::{Benchmark, Group};
pub use command::{finish, hipsan, hipsan_path, succeed, with_time_limit};
pub use golden::masked_report;
pub use program::{Build, Program, Vendor};
pub use run::Run;
pub use shortcuts::{shortcuts, suits_shortcuts};

/// Without it clang hands the passes' output to the back end unverified.
pub const VERIFY_IR: &str = "-fverify-intermediate-code";

/// Whether `./x test --all` is running.
pub fn is_thorough() -> bool {
    std::env::var_os("HIPSAN_TEST_ALL").is_some()
}

/// A test for a harness that finds its tests at run time.
pub fn trial(
    name: String,
    test: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
) -> libtest_mimic::Trial {
    libtest_mimic::Trial::test(name, move || {
        test().map_err(|error| format!("{error:#}").into())
    })
}
