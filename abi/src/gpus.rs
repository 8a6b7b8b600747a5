//! The GPUs that the emulator can present: one row each, with the features in which they differ.
//!
//! No other code compares architectures. It asks for the feature that it depends on, so a GPU whose
//! instructions are known takes only a row here. The facts are those of LLVM's *User Guide for
//! AMDGPU Backend* and of its processor definitions.

use core::fmt;
use core::str::FromStr;

/// What a generation of GPUs has in common.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// Lanes in a wave.
    pub wave_size: u32,
    /// The most bytes of LDS that a workgroup can have.
    pub lds_size: u32,
    /// LDS is allocated in blocks of this many bytes.
    pub lds_granule: u32,
    pub simds_per_compute_unit: u32,
    pub waves_per_simd: u32,
    /// Whether the real GPU has textures and surfaces.
    pub has_images: bool,
    /// Whether target ids have `xnack` and `sramecc`. With ECC, a load into half of a register
    /// clears the other half.
    pub has_xnack_and_ecc: bool,
    pub accumulators: Accumulators,
    pub stack: Stack,
    /// A work-item's three coordinates are in `v0`, and not in a register each.
    pub packs_work_item_ids: bool,
    pub workgroup_ids: WorkgroupIds,
    /// `v_cmpx` writes a second mask besides EXEC.
    pub cmpx_writes_mask: bool,
    /// Every 16-bit result leaves the other half of its register alone.
    pub keeps_other_half: bool,
    /// Any 16-bit operand can be either half of a register, as in `v1.h`.
    pub names_halves: bool,
    /// A release to the device takes an instruction, so it shows in code that has no side table.
    pub shows_releases: bool,
    /// A wait for vector loads counts the stores among them too.
    pub counts_stores_with_loads: bool,
    /// A dot product has an inline constant in both halves of a factor.
    pub repeats_dot_constants: bool,
    pub buffers: BufferLayout,
    pub fp8: Option<Fp8Encoding>,
    pub matrices: Option<MatrixLayout>,
}

/// The registers that matrix instructions add into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulators {
    None,
    /// As many as there are ordinary registers, in a file of their own.
    Separate,
    /// The upper part of one file, from where the kernel descriptor says.
    Unified,
}

/// How code reaches its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// Through a buffer resource. A stack pointer counts the bytes of the whole wave.
    Buffer,
    /// With `scratch_` instructions. A stack pointer counts the bytes of one lane.
    Flat,
}

/// Where a new wave finds its place in the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkgroupIds {
    /// After the user's scalar registers.
    Sgprs,
    /// The same, and the last of them has the wave's number too.
    SgprsWithWave,
    /// In `ttmp7` to `ttmp9`.
    TrapRegisters,
}

/// What the bits of a buffer resource mean, by the generation that introduced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferLayout {
    /// The instruction decides what is out of range.
    Gfx9,
    /// The resource does.
    Gfx10,
    /// Likewise, with a narrower format and a second bit for swizzling.
    Gfx11,
}

/// What the bits of the two 8-bit float formats mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fp8Encoding {
    /// No infinities and no -0, whose bits are the one NaN.
    Fnuz,
    /// The Open Compute Project's.
    Ocp,
}

/// How a matrix is spread over a wave's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixLayout {
    Mfma,
    /// Both halves of the wave hold all of each factor.
    WmmaRepeated,
    /// Each half of the wave holds half of each factor.
    WmmaSplit,
}

const CDNA1: Features = Features {
    wave_size: 64,
    lds_size: 64 << 10,
    lds_granule: 512,
    simds_per_compute_unit: 4,
    waves_per_simd: 10,
    has_images: true,
    has_xnack_and_ecc: true,
    accumulators: Accumulators::Separate,
    stack: Stack::Buffer,
    packs_work_item_ids: false,
    workgroup_ids: WorkgroupIds::Sgprs,
    cmpx_writes_mask: true,
    keeps_other_half: false,
    names_halves: false,
    shows_releases: false,
    counts_stores_with_loads: true,
    repeats_dot_constants: false,
    buffers: BufferLayout::Gfx9,
    fp8: None,
    matrices: Some(MatrixLayout::Mfma),
};
const CDNA2: Features = Features {
    waves_per_simd: 8,
    accumulators: Accumulators::Unified,
    packs_work_item_ids: true,
    ..CDNA1
};
const CDNA3: Features = Features {
    has_images: false,
    stack: Stack::Flat,
    shows_releases: true,
    fp8: Some(Fp8Encoding::Fnuz),
    ..CDNA2
};
const CDNA4: Features = Features {
    lds_size: 160 << 10,
    lds_granule: 1280,
    fp8: Some(Fp8Encoding::Ocp),
    ..CDNA3
};
const RDNA2: Features = Features {
    wave_size: 32,
    simds_per_compute_unit: 2,
    waves_per_simd: 16,
    has_xnack_and_ecc: false,
    accumulators: Accumulators::None,
    workgroup_ids: WorkgroupIds::SgprsWithWave,
    cmpx_writes_mask: false,
    keeps_other_half: true,
    counts_stores_with_loads: false,
    buffers: BufferLayout::Gfx10,
    matrices: None,
    ..CDNA1
};
const RDNA3: Features = Features {
    stack: Stack::Flat,
    packs_work_item_ids: true,
    names_halves: true,
    repeats_dot_constants: true,
    buffers: BufferLayout::Gfx11,
    matrices: Some(MatrixLayout::WmmaRepeated),
    ..RDNA2
};
const RDNA4: Features = Features {
    workgroup_ids: WorkgroupIds::TrapRegisters,
    fp8: Some(Fp8Encoding::Ocp),
    matrices: Some(MatrixLayout::WmmaSplit),
    ..RDNA3
};

