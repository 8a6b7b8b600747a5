//! Whole programs with their expected reports.
