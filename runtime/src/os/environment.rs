//! Changes the process's environment.
#![allow(unsafe_code, reason = "calls C")]

/// For a library that takes a setting in no other way.
pub(crate) fn set(name: &str, value: &str) {
    // SAFETY: it is called while that library starts, from a constructor, before the program has threads.
    unsafe { std::env::set_var(name, value) };
}
