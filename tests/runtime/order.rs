//! The order of streams, events, graphs and the host, under `--check race`.

use std::path::PathBuf;
use std::sync::LazyLock;

use hipsan_host::Kind::DataRace;

use crate::{build, found, is_thorough, run};

const RACE: &str = "--check=race";
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("order", &["order.hip"]));

#[test]
fn random_programs_race_exactly_when_the_model_says_so() {
    let seed = std::env::var("HIPSAN_SEED").map_or(0, |it| it.parse().unwrap());
    let count: u32 = if is_thorough() { 2000 } else { 300 };
    let arguments = [seed * count, count].map(|it| it.to_string());
    for (name, flags) in [
        ("random-order", &[][..]),
        ("random-order-binary", &["-fno-hipsan"]),
    ] {
        let program = build(name, &[flags, &["random-order.hip"]].concat());
        let run = run(&[RACE], &program, &arguments.each_ref().map(String::as_str));
        assert_eq!((run.status, run.stdout.as_str()), (Some(1), "ok\n"));
    }
}

#[test]
fn devices_race_unless_an_event_a_peer_copy_or_the_scope_of_an_atomic_joins_them() {
    let run = run(&[RACE, "--gpus=2"], &PROGRAM, &["devices"]);
    assert_eq!(found(&run), [(DataRace, 256), (DataRace, 4)]);
    let work = run.findings[0].work.clone().unwrap();
    assert_eq!(work.stream.unwrap(), "the default stream of device 1");
}

#[test]
fn a_program_that_ends_without_a_wait_still_gets_its_reports() {
    let run_with = |arguments| found(&run(&[RACE], &PROGRAM, arguments));
    assert_eq!(run_with(&["never-waits"]), [(DataRace, 256)]);
    assert_eq!(
        run_with(&["never-waits", "and reads"]),
        [(DataRace, 256), (DataRace, 4)]
    );
}
