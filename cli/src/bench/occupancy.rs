//! How many waves of a kernel a SIMD has registers for.

use crate::arch::Arch;

/// A SIMD's vector registers are handed out in this many blocks.
const BLOCKS: u32 = 64;

struct RegisterFile {
    /// For each lane.
    vgprs: u32,
    /// A wave's share is rounded up to a multiple of this.
    granule: u32,
    max_waves: u32,
}

/// The figures are those of LLVM's `AMDGPUBaseInfo.cpp`; RDNA's are for waves of 32 lanes.
fn register_file(arch: &Arch) -> RegisterFile {
    let (vgprs, granule, max_waves) = match arch.row() {
        Some(row) => (row.vgprs, row.vgprs / BLOCKS, row.features.waves_per_simd),
        None if arch.processor().starts_with("gfx101") => (1024, 8, 20),
        None if arch.wavefront_size() == 32 => (1024, 16, 16),
        None => (256, 4, 10),
    };
    RegisterFile {
        vgprs,
        granule,
        max_waves,
    }
}

pub(super) fn waves(arch: &Arch, lanes: u32, vgprs: u32, sgprs: u32) -> u32 {
    let file = register_file(arch);
    let is_rdna = arch.wavefront_size() == 32;
    // A wave of twice the lanes takes twice the room.
    let vgprs = vgprs.max(1) * (lanes / arch.wavefront_size()).max(1);
    let by_sgprs = match sgprs {
        _ if is_rdna => file.max_waves,
        ..=80 => 10,
        81..=88 => 9,
        89..=100 => 8,
        _ => 7,
    };
    (file.vgprs / vgprs.next_multiple_of(file.granule))
        .min(by_sgprs)
        .clamp(1, file.max_waves)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_kind_of_register_can_be_the_limit() {
        let waves =
            |arch: &str, lanes, vgprs, sgprs| waves(&arch.parse().unwrap(), lanes, vgprs, sgprs);
        assert_eq!(waves("gfx942", 64, 64, 100), 8);
        assert_eq!(waves("gfx942", 64, 65, 20), 7);
        assert_eq!(waves("gfx942", 64, 8, 106), 7);
        assert_eq!(waves("gfx942", 64, 126, 20), 4);
        assert_eq!(waves("gfx906", 64, 24, 20), 10);
        assert_eq!(waves("gfx1100", 32, 96, 106), 16);
        assert_eq!(waves("gfx1100", 32, 97, 20), 12);
        assert_eq!(waves("gfx1102", 32, 97, 20), 9);
        assert_eq!(waves("gfx1100", 64, 96, 20), 8);
    }
}
