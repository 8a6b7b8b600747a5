//! Signals, and the times that they record.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Out, SignalHandle, UserData, platform};
use crate::signals::{Condition, Signal, Watch};
use crate::status::{Outcome, Status};
use crate::topology::AgentHandle;

/// Defines one function under a name for each memory order. All get the strongest.
macro_rules! orders {
    ($name:ident $(| $others:ident)* => $($definition:tt)+) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name $($definition)+
        orders!($($others)|* => $($definition)+);
    };
    (=> $($definition:tt)+) => {};
}
pub(super) use orders;

orders!(hsa_signal_load_relaxed | hsa_signal_load_scacquire => (signal: &Signal) -> i64 { signal.load() });

orders!(hsa_signal_store_relaxed | hsa_signal_store_screlease => (signal: &Signal, value: i64) {
    if signal.is_doorbell() { platform().execution.queues.ring(signal, value) } else { platform().signals.store(signal, value) }
});

orders!(hsa_signal_silent_store_relaxed | hsa_signal_silent_store_screlease => (signal: &Signal, value: i64) {
    signal.value.store(value, Ordering::Release)
});

orders!(hsa_signal_add_relaxed | hsa_signal_add_screlease => (signal: &Signal, value: i64) { platform().signals.add(signal, value) });

orders!(hsa_signal_subtract_relaxed | hsa_signal_subtract_screlease => (signal: &Signal, value: i64) {
    platform().signals.add(signal, value.wrapping_neg())
});

orders!(hsa_signal_wait_relaxed | hsa_signal_wait_scacquire =>
    (signal: &Signal, condition: Condition, reference: i64, nanoseconds: u64, _hint: u32) -> i64 {
    let timeout = (nanoseconds != u64::MAX).then(|| Duration::from_nanos(nanoseconds));
    platform().signals.wait(signal, timeout, |value| condition.holds(value, reference))
});

fn put_times(signal: SignalHandle, times: Out) -> Outcome {
    let signal = signal.ok_or(Status::INVALID_SIGNAL)?;
    times.put([&signal.start_time, &signal.end_time].map(|time| time.load(Ordering::Relaxed)))
}

export! {
    fn hsa_signal_create(value: i64, _count: u32, _consumers: usize, signal: Out) {
        signal.put(platform().signals.create(value)?.handle())
    }

    fn hsa_amd_signal_create(value: i64, _count: u32, _consumers: usize, _attributes: u64, signal: Out) {
        signal.put(platform().signals.create(value)?.handle())
    }

    fn hsa_signal_destroy(signal: SignalHandle) {
        signal.map(|it| platform().signals.destroy(it)).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_amd_signal_value_pointer(signal: SignalHandle, pointer: Out) {
        pointer.put(signal.ok_or(Status::INVALID_SIGNAL)?.value.as_ptr())
    }

    fn hsa_amd_signal_async_handler(
        signal: SignalHandle, condition: Condition, reference: i64,
        handler: Option<extern "C" fn(i64, UserData) -> bool>, data: UserData,
    ) {
        let (signal, handler) = (signal.ok_or(Status::INVALID_SIGNAL)?, handler.ok_or(Status::INVALID_ARGUMENT)?);
        platform().signals.watch(Watch { signal, condition, reference, handler: Box::new(move |value| handler(value, data)) })
    }

    // Times are always recorded.
    fn hsa_amd_profiling_set_profiler_enabled(_queue: u64, _enable: i32) {
        Ok(())
    }

    fn hsa_amd_profiling_async_copy_enable(_enable: bool) {
        Ok(())
    }

    fn hsa_amd_profiling_get_dispatch_time(_agent: AgentHandle, signal: SignalHandle, times: Out) {
        put_times(signal, times)
    }

    fn hsa_amd_profiling_get_async_copy_time(signal: SignalHandle, times: Out) {
        put_times(signal, times)
    }
}
