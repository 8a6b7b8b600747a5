//! A launch's bounds are found when it is queued, and must still hold when its kernel starts.

use std::path::PathBuf;
use std::sync::LazyLock;

use hipsan_host::Kind::{HeapBufferOverflow, HeapUseAfterFree};

use crate::{build, found, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("answers", &["answers.hip"]));

#[test]
fn a_free_that_comes_first_in_a_stream_or_between_replays_is_seen() {
    let run = run(&[], &PROGRAM, &["before"]);
    let expected = [101, 102, 103, 104, 105].map(|size| (HeapUseAfterFree, size));
    assert_eq!(found(&run), expected);
    assert_eq!(run.summary().unwrap().counts, [1, 1, 1, 1, 2]);
}

#[test]
fn bounds_are_taken_back_from_a_launch_that_waits() {
    let run = run(&[], &PROGRAM, &["after"]);
    let freed = [201, 202, 203, 204].map(|size| (HeapUseAfterFree, size));
    let shrunk = [205, 206, 207].map(|size| (HeapBufferOverflow, size));
    assert_eq!(found(&run), [&freed[..], &shrunk].concat());
}

#[test]
fn an_uploaded_pointer_has_the_bounds_that_its_object_has_now() {
    let run = run(&[], &PROGRAM, &["upload"]);
    let overflows = [301, 302].map(|size| (HeapBufferOverflow, size));
    assert_eq!(
        found(&run),
        [&overflows[..], &[(HeapUseAfterFree, 303)]].concat()
    );
}
