//! Signals, and the times that they record.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Out, SignalHandle, UserData};
use crate::device::Agent;
use crate::signal::Signal;
use crate::status::{Outcome, Status};
use crate::waiting::{Condition, Watch, wait_until};
use crate::{host_threads, queue};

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
    if signal.is_doorbell() { queue::ring(signal, value) } else { signal.store(value) }
});

orders!(hsa_signal_silent_store_relaxed | hsa_signal_silent_store_screlease => (signal: &Signal, value: i64) {
    signal.value.store(value, Ordering::Release)
});

orders!(hsa_signal_add_relaxed | hsa_signal_add_screlease => (signal: &Signal, value: i64) { signal.add(value) });

orders!(hsa_signal_subtract_relaxed | hsa_signal_subtract_screlease => (signal: &Signal, value: i64) {
    signal.add(value.wrapping_neg())
});

orders!(hsa_signal_wait_relaxed | hsa_signal_wait_scacquire =>
    (signal: &Signal, condition: Condition, reference: i64, nanoseconds: u64, _hint: u32) -> i64 {
    let mut value = 0;
    host_threads::begin_wait();
    let is_met = wait_until((nanoseconds != u64::MAX).then(|| Duration::from_nanos(nanoseconds)), || {
        value = signal.load();
        condition.holds(value, reference)
    });
    host_threads::end_wait(!is_met);
    value
});

fn put_times(signal: SignalHandle, times: Out) -> Outcome {
    let signal = signal.ok_or(Status::INVALID_SIGNAL)?;
    times.put([&signal.start_time, &signal.end_time].map(|time| time.load(Ordering::Relaxed)))
}

export! {
    fn hsa_signal_create(value: i64, _count: u32, _consumers: usize, signal: Out) {
        signal.put(Signal::create(value)?.handle())
    }

    fn hsa_amd_signal_create(value: i64, _count: u32, _consumers: usize, _attributes: u64, signal: Out) {
        signal.put(Signal::create(value)?.handle())
    }

    fn hsa_signal_destroy(signal: SignalHandle) {
        signal.map(Signal::destroy).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_amd_signal_value_pointer(signal: SignalHandle, pointer: Out) {
        pointer.put(signal.ok_or(Status::INVALID_SIGNAL)?.value.as_ptr())
    }

    fn hsa_amd_signal_async_handler(
        signal: SignalHandle, condition: Condition, reference: i64,
        handler: Option<extern "C" fn(i64, UserData) -> bool>, data: UserData,
    ) {
        let (signal, handler) = (signal.ok_or(Status::INVALID_SIGNAL)?, handler.ok_or(Status::INVALID_ARGUMENT)?);
        Watch { signal, condition, reference, handler: Box::new(move |value| handler(value, data)) }.start()
    }

    // Times are always recorded.
    fn hsa_amd_profiling_set_profiler_enabled(_queue: u64, _enable: i32) {
        Ok(())
    }

    fn hsa_amd_profiling_async_copy_enable(_enable: bool) {
        Ok(())
    }

    fn hsa_amd_profiling_get_dispatch_time(_agent: Agent, signal: SignalHandle, times: Out) {
        put_times(signal, times)
    }

    fn hsa_amd_profiling_get_async_copy_time(signal: SignalHandle, times: Out) {
        put_times(signal, times)
    }
}
