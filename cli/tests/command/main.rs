//! Tests of the `hipsan` command as a user meets it.
//!
//! They need the whole workspace built and the SDK set up, which `./x test` does first.

mod bench;
mod builds;
mod cc;
mod devices;
mod emulator;
mod help;
mod instrument;
mod nvidia;
mod openmp;
mod options;
mod output;
mod pools;
mod report;
mod run;
mod sarif;
mod setup;
mod signals;
mod spirv;
mod stress;
mod support;
mod symbolize;
mod undefined;
