//! Scalar arithmetic, logic and comparisons.

use super::function::Rule::{
    Add, Extract, Move, Multiply, Pack, Select, Subtract, TestBit, Whole, Xor,
};
use super::function::{ALL, Rule, Signature, functions};
use super::operand::{Kind, Uniform};
use super::syntax::{Assembly, Decoded, Place, Unsupported};
use super::vector::{Adjustment, Function, Sign};
use crate::target::Sgpr;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ScalarOp {
    pub(crate) function: ScalarFunction,
    /// Zero after the last.
    pub(crate) sources: [Uniform; 3],
    /// The sink, if there is no result.
    pub(crate) to: Sgpr,
    /// If given, the result goes to EXEC, and `to` gets this.
    pub(crate) saves_exec: Option<Saved>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Saved {
    OldExec,
    NewExec,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ScalarFunction {
    Plain(Scalar),
    /// On operands of this kind.
    Logic(Logic, Kind),
    /// What a lane of a vector instruction computes, as comparisons and floating point do.
    OfLane {
        function: Function,
        /// Of the first source.
        sign: Sign,
        adjustment: Adjustment,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Logic {
    /// With each of `a`, `b` and the result inverted or not.
    And([bool; 3]),
    Xor {
        inverted: bool,
    },
}

/// What an operation leaves in SCC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scc {
    Unchanged,
    /// Whether the result is not zero.
    Tested,
    /// A carry, or the outcome of a comparison.
    Flag,
}

const fn shift(left: bool, signed: bool) -> Rule {
    Rule::Shift {
        left,
        signed,
        reversed: false,
    }
}

functions! {
    /// A flag is SCC. [`ScalarFunction::scc`] says what it means as a result.
    Scalar {
        Mov32 "mov_b32" (B32 -> B32) Move;
        Mov64 "mov_b64" (B64 -> B64) Move;
        Select32 "cselect_b32" | "cmov_b32" (B32 B32 Flag -> B32) Select;
        Select64 "cselect_b64" | "cmov_b64" (B64 B64 Flag -> B64) Select;
        AddU32 "add_u32" | "add_co_u32" (B32 B32 -> B32 Flag) Add;
        SubU32 "sub_u32" | "sub_co_u32" (B32 B32 -> B32 Flag) Subtract { reversed: false };
        AddI32 "add_i32" | "add_co_i32" (B32 B32 -> B32 Flag) Add;
        SubI32 "sub_i32" | "sub_co_i32" (B32 B32 -> B32 Flag) Subtract { reversed: false };
        AddWithCarry "addc_u32" | "add_co_ci_u32" (B32 B32 Flag -> B32 Flag) Add;
        SubWithBorrow "subb_u32" | "sub_co_ci_u32" (B32 B32 Flag -> B32 Flag) Subtract { reversed: false };
        Add64 "add_nc_u64" (B64 B64 -> B64) Add;
        Sub64 "sub_nc_u64" (B64 B64 -> B64) Subtract { reversed: false };
        Mul32 "mul_i32" (B32 B32 -> B32) Multiply(32);
        Mul64 "mul_u64" (B64 B64 -> B64) Multiply(64);
        MulHiU32 "mul_hi_u32" (B32 B32 -> B32) ALL;
        MulHiI32 "mul_hi_i32" (B32 B32 -> B32) ALL;
        MinI32 "min_i32" (B32 B32 -> B32 Flag) ALL;
        MinU32 "min_u32" (B32 B32 -> B32 Flag) ALL;
        MaxI32 "max_i32" (B32 B32 -> B32 Flag) ALL;
        MaxU32 "max_u32" (B32 B32 -> B32 Flag) ALL;
        Abs "abs_i32" (B32 -> B32 Flag) ALL;
        AbsDiff "absdiff_i32" (B32 B32 -> B32 Flag) ALL;
        ExtendI8 "sext_i32_i8" (B32 -> B32) Whole(0xff);
        ExtendI16 "sext_i32_i16" (B32 -> B32) Whole(0xffff);
        Shl1Add "lshl1_add_u32" (B32 B32 -> B32 Flag) ALL;
        Shl2Add "lshl2_add_u32" (B32 B32 -> B32 Flag) ALL;
        Shl3Add "lshl3_add_u32" (B32 B32 -> B32 Flag) ALL;
        Shl4Add "lshl4_add_u32" (B32 B32 -> B32 Flag) ALL;
        Not32 "not_b32" (B32 -> B32 Flag) Xor;
        Not64 "not_b64" (B64 -> B64 Flag) Xor;
        Shl32 "lshl_b32" (B32 B32 -> B32 Flag) shift(true, false);
        Shl64 "lshl_b64" (B64 B32 -> B64 Flag) shift(true, false);
        ShrU32 "lshr_b32" (B32 B32 -> B32 Flag) shift(false, false);
        ShrU64 "lshr_b64" (B64 B32 -> B64 Flag) shift(false, false);
        ShrI32 "ashr_i32" (B32 B32 -> B32 Flag) shift(false, true);
        ShrI64 "ashr_i64" (I64 B32 -> I64 Flag) shift(false, true);
        Mask32 "bfm_b32" (B32 B32 -> B32) ALL;
        Mask64 "bfm_b64" (B32 B32 -> B64) ALL;
        ExtractU32 "bfe_u32" (B32 B32 -> B32 Flag) Extract { signed: false };
        ExtractI32 "bfe_i32" (B32 B32 -> B32 Flag) Extract { signed: true };
        ExtractU64 "bfe_u64" (B64 B32 -> B64 Flag) Extract { signed: false };
        ExtractI64 "bfe_i64" (I64 B32 -> B64 Flag) Extract { signed: true };
        Reverse32 "brev_b32" (B32 -> B32) ALL;
        Reverse64 "brev_b64" (B64 -> B64) ALL;
        CountZeros32 "bcnt0_i32_b32" (B32 -> B32 Flag) ALL;
        CountZeros64 "bcnt0_i32_b64" (B64 -> B32 Flag) ALL;
        CountOnes32 "bcnt1_i32_b32" (B32 -> B32 Flag) ALL;
        CountOnes64 "bcnt1_i32_b64" (B64 -> B32 Flag) ALL;
        LowestZero32 "ff0_i32_b32" (B32 -> B32) ALL;
        LowestZero64 "ff0_i32_b64" (B64 -> B32) ALL;
        LowestOne32 "ff1_i32_b32" | "ctz_i32_b32" (B32 -> B32) ALL;
        LowestOne64 "ff1_i32_b64" | "ctz_i32_b64" (B64 -> B32) ALL;
        LeadingZeros32 "flbit_i32_b32" | "clz_i32_u32" (B32 -> B32) ALL;
        LeadingZeros64 "flbit_i32_b64" | "clz_i32_u64" (B64 -> B32) ALL;
        LeadingSigns32 "flbit_i32" | "cls_i32" (B32 -> B32) ALL;
        LeadingSigns64 "flbit_i32_i64" | "cls_i32_i64" (I64 -> B32) ALL;
        ClearBit32 "bitset0_b32" (B32 B32 -> B32) ALL;
        ClearBit64 "bitset0_b64" (B64 B32 -> B64) ALL;
        SetBit32 "bitset1_b32" (B32 B32 -> B32) ALL;
        SetBit64 "bitset1_b64" (B64 B32 -> B64) ALL;
        IsBitClear32 "bitcmp0_b32" (B32 B32 -> Flag) TestBit;
        IsBitClear64 "bitcmp0_b64" (B64 B32 -> Flag) TestBit;
        IsBitSet32 "bitcmp1_b32" (B32 B32 -> Flag) TestBit;
        IsBitSet64 "bitcmp1_b64" (B64 B32 -> Flag) TestBit;
        PackLowLow "pack_ll_b32_b16" (B32 B32 -> B32) Pack([false, false]);
        PackLowHigh "pack_lh_b32_b16" (B32 B32 -> B32) Pack([false, true]);
        PackHighLow "pack_hl_b32_b16" (B32 B32 -> B32) Pack([true, false]);
        PackHighHigh "pack_hh_b32_b16" (B32 B32 -> B32) Pack([true, true]);
        WholeQuads32 "wqm_b32" (B32 -> B32 Flag) ALL;
        WholeQuads64 "wqm_b64" (B64 -> B64 Flag) ALL;
        QuadMask32 "quadmask_b32" (B32 -> B32 Flag) ALL;
        QuadMask64 "quadmask_b64" (B64 -> B64 Flag) ALL;
        DoubleBits "bitreplicate_b64_b32" (B32 -> B64) ALL;
        WidenHighHalf "cvt_hi_f32_f16" (B32 -> F32) Whole(0xffff_0000);
    }
}

impl ScalarFunction {
    pub(crate) fn signature(self) -> Signature {
        match self {
            Self::Plain(function) => function.signature(),
            Self::Logic(_, kind) => Signature::new(&[kind; 2], &[kind, Kind::Flag]),
            Self::OfLane { function, .. } => function.signature(),
        }
    }

    pub(crate) fn rule(self) -> Rule {
        match self {
            Self::Plain(function) => function.rule(),
            Self::Logic(Logic::And(inverted), _) => Rule::And(inverted),
            Self::Logic(Logic::Xor { .. }, _) => Xor,
            Self::OfLane { function, .. } => function.rule(),
        }
    }

    pub(crate) fn scc(self) -> Scc {
        use Scalar::{MaxI32, MaxU32, MinI32, MinU32};
        match self.signature() {
            Signature {
                gives_flag: false, ..
            } => Scc::Unchanged,
            Signature {
                result: Kind::Absent,
                ..
            } => Scc::Flag,
            _ if matches!(self, Self::Plain(MinI32 | MinU32 | MaxI32 | MaxU32)) => Scc::Flag,
            _ if matches!(self.rule(), Add | Subtract { .. }) => Scc::Flag,
            _ => Scc::Tested,
        }
    }

    fn named(name: &str, asm: &mut Assembly<'_>) -> Decoded<Self> {
        if let Some(function) = Scalar::named(name).map(Self::Plain).or_else(|| logic(name)) {
            return Ok(function);
        }
        Ok(Self::OfLane {
            function: Function::named(name, asm.features).ok_or(Unsupported::Mnemonic)?,
            sign: asm.operands.get(1).map(Sign::of).unwrap_or_default(),
            adjustment: Adjustment::take(asm.flag("clamp"), asm)?,
        })
    }
}

fn logic(name: &str) -> Option<ScalarFunction> {
    let (verb, kind) = match name.rsplit_once('_')? {
        (verb, "b32") => (verb, Kind::B32),
        (verb, "b64") => (verb, Kind::B64),
        _ => return None,
    };
    let logic = match verb {
        "and" => Logic::And([false, false, false]),
        "nand" => Logic::And([false, false, true]),
        "andn1" | "and_not0" => Logic::And([true, false, false]),
        "andn2" | "and_not1" => Logic::And([false, true, false]),
        "or" => Logic::And([true, true, true]),
        "nor" => Logic::And([true, true, false]),
        "orn1" | "or_not0" => Logic::And([false, true, true]),
        "orn2" | "or_not1" => Logic::And([true, false, true]),
        "xor" => Logic::Xor { inverted: false },
        "xnor" => Logic::Xor { inverted: true },
        _ => return None,
    };
    Some(ScalarFunction::Logic(logic, kind))
}

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<ScalarOp> {
    // gfx12's `v_s_` instructions have scalar operands too.
    let written = asm.mnemonic.trim_start_matches("v_");
    let written = written.strip_prefix("s_").ok_or(Unsupported::Mnemonic)?;
    let (verb, rest) = written.split_once('_').ok_or(Unsupported::Mnemonic)?;
    let saves_exec = match rest {
        _ if rest.contains("saveexec") => Some(Saved::OldExec),
        _ if rest.contains("wrexec") => Some(Saved::NewExec),
        _ => None,
    };
    let name = match verb {
        "movk" => "mov_b32".to_owned(),
        "cmovk" => "cmov_b32".to_owned(),
        "addk" | "mulk" | "cmpk" => format!("{}_{rest}", &verb[..3]),
        "fmac" | "fmaak" | "fmamk" => format!("fma_{rest}"),
        _ => written.replace("_saveexec", "").replace("_wrexec", ""),
    };
    let function = ScalarFunction::named(&name, asm)?;
    let signature = function.signature();

    if matches!(verb, "movk" | "cmovk" | "addk" | "mulk" | "cmpk") {
        let (register, bits) = (asm.operand()?, asm.immediate());
        let value = if rest.ends_with("u32") {
            bits.into()
        } else {
            (bits as i16).into()
        };
        asm.operands
            .extend([register, Place::Integer(value).into()]);
    }
    let target = (signature.result != Kind::Absent)
        .then(|| asm.operand())
        .transpose()?;
    match (verb, target) {
        ("cmov" | "cmovk" | "addk" | "mulk" | "bitset0" | "bitset1", Some(old)) => {
            asm.operands.push_front(old);
        }
        ("fmac", Some(old)) => asm.operands.push_back(old),
        // The function takes the second if the flag is set.
        ("cselect", _) => asm.operands.make_contiguous().reverse(),
        _ if saves_exec.is_some() => {
            if signature.width() != asm.features.wave_size {
                return Err(Unsupported::Operands);
            }
            asm.operands.push_back(Place::Scalar(Sgpr::EXEC).into());
        }
        _ => {}
    }
    let mut sources = [Uniform::ZERO; 3];
    for (source, kind) in sources.iter_mut().zip(signature.source_kinds()) {
        *source = asm.uniform(kind)?;
    }
    Ok(ScalarOp {
        function,
        sources,
        to: target.map_or(Ok(Sgpr::SINK), |target| target.sgpr())?,
        saves_exec,
    })
}
