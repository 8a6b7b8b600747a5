//! A fork is safe at any moment: its children end as they mean to, and leave the report alone.

use std::path::PathBuf;
use std::sync::LazyLock;

use hipsan_host::Kind::{DoubleFree, HeapBufferOverflow};

use crate::{build, found, is_thorough, run};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("forks", &["-pthread", "forks.hip"]));

#[test]
fn children_end_as_they_mean_to_while_other_threads_allocate_launch_and_free() {
    let rounds = if is_thorough() { "100" } else { "20" };
    let run = run(&[], &PROGRAM, &["busy", rounds]);
    assert_eq!((run.status, run.stdout.as_str()), (Some(1), "ok\n"));
    assert_eq!(found(&run), [(HeapBufferOverflow, 4)]);
    assert_eq!(run.summaries.len(), 1);
    assert_eq!(run.summary().unwrap().counts, [2]);
}

#[test]
fn a_fork_does_not_wait_for_a_report_even_in_a_signal_handler_on_top_of_it() {
    let run = run(&[], &PROGRAM, &["stuck"]);
    assert_eq!((run.status, run.stdout.as_str()), (Some(1), "ok\n"));
    assert_eq!(
        (found(&run), run.summaries.len()),
        (vec![(DoubleFree, 4)], 1)
    );
}
