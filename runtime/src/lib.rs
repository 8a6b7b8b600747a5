//! The library inside the checked process.
