//! Checked code that finds no runtime, and so no tables, runs unchecked.

use anyhow::Result;
use hipsan_tests::{hipsan, succeed};

#[test]
fn checked_kernels_compute_and_allocate_without_the_runtime() -> Result<()> {
    assert_eq!(output_of("pass/shared/layouts.hip")?, "ok\n");
    Ok(())
}

/// Their answers, which would say where the base cache is, have no seal.
#[test]
fn and_so_do_those_that_load_their_pointers() -> Result<()> {
    assert_eq!(output_of("pass/heap/table-of-pointers.hip")?, "ok\n");
    Ok(())
}

fn output_of(source: &str) -> Result<String> {
    let source = format!("{}/{source}", env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir()?;
    let hipsan = |words: &str, last: &str| {
        let mut command = hipsan()?;
        succeed(
            command
                .args(words.split(' '))
                .arg(last)
                .current_dir(&folder),
        )
    };
    hipsan(
        "cc --offload-arch=gfx942 -O2 -fhipsan-lds=heap -o checked.o -c",
        &source,
    )?;
    hipsan(
        "cc --offload-arch=gfx942 -fno-hipsan -o program",
        "checked.o",
    )?;
    // The runtime comes first in the list, and the emulator after it.
    let script = "LD_PRELOAD=${LD_PRELOAD#*:} ./program";
    let ran = hipsan("run --device emulator -- sh -c", script)?;
    let stderr = String::from_utf8(ran.stderr)?;
    assert!(
        !stderr.contains("SUMMARY"),
        "the runtime was there: {stderr}"
    );
    Ok(String::from_utf8(ran.stdout)?)
}
