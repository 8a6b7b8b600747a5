//! Holds the crates to the layers of docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

/// Each crate, with all of ours that it may link, and the bindings that tie it to LLVM or a GPU.
const LAYERS: &[(&str, &[&str])] = &[
    ("hipsan-abi", &[]),
    ("hipsan-device-lib", &["hipsan-abi"]),
    ("hipsan-compiler", &["hipsan-abi", "llvm-sys"]),
    ("hipsan-host", &["hipsan-abi"]),
    // It shares the heap's layout with device-lib. It must not know whether the emulator is below.
    (
        "hipsan-runtime",
        &[
            "hipsan-abi",
            "hipsan-host",
            "hipsan-device-lib",
            "cust",
            "hip-sys",
        ],
    ),
    ("hipsan-metadata", &[]),
    ("hipsan-machine", &["hipsan-abi", "hipsan-metadata"]),
    ("hipsan-hsa", &["hipsan-abi", "hipsan-machine"]),
    ("hipsan", &["hipsan-abi", "hipsan-host", "hipsan-metadata"]),
    ("hipsan-benches", &[]),
    ("hipsan-tests", &["hipsan-abi", "hipsan-host"]),
];
const BINDINGS: &[&str] = &["llvm-sys", "inkwell", "cust", "hip-sys"];

#[test]
fn crates_link_only_what_lies_below_them() {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let layers = BTreeMap::from_iter(LAYERS.iter().copied());
    let packages = metadata["packages"].as_array().unwrap();
    assert_eq!(
        BTreeSet::from_iter(packages.iter().map(name)),
        layers.keys().map(ToString::to_string).collect(),
        "give each crate its layer"
    );
    for package in packages {
        let user = name(package);
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for used in dependencies
            .filter(|dependency| dependency["kind"] != "dev")
            .map(name)
        {
            let is_layered = layers.contains_key(&*used) || BINDINGS.contains(&&*used);
            assert!(
                !is_layered || layers[&*user].contains(&&*used),
                "{user} must not use {used}"
            );
        }
    }
}
