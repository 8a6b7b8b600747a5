//! Keeps hipsan's Python package first on `PYTHONPATH`, where `hipsan run` has put it.
//!
//! A script that says `PYTHONPATH=src pytest` would otherwise lose the package, and with it the
//! errors within memory pools.
#![allow(unsafe_code, reason = "sets a variable")]

use std::env;

/// Call it from the library's constructor, before the interpreter reads its variables.
pub(crate) fn restore() {
    // A shell has a `setenv` of its own, which does not work this early.
    // SAFETY: the name is a C string.
    if unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"Py_Initialize".as_ptr()) }.is_null() {
        // SAFETY: it takes no arguments. The program is not to find our error there.
        unsafe { libc::dlerror() };
        return;
    }
    let Some(mut list) = env::var_os("HIPSAN_PYTHON_PACKAGE") else {
        return;
    };
    let own = env::var_os("PYTHONPATH").unwrap_or_default();
    if env::split_paths(&own)
        .next()
        .is_some_and(|first| first == list)
    {
        return;
    }
    if !own.is_empty() {
        list.push(":");
        list.push(own);
    }
    // SAFETY: `hipsan run`, which has set the other variable, preloads this library, and so the
    // process has one thread.
    unsafe { env::set_var("PYTHONPATH", list) };
}
