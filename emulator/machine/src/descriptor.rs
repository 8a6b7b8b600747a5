//! The kernel descriptor, and the registers that it asks a new wave to be given.

use hipsan_abi::gpus::{Accumulators, Features, Stack, WorkgroupIds};

use crate::fault::Cause;
use crate::grid::{Dispatch, Group};
use crate::lanes::{Row, join, split};
use crate::memory::{AddressSpace, GlobalView};
use crate::target::{PRIVATE_APERTURE, RegisterCounts, Sgpr};
use crate::wave::{Mode, Wave};

// Bits of `kernel_code_properties`.
const PRIVATE_SEGMENT_BUFFER: u32 = 0;
const DISPATCH_POINTER: u32 = 1;
const QUEUE_POINTER: u32 = 2;
const KERNARG_POINTER: u32 = 3;
const DISPATCH_ID: u32 = 4;
const FLAT_SCRATCH_INIT: u32 = 5;
const PRIVATE_SEGMENT_SIZE: u32 = 6;
const WAVE32: u32 = 10;
const DYNAMIC_STACK: u32 = 11;

/// A kernel that preloads arguments opens with this many bytes for firmware that cannot.
const PRELOAD_PROLOGUE: u64 = 256;

/// The 64 bytes that a kernel's `.kd` symbol names.
#[derive(Clone, Copy, Debug)]
pub struct KernelDescriptor {
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    pub kernarg_size: u32,
    code: u64,
    rsrc1: u32,
    rsrc2: u32,
    rsrc3: u32,
    properties: u32,
}

fn field(word: u32, first: u32, width: u32) -> u32 {
    word >> first & ((1 << width) - 1)
}

impl KernelDescriptor {
    pub fn read(memory: &AddressSpace, address: u64) -> Result<Self, Cause> {
        let mut words = [0; 16];
        GlobalView::new(memory).read_words(address, &mut words)?;
        Ok(Self {
            group_segment_size: words[0],
            private_segment_size: words[1],
            kernarg_size: words[2],
            code: address.wrapping_add(join(words[4], words[5])),
            rsrc3: words[11],
            rsrc1: words[12],
            rsrc2: words[13],
            properties: words[14],
        })
    }

    /// Whether `private_segment_size` leaves out recursion or indirect calls.
    pub fn uses_dynamic_stack(&self) -> bool {
        self.has(DYNAMIC_STACK)
    }

    fn has(&self, property: u32) -> bool {
        field(self.properties, property, 1) != 0
    }

    fn preloaded_words(&self) -> usize {
        field(self.properties, 16, 7) as usize
    }

    pub(crate) fn entry(&self) -> u64 {
        self.code.wrapping_add(if self.preloaded_words() > 0 {
            PRELOAD_PROLOGUE
        } else {
            0
        })
    }

    pub(crate) fn wave_size(&self) -> usize {
        if self.has(WAVE32) { 32 } else { 64 }
    }

    pub(crate) fn mode(&self) -> Mode {
        let (dx10_clamp, ieee) = (field(self.rsrc1, 21, 1), field(self.rsrc1, 23, 1));
        let saturates = field(self.rsrc1, 26, 1);
        Mode(field(self.rsrc1, 12, 8) | dx10_clamp << 8 | ieee << 9 | saturates << 23)
    }

    pub(crate) fn registers(&self, features: &Features) -> RegisterCounts {
        let blocks = field(self.rsrc1, 0, 6) as u16 + 1;
        let (ordinary, accumulation) = match features.accumulators {
            Accumulators::None => (blocks * 8, 0),
            Accumulators::Separate => (blocks * 4, blocks * 4),
            Accumulators::Unified => {
                let ordinary = ((field(self.rsrc3, 0, 6) as u16 + 1) * 4).min(blocks * 8);
                (ordinary, blocks * 8 - ordinary)
            }
        };
        RegisterCounts {
            ordinary,
            accumulation,
        }
    }

    /// The vector registers of a new wave, from `v0` on: its work-items' coordinates.
    pub(crate) fn work_item_ids(&self, features: &Features, group: Group, wave: usize) -> Vec<Row> {
        let dimensions = 0..=field(self.rsrc2, 11, 2).min(2) as usize;
        if features.packs_work_item_ids {
            return vec![Row::from_fn(|lane| {
                let id = group.thread(wave, lane);
                dimensions
                    .clone()
                    .fold(0, |all, axis| all | (id[axis] & 0x3ff) << (10 * axis))
            })];
        }
        dimensions
            .map(|axis| Row::from_fn(|lane| group.thread(wave, lane)[axis]))
            .collect()
    }

    /// The scalar registers that are the same in every wave of `dispatch`, from `s0` on.
    pub(crate) fn user_sgprs(
        &self,
        dispatch: &Dispatch,
        memory: &AddressSpace,
    ) -> Result<Vec<u32>, Cause> {
        // Buffer instructions recognise the stack by the swizzle bit of its resource.
        let [base_low, base_high] = split(PRIVATE_APERTURE >> 16);
        let stack_resource = [base_low, base_high | 1 << 31, u32::MAX, 1 << 23];
        let choices: [(u32, &[u32]); 7] = [
            (PRIVATE_SEGMENT_BUFFER, &stack_resource),
            (DISPATCH_POINTER, &split(dispatch.packet)),
            (QUEUE_POINTER, &split(dispatch.queue)),
            (KERNARG_POINTER, &split(dispatch.kernarg)),
            (DISPATCH_ID, &split(dispatch.id)),
            (FLAT_SCRATCH_INIT, &[0, 0]),
            (PRIVATE_SEGMENT_SIZE, &[dispatch.private_segment_size]),
        ];
        let enabled = choices.iter().filter(|(property, _)| self.has(*property));
        let mut values: Vec<u32> = enabled.flat_map(|(_, words)| *words).copied().collect();
        if self.preloaded_words() > 0 {
            let first = values.len();
            values.resize(first + self.preloaded_words(), 0);
            let offset = u64::from(field(self.properties, 23, 9)) * 4;
            GlobalView::new(memory)
                .read_words(dispatch.kernarg.wrapping_add(offset), &mut values[first..])?;
        }
        Ok(values)
    }

    /// Sets the scalar registers that say where in the grid a wave is. Its workgroup has `waves`.
    pub(crate) fn set_system_sgprs(
        &self,
        features: &Features,
        wave: &mut Wave,
        [x, y, z]: [u32; 3],
        waves: usize,
    ) {
        let (index, is_enabled) = (wave.index as u32, |bit| field(self.rsrc2, bit, 1) != 0);
        let position = match features.workgroup_ids {
            WorkgroupIds::Sgprs => 0,
            WorkgroupIds::SgprsWithWave => index << 20,
            WorkgroupIds::TrapRegisters => {
                let y_and_z = if is_enabled(9) {
                    y & 0xffff | z << 16
                } else {
                    y
                };
                for (register, value) in [(7, y_and_z), (8, index << 25), (9, x)] {
                    wave.set_sgpr(Sgpr::TTMP0.plus(register), value);
                }
                return;
            }
        };
        let info = waves as u32 | position | u32::from(index == 0) << 31;
        let mut next = Sgpr(field(self.rsrc2, 1, 5) as u8);
        for (bit, value) in [(7, x), (8, y), (9, z), (10, info)] {
            if is_enabled(bit) {
                wave.set_sgpr(next, value);
                next = next.plus(1);
            }
        }
        // The wave's offset in the stacks' memory, which other GPUs add in hardware.
        if features.stack == Stack::Buffer && is_enabled(0) {
            wave.set_sgpr(next, 0);
        }
    }
}
