//! Tests of the `hipsan` command as a user meets it.
//!
//! They need the whole workspace built and the SDK set up, which `./x test` does first.

mod cc;
mod emulator;
mod instrument;
mod nvidia;
mod run;
mod setup;
mod support;
mod symbolize;
