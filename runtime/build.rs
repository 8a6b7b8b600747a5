//! Names the library, and keeps it loaded once it is: it leaves a thread and an exit handler behind.

fn main() {
    // Without a soname, a preloaded copy and the one that a program was linked with would both run.
    let name = match std::env::var_os("CARGO_FEATURE_CUDA") {
        Some(_) => "libhipsan_runtime_cuda.so",
        None => "libhipsan_runtime.so",
    };
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{name},-z,nodelete");
}
