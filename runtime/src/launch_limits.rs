//! Names the limit that a refused launch has broken. The vendors' error codes do not.

use hipsan_host::LaunchShape;

/// Of one kernel on one device. `None` where the vendor has no such limit, or does not tell it.
#[derive(Default)]
pub(crate) struct Limits {
    pub(crate) threads_per_block: Option<u64>,
    /// By `__launch_bounds__`, or by the registers that it needs.
    pub(crate) kernel_threads_per_block: Option<u64>,
    pub(crate) block: [Option<u64>; 3],
    pub(crate) grid: [Option<u64>; 3],
    /// Of the whole grid, along one axis.
    pub(crate) threads_per_axis: Option<u64>,
    /// In bytes, static and dynamic together.
    pub(crate) shared_per_block: Option<u64>,
    /// What the kernel's own variables take of that.
    pub(crate) static_shared: u64,
}

impl Limits {
    /// The first that a launch breaks, as a phrase.
    pub(crate) fn broken_by(&self, shape: LaunchShape, dynamic_shared: u64) -> Option<String> {
        const DEVICE: &str = "the device";
        let [grid, block] = [shape.grid, shape.block].map(|sizes| sizes.map(u64::from));
        let threads = block.into_iter().fold(1, u64::saturating_mul);
        let shared = dynamic_shared.saturating_add(self.static_shared);
        let shared_unit = match self.static_shared {
            0 => "bytes of shared memory".to_owned(),
            fixed => format!("bytes of shared memory, {fixed} of them static"),
        };
        let along_an_axis = |whole, sizes: [u64; 3], unit, limits: [Option<u64>; 3]| {
            let mut axes = ["x", "y", "z"].into_iter().zip(sizes).zip(limits);
            axes.find_map(|((axis, size), limit)| {
                excess(whole, size, &format!("{unit} along {axis}"), DEVICE, limit)
            })
        };
        let all_threads = [0, 1, 2].map(|axis| grid[axis] * block[axis]);
        let kernel = "the kernel, by its __launch_bounds__ or its registers,";
        let broken = [
            excess(
                "a block",
                threads,
                "threads",
                DEVICE,
                self.threads_per_block,
            ),
            along_an_axis("a block", block, "threads", self.block),
            excess(
                "a block",
                threads,
                "threads",
                kernel,
                self.kernel_threads_per_block,
            ),
            excess(
                "a block",
                shared,
                &shared_unit,
                DEVICE,
                self.shared_per_block,
            ),
            along_an_axis(
                "the grid",
                all_threads,
                "threads",
                [self.threads_per_axis; 3],
            ),
            along_an_axis("the grid", grid, "blocks", self.grid),
        ];
        broken.into_iter().flatten().next()
    }
}

fn excess(whole: &str, amount: u64, unit: &str, owner: &str, limit: Option<u64>) -> Option<String> {
    let limit = limit.filter(|&limit| amount > limit)?;
    Some(format!(
        "{whole} has {amount} {unit}, and {owner} allows {limit}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_broken_limit_is_named_and_one_that_is_met_exactly_is_not() {
        let limits = Limits {
            threads_per_block: Some(1024),
            kernel_threads_per_block: Some(256),
            block: [1024, 1024, 64].map(Some),
            grid: [None, Some(65535), Some(65535)],
            threads_per_axis: Some(u32::MAX.into()),
            shared_per_block: Some(1000),
            static_shared: 40,
        };
        for (grid, block, shared, start) in [
            (
                [1, 1, 1],
                [33, 32, 1],
                0,
                "a block has 1056 threads, and the device allows 1024",
            ),
            (
                [1, 1, 1],
                [u32::MAX; 3],
                0,
                "a block has 18446744073709551615 threads",
            ),
            (
                [1, 1, 1],
                [1, 1, 65],
                0,
                "a block has 65 threads along z, and the device allows 64",
            ),
            (
                [1, 1, 1],
                [257, 1, 1],
                0,
                "a block has 257 threads, and the kernel",
            ),
            (
                [1, 1, 1],
                [1, 1, 1],
                961,
                "a block has 1001 bytes of shared memory, 40 of them static",
            ),
            (
                [1 << 24, 1, 1],
                [256, 1, 1],
                0,
                "the grid has 4294967296 threads along x",
            ),
            (
                [1, 65536, 1],
                [1, 1, 1],
                0,
                "the grid has 65536 blocks along y",
            ),
        ] {
            let named = limits
                .broken_by(LaunchShape { grid, block }, shared)
                .unwrap();
            assert!(named.starts_with(start), "{named}");
        }
        let (grid, block) = ([1, 65535, 1], [4, 1, 64]);
        assert_eq!(limits.broken_by(LaunchShape { grid, block }, 960), None);
    }
}
