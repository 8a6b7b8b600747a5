//! The checks that run on the GPU.
