//! Keeps the library loaded once it is: it leaves a thread and an exit handler behind.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
