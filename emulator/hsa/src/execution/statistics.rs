//! Writes what each kernel executed to the file that `HIPSAN_EMULATOR_STATS` names.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use hipsan_machine::Statistics;

use crate::client::Client;
use crate::{lock, os};

pub(super) struct StatisticsFile {
    path: PathBuf,
    /// Launches and totals, by kernel name.
    kernels: Mutex<BTreeMap<String, (u64, Statistics)>>,
}

impl StatisticsFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            kernels: Mutex::default(),
        }
    }

    /// Rewrites the whole file, so that it is complete however the process ends.
    pub(super) fn record(&self, kernel: String, executed: Statistics, client: &Client) {
        let (path, mut kernels) = (&self.path, lock(&self.kernels));
        let (launches, total) = kernels.entry(kernel).or_default();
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
            client.give_up(&format_args!(
                "cannot write statistics to {}: {error}",
                path.display()
            ));
        }
    }
}
