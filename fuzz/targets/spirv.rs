//! Gives libFuzzer's inputs to `targets::spirv`.
#![no_main]

#[expect(dead_code, reason = "the other targets use the rest")]
#[path = "../../tests/parsers/targets.rs"]
mod targets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    targets::spirv(bytes);
});
