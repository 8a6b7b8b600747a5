//! `hipsan report --format sarif`, held against the schema of OASIS's SARIF committee.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::report::with_sample;
use crate::support::{Ran, Scratch};

/// From the sources of the package `serde-sarif`, which Cargo fetches for this purpose alone.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    let metadata = Ran::of(cargo.args(["metadata", "--locked", "--format-version=1"])).succeeds();
    let metadata: Value = serde_json::from_str(&metadata.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    let manifest = Path::new(package["manifest_path"].as_str().unwrap());
    serde_json::from_slice(&fs::read(manifest.with_file_name("src/schema.json")).unwrap()).unwrap()
});

fn validate(log: &Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("sarif.json", SCHEMA.clone()).unwrap();
    let schema = compiler.compile("sarif.json", &mut schemas).unwrap();
    schemas
        .validate(log, schema)
        .map_err(|error| format!("{error:#}"))
}

fn log(scratch: &Scratch, args: &str) -> Value {
    let ran = scratch.hipsan(&format!("report --format sarif {args}"));
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// The one run of the log for these arguments, which must be valid.
pub(crate) fn of(scratch: &Scratch, args: &str) -> Value {
    let mut log = log(scratch, args);
    validate(&log).unwrap_or_else(|error| panic!("{error}"));
    log["runs"][0].take()
}

#[test]
fn a_result_stands_at_the_users_line_and_carries_its_history() {
    let (scratch, _) = with_sample();
    let run = of(&scratch, "--source-root /src/app saved");
    assert_eq!(
        run["originalUriBaseIds"]["SRCROOT"]["uri"],
        "file:///src/app/"
    );
    assert_eq!(run["results"].as_array().unwrap().len(), 3);
    let result = &run["results"][0];
    assert_eq!(result["ruleId"], "heap-use-after-free");
    assert_eq!(result["occurrenceCount"], 124);
    assert_eq!(result["properties"]["ranks"], json!([0, 2]));
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "scale.hip", "uriBaseId": "SRCROOT"},
            "region": {"startLine": 9, "startColumn": 10}})
    );
    let related = result["relatedLocations"].as_array().unwrap().iter();
    let labels: Vec<_> = related.map(|place| &place["message"]["text"]).collect();
    assert_eq!(labels, ["Allocated here", "Freed here", "Launched here"]);
    assert_eq!(result["stacks"][0]["frames"].as_array().unwrap().len(), 2);
    let notes = run["invocations"][0]["toolExecutionNotifications"].to_string();
    assert!(notes.contains("ran unchecked: gemm"), "{notes}");
}

#[test]
fn a_clean_run_is_valid_and_has_no_results() {
    let scratch = Scratch::with_bugs();
    scratch.hipsan("run --json r ./bugs fine").succeeds();
    scratch
        .shell("rm bugs; hipsan report --format sarif r")
        .succeeds();
    assert_eq!(of(&scratch, "r")["results"], json!([]));
}

#[test]
fn the_schema_refuses_what_is_wrong() {
    let (scratch, _) = with_sample();
    let place = "/runs/0/results/0/locations/0/physicalLocation";
    for (field, wrong) in [
        ("region/startLine", json!(0)),
        ("artifactLocation/uri", json!("a b\\")),
    ] {
        let mut log = log(&scratch, "saved");
        *log.pointer_mut(&format!("{place}/{field}")).unwrap() = wrong;
        assert!(validate(&log).is_err(), "{field}");
    }
}

#[test]
fn two_spellings_of_a_path_are_one_file() {
    let (scratch, sample) = with_sample();
    scratch.write("other", &sample.replace("/app/", "/app/build/.././"));
    let results = &of(&scratch, "--source-root /src/app other saved")["results"];
    assert_eq!(results.as_array().unwrap().len(), 3);
    let file = &results[0]["locations"][0]["physicalLocation"]["artifactLocation"];
    assert_eq!(file["uri"], "scale.hip");
}

#[test]
fn a_race_has_both_of_its_accesses() {
    let scratch = Scratch::with_bugs();
    scratch
        .hipsan("run --device emulator --check race --json r ./bugs race")
        .exits(1);
    scratch
        .shell("cp \"$SAMPLES/schema-1-related.jsonl\" frozen")
        .succeeds();
    for (file, distance) in [("r", 1), ("frozen", 4)] {
        let result = &of(&scratch, file)["results"][0];
        let (own, other) = (&result["locations"][0], &result["relatedLocations"][0]);
        assert_eq!(result["ruleId"], "data-race");
        assert_eq!(other["message"]["text"], "The other access of the race");
        let line = |place: &Value| {
            place["physicalLocation"]["region"]["startLine"]
                .as_u64()
                .unwrap()
        };
        assert_eq!(line(own).abs_diff(line(other)), distance);
    }
}
