//! A program that was built with other layouts must be refused, which takes a new version number.

use std::fs;
use std::path::Path;

use hipsan_abi::VERSION;
use hipsan_abi::finding::mix;

/// These never reach a code object. The emulator's extensions have versions of their own.
const UNVERSIONED: [&str; 7] = [
    "array.rs",
    "checks.rs",
    "footprint.rs",
    "gpus.rs",
    "lib.rs",
    "models.rs",
    "stop.rs",
];

/// A hash of the crate's source, without comments or layout.
fn fingerprint() -> u64 {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|file| !UNVERSIONED.iter().any(|name| file.ends_with(name)));
    files.sort();
    let source: String = files
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .flat_map(str::bytes)
        .filter(|byte| !byte.is_ascii_whitespace())
        .fold(0, |hash, byte| mix(hash, byte.into()))
}

#[test]
fn the_version_changes_with_the_layouts() {
    assert_eq!(
        (VERSION, fingerprint()),
        (6, 10462470699641907313),
        "raise VERSION if a layout, a name or a meaning has changed, and then note the new pair here"
    );
}
