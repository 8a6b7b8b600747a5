//! Gives libFuzzer's inputs to `targets::side_table`.
#![no_main]

#[expect(dead_code, reason = "the other targets use the rest")]
#[path = "../../tests/parsers/targets.rs"]
mod targets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    targets::side_table(bytes);
});
