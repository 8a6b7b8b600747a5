//! `hipsan bench --vs asan`, with the real peer.

use serde_json::Value;

use crate::support::Scratch;

const SAXPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/kernels/saxpy.hip");

#[test]
fn the_peer_is_instrumented_and_runs() {
    let scratch = Scratch::new();
    let line = format!("bench --device emulator --vs asan --json out -- -O2 '{SAXPY}' -- small 1");
    scratch.hipsan(&line).succeeds().prints("asan");
    let saved: Value = serde_json::from_str(&scratch.read("out")).unwrap();
    let [plain, asan] = [0, 2].map(|at| &saved["builds"][at]);
    assert_eq!(asan["failure"], Value::Null);
    assert_ne!(asan["library_text_bytes"], 0);
    let loads_and_stores = |build: &Value| {
        let mut kernels = build["kernels"].as_array().unwrap().iter();
        let saxpy = kernels.find(|kernel| kernel["symbol"] == "_Z5saxpyifPKfPf");
        saxpy.unwrap()["vector_memory"].as_u64().unwrap()
    };
    // ASan reads its shadow memory.
    assert!(loads_and_stores(asan) > loads_and_stores(plain));
}
