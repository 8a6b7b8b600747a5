//! Writes what each kernel executed to the file that `HIPSAN_EMULATOR_STATS` names.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use hipsan_machine::Statistics;

use crate::{executable, failure, lock, os};

static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let path = std::env::var_os("HIPSAN_EMULATOR_STATS").filter(|path| !path.is_empty())?;
    std::path::absolute(path).ok()
});

/// Launches and totals, by kernel name.
static KERNELS: Mutex<BTreeMap<String, (u64, Statistics)>> = Mutex::new(BTreeMap::new());

/// Rewrites the whole file, so that it is complete however the process ends.
pub(crate) fn record(kernel_object: u64, executed: Statistics) {
    let Some(path) = &*PATH else { return };
    let mut kernels = lock(&KERNELS);
    let (launches, total) = kernels
        .entry(executable::kernel_name(kernel_object))
        .or_default();
    *launches += 1;
    *total += executed;

    let mut text = String::new();
    for (kernel, (launches, total)) in kernels.iter() {
        let _ = writeln!(
            text,
            r#"{{"kernel":{},"launches":{launches},"waves":{},"instructions":{},"vector_memory":{},"lds":{},"scalar":{}}}"#,
            serde_json::Value::from(kernel.as_str()),
            total.waves(),
            total.instructions(),
            total.vector_memory(),
            total.lds(),
            total.scalar(),
        );
    }
    if let Err(error) = os::without_size_signal(|| std::fs::write(path, text)) {
        failure::give_up(&format_args!(
            "cannot write statistics to {}: {error}",
            path.display()
        ));
    }
}
