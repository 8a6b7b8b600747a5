//! Compares the checker with a model that keeps an owner for every byte.