/// A processor that code can be built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    pub name: &'static str,
    /// The `EF_AMDGPU_MACH` field in the ELF flags of such code.
    pub elf_machine: u8,
}

const fn generic(name: &'static str, elf_machine: u8) -> Option<Processor> {
    Some(Processor { name, elf_machine })
}
const GFX9_4: Option<Processor> = generic("gfx9-4-generic", 0x5f);
const GFX10_3: Option<Processor> = generic("gfx10-3-generic", 0x53);
const GFX11: Option<Processor> = generic("gfx11-generic", 0x54);
const GFX12: Option<Processor> = generic("gfx12-generic", 0x59);

/// One GPU.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub own: Processor,
    /// The generic target whose code it runs too.
    pub generic: Option<Processor>,
    /// The PCI device id of one product.
    pub chip_id: u32,
    /// How many vector registers the waves of a SIMD share.
    pub vgprs: u32,
    pub features: Features,
}

macro_rules! gpus {
    ($($arch:ident $name:literal $elf_machine:literal $generic:tt $chip_id:literal $vgprs:literal $features:ident;)*) => {
        /// An emulated GPU architecture.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Arch {
            $($arch),*
        }

        impl Arch {
            /// Where several would do, the first is chosen.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$arch),*];

            pub const fn row(self) -> &'static Row {
                match self {
                    $(Self::$arch => &Row {
                        own: Processor { name: $name, elf_machine: $elf_machine },
                        generic: $generic,
                        chip_id: $chip_id,
                        vgprs: $vgprs,
                        features: $features,
                    }),*
                }
            }
        }
    };
}

gpus! {
    Gfx942  "gfx942"  0x4c GFX9_4  0x74a1  512 CDNA3;
    Gfx90a  "gfx90a"  0x3f None    0x740f  512 CDNA2;
    Gfx1100 "gfx1100" 0x41 GFX11   0x744c 1536 RDNA3;
    Gfx950  "gfx950"  0x4f GFX9_4  0x75a0  512 CDNA4;
    Gfx1201 "gfx1201" 0x4e GFX12   0x7550 1536 RDNA4;
    Gfx1151 "gfx1151" 0x4a GFX11   0x1586 1536 RDNA3;
    Gfx1030 "gfx1030" 0x36 GFX10_3 0x73bf 1024 RDNA2;
    Gfx908  "gfx908"  0x30 None    0x738c  256 CDNA1;
    Gfx1200 "gfx1200" 0x48 GFX12   0x7590 1536 RDNA4;
    Gfx1150 "gfx1150" 0x43 GFX11   0x150e 1024 RDNA3;
    Gfx1152 "gfx1152" 0x55 GFX11   0x1114 1024 RDNA3;
    Gfx1153 "gfx1153" 0x58 GFX11   0x1902 1024 RDNA3;
    Gfx1101 "gfx1101" 0x46 GFX11   0x747e 1536 RDNA3;
    Gfx1102 "gfx1102" 0x47 GFX11   0x7480 1024 RDNA3;
    Gfx1103 "gfx1103" 0x44 GFX11   0x15bf 1024 RDNA3;
    Gfx1031 "gfx1031" 0x37 GFX10_3 0x73df 1024 RDNA2;
    Gfx1032 "gfx1032" 0x38 GFX10_3 0x73ff 1024 RDNA2;
    Gfx1033 "gfx1033" 0x39 GFX10_3 0x163f 1024 RDNA2;
    Gfx1034 "gfx1034" 0x3e GFX10_3 0x743f 1024 RDNA2;
    Gfx1035 "gfx1035" 0x3d GFX10_3 0x1681 1024 RDNA2;
    Gfx1036 "gfx1036" 0x45 GFX10_3 0x164e 1024 RDNA2;
}

impl Arch {
    /// One of each instruction set. Every other has the instructions of one of these.
    pub const DISTINCT: [Self; 8] = *Self::ALL.first_chunk().unwrap();

    pub const fn name(self) -> &'static str {
        self.row().own.name
    }

    pub const fn features(self) -> &'static Features {
        &self.row().features
    }

    pub const fn wave_size(self) -> usize {
        self.features().wave_size as usize
    }

    /// Those whose code it runs, its own first.
    pub fn processors(self) -> impl Iterator<Item = Processor> {
        [self.row().own].into_iter().chain(self.row().generic)
    }

    /// Those that run code for this processor or generic target.
    pub fn running(processor: &str) -> impl Iterator<Item = Self> {
        let runs = move |arch: &Self| arch.processors().any(|it| it.name == processor);
        Self::ALL.into_iter().filter(runs)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is not one of [`Arch::ALL`].
#[derive(Debug)]
pub struct UnknownArch;

impl fmt::Display for UnknownArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the emulator has only")?;
        Arch::ALL.iter().try_for_each(|arch| write!(f, " {arch}"))
    }
}

impl core::error::Error for UnknownArch {}

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let known = Self::ALL.into_iter().find(|arch| arch.name() == name);
        known.ok_or(UnknownArch)
    }
}
