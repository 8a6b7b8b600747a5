//! Names the library, and keeps it loaded once it is: it leaves a thread and an exit handler behind.

fn main() {
    // Without a soname, a preloaded copy and the one that a program was linked with would both run.
    let name = match std::env::var_os("CARGO_FEATURE_CUDA") {
        Some(_) => "libhipsan_runtime_cuda.so",
        None => "libhipsan_runtime.so",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{name},-z,nodelete");
    // glibc registers a thread's destructors under the loader's lock, whose holder may be a
    // constructor that waits for one of our locks. Without this symbol, Rust uses a pthread key.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
}
