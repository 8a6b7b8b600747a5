//! The clock that stamps packets and copies, and so HIP's events.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::os::timestamp;

#[derive(Clone)]
pub(crate) enum Clock {
    Real,
    /// Only kernels move it, by a nanosecond for each instruction. So times are the same in every run.
    Instructions(Arc<AtomicU64>),
}

impl Clock {
    /// In nanoseconds.
    pub(crate) fn now(&self) -> u64 {
        match self {
            Self::Real => timestamp(),
            Self::Instructions(time) => time.load(Ordering::Relaxed),
        }
    }

    /// For a kernel that has just ended. Returns its end, whatever ran beside it.
    pub(crate) fn finish(&self, start: u64, instructions: u64) -> u64 {
        match self {
            Self::Real => timestamp(),
            Self::Instructions(time) => {
                time.fetch_max(start + instructions, Ordering::Relaxed);
                start + instructions
            }
        }
    }
}

impl FromStr for Clock {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "real" => Ok(Self::Real),
            // HIP takes 0 for no time at all.
            "instructions" => Ok(Self::Instructions(Arc::new(1.into()))),
            _ => Err(format!(
                "`{name}` is not a clock; give `real` or `instructions`"
            )),
        }
    }
}
