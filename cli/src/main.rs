//! A sanitizer for HIP kernels.
fn main() {}
