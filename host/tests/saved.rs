//! Saved reports that are cut off, edited by hand, or beyond the limits.

use std::path::Path;

use hipsan_host::{Outcome, Report};

const FINDING: &str = r#"{"record":"finding","schema":1,"kind":"trap","kernel":"größe\u001b","object":{"space":"stack","name":null,"size":4,"offset":-16}}"#;
const SUMMARY: &str = r#"{"record":"summary","schema":1,"findings":0,"counts":[],"launches":{"checked":1,"unchecked":0},"device":"gpu","arch":"gfx942"}"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<Report, String> {
    let mut report = Report::default();
    let added = report.add(bytes.as_ref(), Path::new("saved"));
    added.map(|()| report).map_err(|error| error.to_string())
}

#[test]
fn a_finding_that_is_cut_off_anywhere_is_no_pass() {
    assert_eq!(read(SUMMARY).unwrap().outcome(), Outcome::Clean);
    for length in 1..FINDING.len() {
        let stump = &FINDING.as_bytes()[..length];
        let report = read([SUMMARY.as_bytes(), b"\n", stump].concat()).unwrap();
        assert_eq!(
            report.warnings(),
            ["saved is cut off in line 2; its whole records are used"]
        );
        assert_eq!(report.outcome(), Outcome::Failure);
    }
}

#[test]
fn a_whole_line_that_is_no_json_is_not_taken_for_cut_off() {
    let pretty = FINDING.replace('{', "{\n  ");
    for (text, line) in [
        (FINDING.replace("}}", "},}"), 1),
        (FINDING.replace("-16", "NaN"), 1),
        (format!("[{FINDING}]"), 1),
        (pretty, 2),
    ] {
        assert_eq!(
            read(text).err().unwrap(),
            format!(
                "saved, line {line}: not a record of `hipsan run --json`, which writes one JSON object a line"
            )
        );
    }
}

#[test]
fn related_places_have_a_limit() {
    let with = |count| {
        let places = vec![r#"{"role":"spin"}"#; count].join(",");
        read(FINDING.replace("}}", &format!(r#"}},"related":[{places}]}}"#)))
    };
    assert_eq!(with(256).unwrap().outcome(), Outcome::Finding);
    assert_eq!(
        with(257).err().unwrap(),
        "saved, line 1: a finding may have at most 256 related places"
    );
}

#[test]
fn the_records_of_one_process_stay_apart_though_they_have_one_cause() {
    let record = |pid: u32, column: u32| {
        let stack = format!(
            r#""pid":{pid},"stack":[{{"file":"/a.hip","line":7,"column":{column}}}],"kind""#
        );
        FINDING.replace(r#""kind""#, &stack) + "\n"
    };
    let records = [record(1, 3), record(1, 9), record(2, 9), record(3, 20)];
    let text = read(records.concat()).unwrap().text(Path::new("/"), false);
    assert_eq!(
        text.matches("Hit 2 times, in 2 processes").count(),
        2,
        "{text}"
    );
    assert!(
        text.contains("a.hip:7:3") && text.contains("a.hip:7:9") && !text.contains("a.hip:7:20")
    );
}
