//! Reports when their way out is crowded, full or closed, and when the program's text is odd.

use std::fs;
use std::io::{self, PipeWriter};
use std::path::Path;

use hipsan_host::fatbin;
use object::{Object, ObjectSymbol};

use crate::sarif;
use crate::support::{Ran, SAMPLES, Scratch, json_lines};

#[test]
fn many_writers_never_tear_a_record_even_on_a_pipe() {
    const WRITERS: usize = 8;
    let scratch = Scratch::with_bugs();
    let crowd =
        format!("sh -c 'for i in $(seq {WRITERS}); do ./bugs wordy >/dev/null & done; wait'");
    // The reader waits until the pipe is full and the writers are queueing.
    let script = format!(
        "hipsan run --json /dev/fd/3 --log-file log -- {crowd} 3>&1 | (sleep 3; dd bs=512 2>/dev/null)"
    );
    let piped = scratch.shell(&script).succeeds().stdout;
    scratch
        .shell(&format!("hipsan run --json r -- {crowd}"))
        .exits(1);
    for text in [piped, scratch.read("r")] {
        assert!(
            text.len() > 2 << 16,
            "{} bytes never fill the pipe",
            text.len()
        );
        assert_eq!(json_lines(&text).len(), 2 * WRITERS);
    }
    let log = scratch.read("log");
    let headlines = log
        .lines()
        .filter(|line| line.starts_with("==") && line.contains("ERROR"));
    assert_eq!(headlines.count(), WRITERS);
}

#[test]
fn a_full_disk_is_a_failure_and_the_findings_still_show() {
    let scratch = Scratch::with_bugs();
    for option in ["--json", "--log-file"] {
        let ran = scratch.hipsan(&format!("run {option} /dev/full ./bugs after"));
        let ran = ran
            .refuses("cannot write /dev/full")
            .says("in after(")
            .says("SUMMARY");
        assert_eq!(ran.stderr.matches("FAILURE").count(), 1, "{}", ran.stderr);
    }
}

#[test]
fn a_full_stdout_is_a_failure_and_a_reader_that_has_left_is_none() {
    let scratch = Scratch::with_bugs();
    scratch.write("a.ll", "target triple = \"amdgcn-amd-amdhsa\"");
    for line in [
        &format!("report --error-exitcode 0 '{SAMPLES}/schema-1.jsonl'"),
        &format!(
            "symbolize bugs {}",
            kernel_address(&scratch, "bugs", "_Z4finePi")
        ),
        "instrument a.ll -o -",
        "doctor",
        "completions bash",
    ] {
        scratch
            .shell(&format!("hipsan {line} >/dev/full"))
            .refuses("cannot write to stdout");
        let ran = Ran::of(scratch.command(line).stdout(pipe_without_reader()));
        assert_eq!(ran.succeeds().stderr, "", "{line}");
    }
}

fn kernel_address(scratch: &Scratch, program: &str, symbol: &str) -> String {
    let program = fs::read(scratch.path(program)).unwrap();
    let objects = fatbin::code_objects(&program).unwrap();
    let code = object::File::parse(&*objects[0].bytes).unwrap();
    format!("{:#X}", code.symbol_by_name(symbol).unwrap().address())
}

fn pipe_without_reader() -> PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn an_unwritable_log_stops_the_run() {
    let scratch = Scratch::with_bugs();
    for log in ["absent/log", "absent/log.%p", "."] {
        let ran = scratch.hipsan(&format!("run --log-file {log} ./bugs fine"));
        assert_eq!(ran.refuses("cannot write").stdout, "");
    }
}

#[test]
fn without_stderr_the_status_and_the_json_still_tell() {
    let scratch = Scratch::with_bugs();
    for script in [
        "hipsan run --json r ./bugs after 2>&-",
        "hipsan run --json r sh -c './bugs after 2>&-'",
        "hipsan run --json r --log-file log ./bugs after 2>/dev/full",
    ] {
        scratch.shell(script).exits(1);
        let records = scratch.records("r");
        assert_eq!(
            [&records[0]["record"], &records[1]["record"]],
            ["finding", "summary"]
        );
    }
    scratch.shell("hipsan run ./absent 2>/dev/full").exits(2);

    let status = scratch
        .command("run --json r ./bugs after")
        .stderr(pipe_without_reader())
        .status();
    assert_eq!(status.unwrap().code(), Some(1));
    assert_eq!(scratch.records("r")[0]["kind"], "heap-buffer-overflow");
}

#[test]
fn a_killed_process_leaves_its_findings_whole() {
    let scratch = Scratch::with_bugs();
    let ran = scratch.hipsan("run --json r ./bugs after free-inside die");
    ran.exits(1).says("SIGKILL");
    scratch
        .hipsan("report r")
        .exits(1)
        .says("ended early")
        .prints("in after(")
        .prints("bad-free");
}

#[test]
fn odd_text_stays_text_and_survives_stripping_and_moving() {
    let scratch = Scratch::without_space();
    let file = "it's \"größe\" #1 \u{202e}\u{1b}[31m.hip";
    let source = "#include <hip/hip_runtime.h>
__global__ void größe(int* 数) { 数[1] = 1; }  // \"\u{1b}[2J\u{7}\u{202e} {0} [a](b)
int main() { int* p; (void)hipMalloc(&p, 4); größe<<<1, 1>>>(p); (void)hipDeviceSynchronize(); }
";
    scratch.write(file, source);
    scratch
        .shell("hipsan cc --offload-arch=gfx942 -w ./*.hip -o app")
        .succeeds();
    let is_text = |text: &str| !text.contains(['\u{1b}', '\u{7}', '\u{202e}']);

    let ran = scratch
        .hipsan("run --json r ./app")
        .exits(1)
        .says("in größe(int*)");
    let ran = ran
        .says(r#"it's "größe" #1 \u{202e}\u{1b}[31m.hip:2:"#)
        .says("数[1] = 1;");
    assert!(is_text(&ran.stderr), "{}", ran.stderr);
    assert!(is_text(&scratch.read("r")) && is_text(&scratch.hipsan("report r").stdout));
    let finding = &scratch.records("r")[0];
    assert_eq!(
        Path::new(finding["stack"][0]["file"].as_str().unwrap()),
        scratch.path(file)
    );
    let result = &sarif::of(&scratch, "r")["results"][0];
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "it%27s%20%22gr%C3%B6%C3%9Fe%22%20%231%20%E2%80%AE%1B%5B31m.hip"
    );
    let message = result["message"]["text"].as_str().unwrap();
    assert!(
        is_text(message) && message.contains("{{0}} [a] (b)"),
        "{message}"
    );

    let start = kernel_address(&scratch, "app", "_Z7größePi");
    let located = scratch.hipsan(&format!("symbolize app {start}"));
    assert!(is_text(&located.prints("[31m.hip:2").stdout));

    scratch.shell("strip app; rm ./*.hip").succeeds();
    scratch
        .hipsan("run ./app")
        .exits(1)
        .says("#0 größe(int*) it's")
        .says("[31m.hip:2:")
        .says("4-byte device allocation, allocated at")
        .says("/app+0x");
}
