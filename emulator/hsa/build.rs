//! Gives the library the name and the symbol version under which HIP looks for the HSA runtime.

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/version.map");
    println!("cargo::rerun-if-changed=version.map");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhsa-runtime64.so.1");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={script}");
    // HIP may make a queue inside dlopen or dlclose, whose lock glibc's way to register a new
    // thread's destructors would wait for. Without the symbol, Rust uses a pthread key instead.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
}
