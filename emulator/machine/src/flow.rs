//! Where an instruction takes its values from and puts them, for checkers that follow values.
//!
//! `isa` describes an instruction in these terms only when a checker first meets it. What loads and
//! stores move is not here: it comes with each access.

use crate::wave::{Sgpr, Vgpr, Wave};

pub(crate) enum Flow {
    None,
    /// One or two operations on each lane, which all read before any writes.
    Lanes(Vec<LaneOperation>),
    Scalar(ScalarOperation),
    /// These registers say where an access goes, or which register or lane is meant.
    Address(Vec<Registers>),
    /// These registers get a value that depends on no other.
    Fresh(Sgpr, usize),
    /// The same, but it is the time.
    Clock(Sgpr, usize),
    /// On whether these bits are all zero. The bit of SCC, or those of the wave's lanes.
    Branch(Sgpr),
    /// An indirect jump, which leaves the return address in `link`.
    Jump {
        target: Sgpr,
        link: Sgpr,
    },
    Gather {
        to: Vgpr,
        from: Vgpr,
        steered_by: Option<Vgpr>,
        source: LaneChoice,
    },
    ReadLane {
        to: Sgpr,
        from: Vgpr,
        lane: Option<Word>,
    },
    WriteLane {
        to: Vgpr,
        from: Word,
        lane: Word,
    },
    Swap(Vgpr, Vgpr),
    /// A move whose source, destination or both lie M0 registers further on.
    Relative {
        to: Vgpr,
        from: Word,
        moves: [bool; 2],
    },
    /// `to = a * b + c` on matrices. `c` and `to` have the same layout.
    Matrix {
        to: Registers,
        factors: [Registers; 2],
        addend: Word,
    },
}

/// The lane that a lane reads, if it takes a value from any.
pub(crate) type LaneChoice = Box<dyn Fn(&Wave, usize) -> Option<usize> + Send + Sync>;

/// Where the low 32 bits of an operand are. A constant has the high ones too.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Vector(Vgpr),
    Scalar(Sgpr),
    Constant(u64),
}

impl Word {
    pub(crate) fn plus(self, count: usize) -> Self {
        match self {
            Self::Vector(first) => Self::Vector(first.plus(count)),
            Self::Scalar(first) => Self::Scalar(first.plus(count)),
            Self::Constant(bits) => Self::Constant(bits.unbounded_shr(32 * count as u32)),
        }
    }

    pub(crate) fn value(self, wave: &Wave, lane: usize) -> u32 {
        match self {
            Self::Vector(register) => wave.vgpr(register)[lane],
            Self::Scalar(register) => wave.sgpr(register),
            Self::Constant(bits) => bits as u32,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Registers {
    pub(crate) first: Word,
    pub(crate) count: usize,
}

impl Registers {
    pub(crate) fn words(self) -> impl Iterator<Item = Word> {
        (0..self.count).map(move |index| self.first.plus(index))
    }
}

/// The bits from `shift` on of one register or a pair.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) word: Word,
    pub(crate) shift: u32,
    pub(crate) width: u32,
    pub(crate) sign_extend: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) register: Vgpr,
    pub(crate) shift: u32,
    pub(crate) width: u32,
    /// The register's other bits stay as they are.
    pub(crate) preserves: bool,
}

pub(crate) struct LaneOperation {
    pub(crate) rule: Rule,
    /// The width in which it computes.
    pub(crate) width: u32,
    pub(crate) inputs: Vec<Input>,
    /// A modifier such as negation changes an input or the result.
    pub(crate) is_modified: bool,
    /// For the first input. A lane that is given `None` takes zero, or else is not written.
    pub(crate) dpp: Option<(LaneChoice, WrittenLanes)>,
    pub(crate) flags_from: Option<Word>,
    pub(crate) output: Option<Output>,
    pub(crate) flags_to: Vec<Sgpr>,
}

pub(crate) type WrittenLanes = Box<dyn Fn(&Wave) -> u64 + Send + Sync>;

pub(crate) struct ScalarOperation {
    pub(crate) rule: Rule,
    pub(crate) width: u32,
    pub(crate) inputs: Vec<Input>,
    pub(crate) reads_scc: bool,
    /// The first register and their number.
    pub(crate) output: Option<(Sgpr, usize)>,
    pub(crate) scc: Scc,
    /// The result goes to EXEC, and the output gets the old EXEC.
    pub(crate) saves_exec: bool,
}

/// What a scalar operation leaves in SCC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scc {
    Unchanged,
    /// Whether the result is not zero.
    Tested,
    /// A carry, or the outcome of a comparison.
    Flag,
}

