//! Links HIP. hip-sys does that itself, except below hipsan's checkout, whose `.cargo/config.toml`
//! tells it not to. A project of your own does not need this file.

fn main() {
    let mut roots = ["HIP_PATH", "ROCM_PATH"].into_iter().filter_map(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        std::env::var(name).ok()
    });
    let root = roots.next().unwrap_or_else(|| "/opt/rocm".to_owned());
    println!("cargo::rustc-link-search=native={root}/lib");
    println!("cargo::rustc-link-lib=amdhip64");
}
