//! hipsan with the real CMake, Open MPI, CUDA, HIP 7, conda-forge and `cargo install`.
//! See `./x test --all`.

mod asan;
// Tests start in the order of their names, and this one takes the longest.
mod away_from_checkout;
mod cmake;
mod conda;
mod frameworks;
mod hip7;
mod libraries;
mod mpi;
mod nvidia;
#[expect(dead_code, reason = "the quick tests use the rest")]
#[path = "../command/support.rs"]
mod support;
