//! Holds device-lib to the rules of docs/architecture.md, "Coherence", in the terms of LLVM's memory
//! model. The emulator has no caches, so no program would notice a breach.

use std::sync::LazyLock;

use crate::compile;

const VERDICT: &str = "__hipsan_check_pointer_without_frame";
const ARGUMENT_VERDICT: &str = "__hipsan_check_argument_without_frame";
const MALLOC: &str = "__asan_malloc_impl";
const FREE: &str = "__asan_free_impl";

static MODULE: LazyLock<String> = LazyLock::new(|| {
    compile(
        "fail/devheap/use-after-free.hip",
        "gfx942",
        &["-S", "-emit-llvm"],
    )
    .unwrap()
});

/// The instructions of a function that contain one of `words`, in order.
fn instructions(function: &str, words: &[&str]) -> Vec<&'static str> {
    let name = format!("@{function}(");
    let found: Vec<_> = MODULE
        .lines()
        .skip_while(|line| !(line.starts_with("define ") && line.contains(&name)))
        .take_while(|&line| line != "}")
        .filter(|line| words.iter().any(|word| line.contains(word)))
        .map(str::trim)
        .collect();
    assert!(!found.is_empty(), "{function} has none of {words:?}");
    found
}

#[test]
fn verdicts_and_the_heap_read_nothing_from_a_cache() {
    for function in [VERDICT, ARGUMENT_VERDICT, MALLOC, FREE] {
        // The tables and the heap's bookkeeping are made of such words. A module's own state is
        // constant. Before a verdict comes a lookup, in constant memory, which can only let an access pass.
        for load in instructions(function, &["load i64", "load <"]) {
            let is_constant = ["@__hipsan_module", "ptr addrspace(4)"];
            assert!(
                is_constant.iter().any(|it| load.contains(it)),
                "{function}: {load}"
            );
        }
        for atomic in instructions(function, &[" atomic", "cmpxchg", "fence"]) {
            assert!(!atomic.contains("syncscope"), "{function}: {atomic}");
        }
    }
}

#[test]
fn a_record_is_published_by_one_release_store() {
    for function in [VERDICT, ARGUMENT_VERDICT, FREE] {
        // `Record::ready` is the only atomic of this size.
        let mut atomics = instructions(function, &[" atomic", "cmpxchg"]);
        atomics.retain(|atomic| atomic.contains(" i32 "));
        let [store] = atomics[..] else {
            panic!("{function}: {atomics:#?}");
        };
        assert!(
            store.starts_with("store atomic i32 1,") && store.contains(" release"),
            "{store}"
        );
    }
}

#[test]
fn a_block_is_described_before_malloc_returns_it() {
    let writes = instructions(MALLOC, &["store atomic", "fence release"]);
    let is_released = |four: &[&str]| {
        four.iter()
            .map(|write| write.starts_with("fence"))
            .eq([false, false, false, true])
    };
    assert!(writes.windows(4).any(is_released), "{writes:#?}");
}
