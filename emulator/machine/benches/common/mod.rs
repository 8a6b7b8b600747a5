//! How the benchmarks take their times.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};

pub(crate) fn criterion() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_secs(1))
        .nresamples(5_000)
        .configure_from_args()
}

/// Of all threads, and of the processes that `work` waits for.
#[allow(unsafe_code, reason = "the standard library has no such clock")]
pub(crate) fn processor_time<T>(work: impl FnOnce() -> T) -> Duration {
    let so_far = || {
        let times = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(|who| {
            // SAFETY: zeros are a valid `rusage`, and it is valid for writing.
            let usage = unsafe {
                let mut usage = std::mem::zeroed();
                libc::getrusage(who, &raw mut usage);
                usage
            };
            [usage.ru_utime, usage.ru_stime]
        });
        let microseconds = times
            .iter()
            .flatten()
            .map(|time| time.tv_sec * 1_000_000 + time.tv_usec);
        Duration::from_micros(microseconds.sum::<i64>() as u64)
    };
    let before = so_far();
    work();
    so_far() - before
}

/// Has criterion sample `run`. Returns the shortest time in milliseconds, unless it was filtered out.
pub(crate) fn measure(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    mut run: impl FnMut() -> Duration,
) -> Option<f64> {
    let mut times = Vec::new();
    let mut group = criterion.benchmark_group(group);
    group
        .sampling_mode(SamplingMode::Flat)
        .bench_function(name, |bencher| {
            bencher.iter_custom(|count| {
                let sample: Vec<_> = (0..count).map(|_| run()).collect();
                times.extend_from_slice(&sample);
                sample.iter().sum()
            });
        });
    times.into_iter().min().map(|time| time.as_secs_f64() * 1e3)
}
