//! Four ranks under Open MPI, and their reports merged.

use crate::support::Scratch;

/// mpirun listens on every interface, so it gets a network that has only the loopback.
const PRIVATE_NETWORK: &str = "unshare --map-root-user --net sh -ec 'ip link set lo up; . ./job'";
/// On this machine alone, with shared memory between the ranks.
const MPIRUN: &str = "mpirun --allow-run-as-root --host localhost:4 --bind-to none -n 4 \
    --mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo";

#[test]
fn each_bug_is_reported_once_with_the_ranks_that_hit_it() {
    let scratch = Scratch::without_space();
    let compile =
        "OMPI_CXX='hipsan cc' mpicxx --offload-arch=gfx942 \"$PROGRAMS/ranks.hip\" -o app";
    scratch.shell(compile).succeeds();
    let merged = |script: String, status| {
        scratch.write("job", &format!("rm -f r.*; {script}"));
        scratch.shell(PRIVATE_NETWORK).exits(status);
        let report = scratch.shell("hipsan report r.*jsonl").exits(1);
        assert_eq!(
            report.stdout.matches("ERROR").count(),
            2,
            "{}",
            report.stdout
        );
        report.prints(", by ranks 0-3\n").prints(", by ranks 1,3\n")
    };
    let by_rank = "--json 'r.%q{OMPI_COMM_WORLD_RANK}.jsonl'";
    merged(format!("{MPIRUN} hipsan run {by_rank} -- ./app"), 1);
    assert_eq!(scratch.records("r.3.jsonl")[0]["rank"], 3);
    merged(format!("hipsan run {by_rank} -- {MPIRUN} ./app"), 1);

    // With a status of 0, mpirun ends no rank before its summary.
    merged(
        format!("{MPIRUN} hipsan run --json r.jsonl --error-exitcode 0 -- ./app"),
        0,
    )
    .prints("2 findings (10 times); 6 launches checked")
    .never_says("warning");
}
