//! Layouts and names that compiler, device and host share.
