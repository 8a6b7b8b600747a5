//! Follows the allocators of frameworks that cut their arrays from larger blocks, so that their users
//! need not mark anything.

mod ggml;
pub(crate) mod kokkos;
