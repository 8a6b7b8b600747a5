//! The state of one wave: its registers and its lanes' stacks.

use std::array::from_fn;

use crate::decode::{Uniform, Word};
use crate::lanes::{FRESH_WORD, HALF, HalfRow, Row, join, low_bits, split};
use crate::memory::Scratch;
use crate::simd::vectorised;
use crate::target::{RegisterCounts, Sgpr, Vgpr};

const MAX_FOLLOWED_CALLS: usize = 1 << 16;

/// A position in a wave's rows. Staging rows come first, then the vector registers.
#[derive(Clone, Copy)]
pub(crate) struct RowIndex(u16);

impl RowIndex {
    /// The staging rows: the low and high words of three sources.
    pub(crate) const STAGED: [[Self; 2]; 3] =
        [[Self(0), Self(1)], [Self(2), Self(3)], [Self(4), Self(5)]];
    /// Likewise, of two results.
    pub(crate) const RESULTS: [[Self; 2]; 2] = [[Self(6), Self(7)], [Self(8), Self(9)]];
    const V0: Self = Self(10);

    /// `None` for an accumulation register, whose position depends on the kernel.
    pub(crate) fn of(register: Vgpr) -> Option<Self> {
        (register.0 < Vgpr::A0.0).then_some(Self(Self::V0.0 + register.0))
    }

    #[inline(always)]
    pub(crate) fn get(self) -> usize {
        self.0.into()
    }
}

/// The `MODE` hardware register.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Mode(pub(crate) u32);

impl Mode {
    #[inline(always)]
    pub(crate) fn flushes_f32_inputs(self) -> bool {
        self.0 & 0x10 == 0
    }

    #[inline(always)]
    pub(crate) fn flushes_f32_results(self) -> bool {
        self.0 & 0x20 == 0
    }

    /// `FP16_OVFL`: what is too large for a half or an 8-bit float becomes the largest one.
    #[inline(always)]
    pub(crate) fn saturates(self) -> bool {
        self.0 & 1 << 23 != 0
    }

    pub(crate) fn rounds_to_nearest(self) -> bool {
        self.0 & 0xf == 0
    }
}

/// A call that has not returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    /// The address of the call instruction, which has four bytes.
    pub(crate) pc: u64,
    /// The stack pointer then, above which the callee has its frame.
    pub(crate) stack_pointer: u32,
}

/// What all waves of a dispatch start with.
pub(crate) struct Start {
    pc: u64,
    mode: Mode,
    /// All that instructions can name.
    sgprs: [HalfRow; 4],
}

impl Start {
    /// `sgprs` are those from `s0` on.
    pub(crate) fn new(pc: u64, mode: Mode, sgprs: &[u32]) -> Self {
        let word = |index: usize| sgprs.get(index).copied().unwrap_or(FRESH_WORD);
        Self {
            pc,
            mode,
            sgprs: from_fn(|part| from_fn(|index| word(part * HALF + index))),
        }
    }
}

#[derive(Clone, PartialEq)]
#[repr(align(64))]
pub(crate) struct Wave {
    /// Its number in the workgroup.
    pub(crate) index: usize,
    /// While an instruction executes, the address of the next one.
    pub(crate) pc: u64,
    pub(crate) mode: Mode,
    /// What `s_set_gpr_idx_on` adds to the register numbers of three sources and the destination.
    pub(crate) register_offsets: [u8; 4],
    /// While the wave waits at a barrier between workgroups, the arrival count that frees it.
    pub(crate) awaited_arrivals: Option<u64>,
    /// Outermost first.
    pub(crate) calls: Vec<Call>,
    pub(crate) scratch: Scratch,
    pub(crate) registers: RegisterCounts,
    size: usize,
    all_lanes: u64,
    sgprs: [u32; 256],
    /// Ends with a spare row, which stands for every register that is not allocated.
    rows: Vec<Row>,
}

impl Wave {
    pub(crate) fn new(
        index: usize,
        size: usize,
        registers: RegisterCounts,
        stack_size: u32,
    ) -> Self {
        let rows =
            RowIndex::V0.get() + usize::from(registers.ordinary + registers.accumulation) + 1;
        Self {
            index,
            pc: 0,
            mode: Mode::default(),
            register_offsets: [0; 4],
            awaited_arrivals: None,
            calls: Vec::new(),
            scratch: Scratch::new(stack_size),
            registers,
            size,
            all_lanes: low_bits(size as u32),
            sgprs: [0; 256],
            rows: vec![Row::FRESH; rows],
        }
    }

    /// Forgets everything that an earlier wave left behind. `vgprs` are those from `v0` on.
    #[inline]
    pub(crate) fn reset(&mut self, start: &Start, exec: u64, vgprs: &[Row]) {
        (self.pc, self.mode) = (start.pc, start.mode);
        self.register_offsets = [0; 4];
        self.calls.clear();
        self.scratch.reset();
        refresh(self, start, vgprs);
        self.set_pair(Sgpr::EXEC, exec);
        self.set_scc(true);
    }

    /// Jumps to `target`, and leaves the return address in `link`. The sink means that it is no call.
    #[inline(always)]
    pub(crate) fn jump(&mut self, target: u64, link: Sgpr) {
        if link != Sgpr::SINK {
            self.set_pair(link, self.pc);
            // Hand-written code need not return from its calls.
            if self.calls.len() < MAX_FOLLOWED_CALLS {
                self.calls.push(Call {
                    pc: self.pc - 4,
                    stack_pointer: self.sgpr(Sgpr::STACK_POINTER),
                });
            }
        } else if self.calls.last().is_some_and(|call| call.pc + 4 == target) {
            self.calls.pop();
        }
        self.pc = target;
    }

