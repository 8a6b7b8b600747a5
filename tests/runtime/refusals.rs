//! Which refused launches count as unread, against a model that the program keeps itself.

use hipsan_host::Kind::LaunchFailure;

use crate::{build, found, run};

#[test]
fn exactly_the_refusals_that_no_question_covers_are_counted() {
    let run = run(&[], &build("refusals", &["refusals.hip"]), &[]);
    assert_eq!(found(&run)[0], (LaunchFailure, 0));
    let counted: u64 = run.summary().unwrap().counts.iter().sum();
    assert_eq!(run.stdout, format!("{counted}\n"));
}
