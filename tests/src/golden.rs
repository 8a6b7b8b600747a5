//! Reduces a run's stderr to the text that is the same on every machine and in every run.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::Program;

type Masks = LazyLock<Vec<(Regex, &'static str)>>;

static ALWAYS: Masks = LazyLock::new(|| {
    compile(&[
        (r"(?m)^==\d+==", "==PID=="),
        (r"0x[0-9a-f]+", "ADDRESS"),
        // The programs' own files are relative. The others change with the SDK, and so do their lines.
        (r"(?m)^(    #[-\d]+ .*?) /.*/([^/:\n]+)[:\d]*$", "$1 .../$2"),
    ])
});
static THREADS: Masks =
    LazyLock::new(|| compile(&[(r"(thread|block) \(\d+,\d+,\d+\)", "$1 (X,Y,Z)")]));
static DISTANCES: Masks = LazyLock::new(|| {
    compile(&[
        (r"is \d{3,} bytes (before|after)", "is far from"),
        (r"(?m)= -?\d{3,}(,|$)", "= DISTANCE$1"),
    ])
});

fn compile(masks: &[(&str, &'static str)]) -> Vec<(Regex, &'static str)> {
    let compiled = |pattern| Regex::new(pattern).expect("the patterns are constant");
    masks
        .iter()
        .map(|&(pattern, mask)| (compiled(pattern), mask))
        .collect()
}

/// hipsan's reports in order of source line, since launches need not be drained in order.
pub fn masked_report(program: &Program, stderr: &str) -> String {
    let any_thread = !program
        .expectations
        .iter()
        .all(|expectation| expectation.names_thread());
    let masks = [
        (true, &ALWAYS),
        (any_thread, &THREADS),
        (program.mask_distances, &DISTANCES),
    ];
    let mut text = stderr.to_owned();
    for (pattern, mask) in masks
        .iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, masks)| masks.iter())
    {
        text = pattern.replace_all(&text, *mask).into_owned();
    }

    let mut reports: Vec<String> = Vec::new();
    let mut in_report = false;
    for line in text.lines() {
        if line.starts_with("==PID==") {
            reports.push(String::new());
            in_report = true;
        }
        in_report &= !is_from_hip(line);
        if let Some(report) = reports.last_mut().filter(|_| in_report) {
            report.extend([line, "\n"]);
        }
    }
    reports.sort_by_cached_key(|report| (source_line(report).unwrap_or(u32::MAX), report.clone()));
    reports.join("\n")
}

/// HIP's log lines, such as the one before it aborts on a trap, begin with their level. Its own
/// message for a failed assertion may come before or after ours.
fn is_from_hip(line: &str) -> bool {
    line.starts_with(":0:") || line.contains("Device-side assertion")
}

fn source_line(report: &str) -> Option<u32> {
    report
        .lines()
        .find_map(|line| line.split_once(" | ")?.0.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_what_varies_and_sorts_by_line() {
        let stderr = "\
the program's own line
==71== ERROR: hipsan: trap in b()
    12 | later();
:0:rocdevice.cpp :2984: aborting
==71== ERROR: hipsan: wild-access in a()
READ of size 4 at 0x7f00
    #0 atomicAdd(int*, int) /sdk/include/hip/atomic.h:218:10
    #1 a() t.hip:9:3
     9 | earlier();
==71== SUMMARY: hipsan: 2 findings
";
        let expected = "\
==PID== ERROR: hipsan: wild-access in a()
READ of size 4 at ADDRESS
    #0 atomicAdd(int*, int) .../atomic.h
    #1 a() t.hip:9:3
     9 | earlier();

==PID== ERROR: hipsan: trap in b()
    12 | later();

==PID== SUMMARY: hipsan: 2 findings
";
        assert_eq!(masked_report(&Program::default(), stderr), expected);
    }
}