/// Which bits of a result depend on which bits of the inputs `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Move,
    /// `b` if the flag is set, else `a`.
    Select,
    /// With each of `a`, `b` and the result inverted or not.
    And([bool; 3]),
    Xor,
    Or3,
    AndOr,
    ShiftLeftOr,
    /// `reversed` if `a` is the distance.
    Shift {
        left: bool,
        signed: bool,
        reversed: bool,
    },
    /// `c` bits of `a` from `b` on. A scalar one has both numbers in `b`.
    Extract {
        signed: bool,
    },
    /// `b` where `a` has ones, else `c`.
    Insert,
    /// The pair `a:b`, shifted right by `c` units of this many bits.
    Align(u32),
    Permute,
    /// A half of each of `a` and `b`: the high one or not.
    Pack([bool; 2]),
    /// Bit `b` of `a`.
    TestBit,
    /// Each bit depends on those that are not above it.
    Add,
    /// Likewise, for `a * b + c` on factors of this many bits.
    Multiply(u32),
    /// `(a << b) + c`
    ShiftAdd,
    Equal,
    Order {
        signed: bool,
    },
    /// A comparison of floats.
    Classify,
    /// Every bit depends on all, of these bits of `a` and of the other inputs.
    Whole(u64),
}

impl Rule {
    /// For the name of a scalar or vector operation, without its prefix.
    pub(crate) fn named(name: &str, is_scalar: bool) -> Self {
        let (stem, class) = name.rsplit_once('_').unwrap_or((name, ""));
        let (signed, is_float) = (class.starts_with('i'), class.starts_with('f'));
        if let Some((_, relation)) = stem.split_once('_').filter(|_| stem.starts_with("cmp")) {
            return match relation {
                _ if is_float => Self::Classify,
                "eq" | "ne" | "lg" => Self::Equal,
                _ => Self::Order { signed },
            };
        }
        let shift = |left| Self::Shift {
            left,
            signed,
            reversed: !is_scalar,
        };
        match stem
            .trim_end_matches("_saveexec")
            .trim_end_matches("_wrexec")
        {
            "mov" | "movk" => Self::Move,
            "cndmask" | "cselect" | "cmov" | "cmovk" => Self::Select,
            "and" => Self::And([false, false, false]),
            "nand" => Self::And([false, false, true]),
            "andn1" | "and_not0" => Self::And([true, false, false]),
            "andn2" | "and_not1" => Self::And([false, true, false]),
            "or" => Self::And([true, true, true]),
            "nor" => Self::And([true, true, false]),
            "orn1" | "or_not0" => Self::And([false, true, true]),
            "orn2" | "or_not1" => Self::And([true, false, true]),
            "xor" | "xnor" | "xor3" | "not" => Self::Xor,
            "or3" => Self::Or3,
            "and_or" => Self::AndOr,
            "lshl_or" => Self::ShiftLeftOr,
            "lshl" | "lshlrev" => shift(true),
            "lshr" | "lshrrev" | "ashr" | "ashrrev" => shift(false),
            "bfe" => Self::Extract { signed },
            "bfi" => Self::Insert,
            "alignbit" => Self::Align(1),
            "alignbyte" => Self::Align(8),
            "perm" => Self::Permute,
            "pack_b32" | "pack_ll_b32" => Self::Pack([false, false]),
            "pack_lh_b32" => Self::Pack([false, true]),
            "pack_hl_b32" => Self::Pack([true, false]),
            "pack_hh_b32" => Self::Pack([true, true]),
            "bitcmp0" | "bitcmp1" => Self::TestBit,
            "sext_i32" if class == "i8" => Self::Whole(0xff),
            "sext_i32" => Self::Whole(0xffff),
            "cvt_f32" if let Some(byte @ b'0'..=b'3') = class.as_bytes().get(5).copied() => {
                Self::Whole(0xff << (8 * (byte - b'0')))
            }
            _ if is_float => Self::Whole(u64::MAX),
            "add" | "addk" | "addc" | "add_co" | "addc_co" | "add3" | "xad" | "sub" | "subb"
            | "subrev" | "sub_co" | "subrev_co" | "subb_co" | "subbrev_co" => Self::Add,
            "lshl_add" => Self::ShiftAdd,
            "mul_u32" | "mul_i32" | "mad_u32" | "mad_i32" if class.ends_with("24") => {
                Self::Multiply(24)
            }
            "mul" | "mulk" | "mul_lo" | "mad" | "mad_u64" | "mad_i64" => Self::Multiply(32),
            _ => Self::Whole(u64::MAX),
        }
    }
}
