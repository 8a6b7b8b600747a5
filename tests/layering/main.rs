//! Holds the crates to the layers of docs/architecture.md, and their modules to one direction.

mod modules;
mod siblings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::modules::Tree;

/// Each crate, with all of ours that it may link, and the bindings that tie it to LLVM or a GPU.
const LAYERS: &[(&str, &[&str])] = &[
    ("hipsan-abi", &[]),
    ("hipsan-device-lib", &["hipsan-abi"]),
    ("hipsan-compiler", &["hipsan-abi", "llvm-sys"]),
    ("hipsan-host", &["hipsan-abi", "hipsan-metadata"]),
    // It shares the heap's layout with device-lib. It must not know whether the emulator is below.
    (
        "hipsan-runtime",
        &[
            "hipsan-abi",
            "hipsan-host",
            "hipsan-metadata",
            "hipsan-device-lib",
            "cust",
            "hip-sys",
        ],
    ),
    ("hipsan-metadata", &[]),
    // It takes its verdicts on bounds from device-lib.
    (
        "hipsan-machine",
        &["hipsan-abi", "hipsan-device-lib", "hipsan-metadata"],
    ),
    ("hipsan-hsa", &["hipsan-abi", "hipsan-machine"]),
    ("hipsan", &["hipsan-abi", "hipsan-host", "hipsan-metadata"]),
    ("hipsan-benches", &[]),
    ("hipsan-tests", &["hipsan-abi", "hipsan-host"]),
];
const BINDINGS: &[&str] = &["llvm-sys", "inkwell", "cust", "hip-sys"];

/// Crates that state an order for their top-level modules, the lowest layer first. A module may use
/// its own layer and those before it.
const MODULE_LAYERS: &[(&str, &[&[&str]])] = &[
    (
        "hipsan-machine",
        &[
            &["lanes", "simd", "number", "target", "grid", "side_table"],
            &["decode"],
            &[
                "finding",
                "fault",
                "statistics",
                "memory",
                "wave",
                "barrier",
                "descriptor",
            ],
            &["execute"],
            &["checks"],
            &["dispatch"],
            &["machine"],
        ],
    ),
    (
        "hipsan-runtime",
        &[
            &["stack", "os", "interpose"],
            &[
                "objects",
                "memory",
                "table",
                "arena",
                "uploads",
                "directory",
                "device",
                "modules",
                "launches",
                "launch_limits",
                "rows",
                "vendor",
            ],
            &["hsa", "cuda"],
            &[
                "answered",
                "ordering",
                "watched_pages",
                "queues",
                "session",
                "registry",
            ],
            &["process"],
            &["allocator", "copies", "refusals", "testing", "heap_service"],
            &["frameworks"],
            &["amd", "nvidia", "entry"],
        ],
    ),
];

fn packages() -> Vec<Value> {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

fn name(item: &Value) -> String {
    item["name"].as_str().unwrap().to_owned()
}

/// The package's library and programs.
fn trees(package: &Value) -> impl Iterator<Item = Tree> {
    let is_product = |target: &&Value| {
        let kind = target["kind"][0].as_str().unwrap();
        kind == "bin" || kind.ends_with("lib")
    };
    let targets = package["targets"].as_array().unwrap().iter();
    (targets.filter(is_product)).map(|it| Tree::read(Path::new(it["src_path"].as_str().unwrap())))
}

#[test]
fn sibling_modules_form_no_circle() {
    let mut faults = Vec::new();
    for package in packages() {
        let name = name(&package);
        let circles = Vec::from_iter(trees(&package).flat_map(|it| siblings::circles(&it)));
        faults.extend(
            circles
                .iter()
                .map(|it| format!("a circle in {name}:\n{it}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn modules_use_only_the_layers_below_them() {
    let packages = packages();
    for &(wanted, layers) in MODULE_LAYERS {
        let package = packages.iter().find(|it| name(it) == wanted).unwrap();
        let breaches = siblings::breaches(&trees(package).next().unwrap(), layers);
        assert!(breaches.is_empty(), "in {wanted}:\n{}", breaches.concat());
    }
}

#[test]
fn crates_link_only_what_lies_below_them() {
    let layers = BTreeMap::from_iter(LAYERS.iter().copied());
    let packages = &packages();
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