    /// The number of lanes.
    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// How many runs of 32 lanes it has.
    #[inline(always)]
    pub(crate) fn halves(&self) -> usize {
        1 + usize::from(self.size > HALF)
    }

    #[inline(always)]
    pub(crate) fn sgpr(&self, register: Sgpr) -> u32 {
        self.sgprs[usize::from(register.0)]
    }

    #[inline(always)]
    pub(crate) fn set_sgpr(&mut self, register: Sgpr, value: u32) {
        self.sgprs[usize::from(register.0)] = value;
    }

    #[inline(always)]
    pub(crate) fn pair(&self, first: Sgpr) -> u64 {
        join(self.sgpr(first), self.sgpr(first.plus(1)))
    }

    #[inline(always)]
    pub(crate) fn set_pair(&mut self, first: Sgpr, value: u64) {
        let [low, high] = split(value);
        self.set_sgpr(first, low);
        self.set_sgpr(first.plus(1), high);
    }

    /// The value as a pair of registers, of which a 32-bit operand is the low half.
    #[inline(always)]
    pub(crate) fn uniform_pair(&self, operand: Uniform) -> u64 {
        match operand {
            Uniform::Register(register) => self.pair(register),
            Uniform::Constant(value) => value,
        }
    }

    #[inline(always)]
    pub(crate) fn uniform(&self, operand: Uniform) -> u32 {
        match operand {
            Uniform::Register(register) => self.sgpr(register),
            Uniform::Constant(value) => value as u32,
        }
    }

    #[inline(always)]
    pub(crate) fn word(&self, operand: Word, lane: usize) -> u32 {
        match operand {
            Word::Vector(register) => self.vgpr(register)[lane],
            Word::Scalar(register) => self.sgpr(register),
            Word::Constant(bits) => bits as u32,
        }
    }

    /// Reads one bit for each lane: one register in a wave of 32, two in a wave of 64.
    #[inline(always)]
    pub(crate) fn mask(&self, first: Sgpr) -> u64 {
        self.pair(first) & self.all_lanes
    }

    #[inline(always)]
    pub(crate) fn set_mask(&mut self, first: Sgpr, mask: u64) {
        if self.size == 64 {
            self.set_pair(first, mask)
        } else {
            self.set_sgpr(first, mask as u32)
        }
    }

    #[inline(always)]
    pub(crate) fn exec(&self) -> u64 {
        self.mask(Sgpr::EXEC)
    }

    #[inline(always)]
    pub(crate) fn has_all_lanes(&self) -> bool {
        self.exec() == self.all_lanes
    }

    /// The lane that an operand names.
    #[inline(always)]
    pub(crate) fn lane_number(&self, value: u32) -> usize {
        value as usize & (self.size - 1)
    }

    /// How many registers further on the operands of a relative move lie.
    pub(crate) fn relative_offsets(&self, moves: [bool; 2]) -> [usize; 2] {
        moves.map(|moves| usize::from(moves) * self.sgpr(Sgpr::M0).min(1024) as usize)
    }

    /// The lowest enabled lane, or lane 0 if there is none.
    pub(crate) fn first_lane(&self) -> usize {
        self.exec().trailing_zeros() as usize % 64
    }

    #[inline(always)]
    pub(crate) fn scc(&self) -> bool {
        self.sgpr(Sgpr::SCC) != 0
    }

    #[inline(always)]
    pub(crate) fn set_scc(&mut self, value: bool) {
        self.set_sgpr(Sgpr::SCC, value.into());
    }

    #[inline(always)]
    pub(crate) fn vgpr(&self, register: Vgpr) -> &Row {
        &self.rows[self.row_of(register)]
    }

    #[inline(always)]
    pub(crate) fn vgpr_mut(&mut self, register: Vgpr) -> &mut Row {
        let row = self.row_of(register);
        &mut self.rows[row]
    }

    /// `None` unless all are allocated.
    #[inline(always)]
    pub(crate) fn vgprs_mut(&mut self, first: Vgpr, count: usize) -> Option<&mut [Row]> {
        let (row, spare) = (self.row_of(first), self.rows.len() - 1);
        self.rows[..spare].get_mut(row..row + count)
    }

    #[inline(always)]
    pub(crate) fn row(&self, index: RowIndex) -> &Row {
        &self.rows[index.get()]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, index: RowIndex) -> &mut Row {
        &mut self.rows[index.get()]
    }

    #[inline(always)]
    fn row_of(&self, register: Vgpr) -> usize {
        let row = match register.0.checked_sub(Vgpr::A0.0) {
            Some(index) => usize::from(index) + usize::from(self.registers.ordinary),
            None => usize::from(register.0),
        };
        (RowIndex::V0.get() + row).min(self.rows.len() - 1)
    }
}

vectorised! {
    fn refresh(_simd, wave: &mut Wave, start: &Start, vgprs: &[Row]) -> () {
        for (to, from) in wave.sgprs.as_chunks_mut().0.iter_mut().zip(&start.sgprs) {
            // Or else all become one call of `memcpy`.
            *to = *std::hint::black_box(from);
        }
        for half in 0..wave.halves() {
            for (index, row) in wave.rows[RowIndex::V0.get()..].iter_mut().enumerate() {
                *row.half_mut(half) = *vgprs.get(index).unwrap_or(&Row::FRESH).half(half);
            }
        }
    }
}
