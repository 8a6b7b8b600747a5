//! hipsan with the real CMake, Open MPI, CUDA, HIP 7, conda-forge and `cargo install`.
//! See `./x test --all`.

mod asan;
mod cmake;
mod conda;
mod frameworks;
mod hip7;
mod install;
mod libraries;
mod mpi;
mod nvidia;
#[expect(dead_code, reason = "the quick tests use the rest")]
#[path = "../command/support.rs"]
mod support;
