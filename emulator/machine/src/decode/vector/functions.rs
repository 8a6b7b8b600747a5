//! The computations that a vector instruction makes on each lane, under their names without `v_`.

use hipsan_abi::gpus::Features;

use super::dot::Dot;
use crate::decode::function::Rule::{
    Add, Align, AndOr, Bytes, Extract, Halves, Insert, Move, Multiply, Or3, Pack, Permute, Select,
    ShiftAdd, ShiftLeftOr, Subtract, Whole, Xor,
};
use crate::decode::function::{ALL, Relation, Rule, Signature, functions};
use crate::decode::operand::Kind;
use crate::number::SmallFloat;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Integer(Integer),
    Saturating(Saturating),
    /// Any function of three bits, on each bit of operands of this kind.
    TruthTable(u8, Kind),
    Float(Float, Precision),
    Special(Special),
    Convert(Convert),
    /// To a single, from the lowest byte.
    Widen(SmallFloat),
    Compare(Relation, Number),
    /// Whether a float is in one of the classes of a mask.
    Class(Precision),
    Dot(Dot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Half,
    Single,
    Double,
}

/// The type of what is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    Float(Precision),
}

const AND: Rule = Rule::And([false; 3]);
const OR: Rule = Rule::And([true; 3]);

const fn shift(left: bool, signed: bool) -> Rule {
    Rule::Shift {
        left,
        signed,
        reversed: true,
    }
}

functions! {
    /// Moves, integer arithmetic and bit manipulation.
    Integer {
        Mov32 "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" (B32 -> B32) Move;
        Mov64 "mov_b64" (B64 -> B64) Move;
        Select32 "cndmask_b32" (B32 B32 Flag -> B32) Select;
        Add32 "add_u32" | "add_i32" | "add_nc_u32" | "add_nc_i32" (B32 B32 -> B32) Add;
        Sub32 "sub_u32" | "sub_i32" | "sub_nc_u32" | "sub_nc_i32" (B32 B32 -> B32) Subtract { reversed: false };
        SubRev32 "subrev_u32" | "subrev_nc_u32" (B32 B32 -> B32) Subtract { reversed: true };
        AddCo "add_co_u32" (B32 B32 -> B32 Flag) Add;
        SubCo "sub_co_u32" (B32 B32 -> B32 Flag) Subtract { reversed: false };
        SubRevCo "subrev_co_u32" (B32 B32 -> B32 Flag) Subtract { reversed: true };
        AddWithCarry "addc_co_u32" | "add_co_ci_u32" (B32 B32 Flag -> B32 Flag) Add;
        SubWithBorrow "subb_co_u32" | "sub_co_ci_u32" (B32 B32 Flag -> B32 Flag) Subtract { reversed: false };
        SubRevWithBorrow "subbrev_co_u32" | "subrev_co_ci_u32" (B32 B32 Flag -> B32 Flag) Subtract { reversed: true };
        Add3 "add3_u32" (B32 B32 B32 -> B32) Add;
        XorAdd "xad_u32" (B32 B32 B32 -> B32) Add;
        AddShl "add_lshl_u32" (B32 B32 B32 -> B32) ALL;
        ShlAdd32 "lshl_add_u32" (B32 B32 B32 -> B32) ShiftAdd;
        ShlAdd64 "lshl_add_u64" (B64 B32 B64 -> B64) ShiftAdd;
        Mul32 "mul_lo_u32" (B32 B32 -> B32) Multiply(32);
        MulHiU32 "mul_hi_u32" (B32 B32 -> B32) ALL;
        MulHiI32 "mul_hi_i32" (B32 B32 -> B32) ALL;
        MulU24 "mul_u32_u24" (B32 B32 -> B32) Multiply(24);
        MulI24 "mul_i32_i24" (B32 B32 -> B32) Multiply(24);
        MulHiU24 "mul_hi_u32_u24" (B32 B32 -> B32) ALL;
        MulHiI24 "mul_hi_i32_i24" (B32 B32 -> B32) ALL;
        MadU24 "mad_u32_u24" (B32 B32 B32 -> B32) Multiply(24);
        MadI24 "mad_i32_i24" (B32 B32 B32 -> B32) Multiply(24);
        MadU64 "mad_u64_u32" | "mad_co_u64_u32" (B32 B32 B64 -> B64 Flag) Multiply(32);
        MadI64 "mad_i64_i32" | "mad_co_i64_i32" (B32 B32 I64 -> I64 Flag) Multiply(32);
        MinI32 "min_i32" (B32 B32 -> B32) ALL;
        MinU32 "min_u32" (B32 B32 -> B32) ALL;
        MaxI32 "max_i32" (B32 B32 -> B32) ALL;
        MaxU32 "max_u32" (B32 B32 -> B32) ALL;
        Min3I32 "min3_i32" (B32 B32 B32 -> B32) ALL;
        Min3U32 "min3_u32" (B32 B32 B32 -> B32) ALL;
        Max3I32 "max3_i32" (B32 B32 B32 -> B32) ALL;
        Max3U32 "max3_u32" (B32 B32 B32 -> B32) ALL;
        Med3I32 "med3_i32" (B32 B32 B32 -> B32) ALL;
        Med3U32 "med3_u32" (B32 B32 B32 -> B32) ALL;
        MinMaxI32 "minmax_i32" (B32 B32 B32 -> B32) ALL;
        MinMaxU32 "minmax_u32" (B32 B32 B32 -> B32) ALL;
        MaxMinI32 "maxmin_i32" (B32 B32 B32 -> B32) ALL;
        MaxMinU32 "maxmin_u32" (B32 B32 B32 -> B32) ALL;

        Not32 "not_b32" (B32 -> B32) Xor;
        And32 "and_b32" (B32 B32 -> B32) AND;
        Or32 "or_b32" (B32 B32 -> B32) OR;
        Xor32 "xor_b32" (B32 B32 -> B32) Xor;
        Xnor32 "xnor_b32" (B32 B32 -> B32) Xor;
        Or3 "or3_b32" (B32 B32 B32 -> B32) Or3;
        Xor3 "xor3_b32" (B32 B32 B32 -> B32) Xor;
        AndOr "and_or_b32" (B32 B32 B32 -> B32) AndOr;
        ShlOr "lshl_or_b32" (B32 B32 B32 -> B32) ShiftLeftOr;
        Shl32 "lshlrev_b32" (B32 B32 -> B32) shift(true, false);
        ShrU32 "lshrrev_b32" (B32 B32 -> B32) shift(false, false);
        ShrI32 "ashrrev_i32" (B32 B32 -> B32) shift(false, true);
        Shl64 "lshlrev_b64" (B32 B64 -> B64) shift(true, false);
        ShrU64 "lshrrev_b64" (B32 B64 -> B64) shift(false, false);
        ShrI64 "ashrrev_i64" (B32 I64 -> I64) shift(false, true);
        ExtractU32 "bfe_u32" (B32 B32 B32 -> B32) Extract { signed: false };
        ExtractI32 "bfe_i32" (B32 B32 B32 -> B32) Extract { signed: true };
        Insert "bfi_b32" (B32 B32 B32 -> B32) Insert;
        Mask "bfm_b32" (B32 B32 -> B32) ALL;
        AlignBit "alignbit_b32" (B32 B32 B32 -> B32) Align(1);
        AlignByte "alignbyte_b32" (B32 B32 B32 -> B32) Align(8);
        Reverse "bfrev_b32" (B32 -> B32) ALL;
        CountOnes "bcnt_u32_b32" (B32 B32 -> B32) ALL;
        LeadingZeros "ffbh_u32" | "clz_i32_u32" (B32 -> B32) ALL;
        LowestOne "ffbl_b32" | "ctz_i32_b32" (B32 -> B32) ALL;
        LeadingSigns "ffbh_i32" | "cls_i32" (B32 -> B32) ALL;
        Permute "perm_b32" (B32 B32 B32 -> B32) Permute;

        Mov16 "mov_b16" (B16 -> B16) Move;
        Not16 "not_b16" (B16 -> B16) Xor;
        Select16 "cndmask_b16" (B16 B16 Flag -> B16) Select;
        And16 "and_b16" (B16 B16 -> B16) AND;
        Or16 "or_b16" (B16 B16 -> B16) OR;
        Xor16 "xor_b16" (B16 B16 -> B16) Xor;
        Add16 "add_u16" | "add_i16" | "add_nc_u16" | "add_nc_i16" (B16 B16 -> B16) Add;
        Sub16 "sub_u16" | "sub_i16" | "sub_nc_u16" | "sub_nc_i16" (B16 B16 -> B16) Subtract { reversed: false };
        SubRev16 "subrev_u16" (B16 B16 -> B16) Subtract { reversed: true };
        Mul16 "mul_lo_u16" (B16 B16 -> B16) Multiply(32);
        Mad16 "mad_u16" | "mad_i16" (B16 B16 B16 -> B16) Multiply(32);
        MadU32U16 "mad_u32_u16" (B16 B16 B32 -> B32) ALL;
        MadI32I16 "mad_i32_i16" (B16 B16 B32 -> B32) ALL;
        Shl16 "lshlrev_b16" (B16 B16 -> B16) shift(true, false);
        ShrU16 "lshrrev_b16" (B16 B16 -> B16) shift(false, false);
        ShrI16 "ashrrev_i16" (B16 B16 -> B16) shift(false, true);
        MinU16 "min_u16" (B16 B16 -> B16) ALL;
        MaxU16 "max_u16" (B16 B16 -> B16) ALL;
        MinI16 "min_i16" (B16 B16 -> B16) ALL;
        MaxI16 "max_i16" (B16 B16 -> B16) ALL;
        Min3U16 "min3_u16" (B16 B16 B16 -> B16) ALL;
        Max3U16 "max3_u16" (B16 B16 B16 -> B16) ALL;
        Med3U16 "med3_u16" (B16 B16 B16 -> B16) ALL;
        Min3I16 "min3_i16" (B16 B16 B16 -> B16) ALL;
        Max3I16 "max3_i16" (B16 B16 B16 -> B16) ALL;
        Med3I16 "med3_i16" (B16 B16 B16 -> B16) ALL;
        Pack "pack_b32_f16" (F16 F16 -> B32) Pack([false, false]);

        SadU8 "sad_u8" (B32 B32 B32 -> B32) ALL;
        SadHiU8 "sad_hi_u8" (B32 B32 B32 -> B32) ALL;
        SadU16 "sad_u16" (B32 B32 B32 -> B32) ALL;
        SadU32 "sad_u32" (B32 B32 B32 -> B32) ALL;
        MaskedSadU8 "msad_u8" (B32 B32 B32 -> B32) ALL;
        QuadSad "qsad_pk_u16_u8" (B64 B32 B64 -> B64) ALL;
        MaskedQuadSad "mqsad_pk_u16_u8" (B64 B32 B64 -> B64) ALL;
        MaskedQuadSadLow "mqsad_u32_u8, words 0 and 1" (B64 B32 B64 -> B64) ALL;
        MaskedQuadSadHigh "mqsad_u32_u8, words 2 and 3" (B64 B32 B64 -> B64) ALL;
        AverageU8 "lerp_u8" (B32 B32 B32 -> B32) ALL;
        SaturateToU8 "sat_pk_u8_i16" (B32 -> B16) Bytes { shifts: false };
        ShiftToI8 "ashr_pk_i8_i32" (B32 B32 B32 -> B16) Bytes { shifts: true };
        ShiftToU8 "ashr_pk_u8_i32" (B32 B32 B32 -> B16) Bytes { shifts: true };
        NextRandom "prng_b32" (B32 -> B32) ALL;
    }
}

functions! {
    /// What integer arithmetic becomes with the `clamp` modifier.
    Saturating {
        AddU32 "add_u32" | "add_nc_u32" (B32 B32 -> B32) ALL;
        SubU32 "sub_u32" | "sub_nc_u32" (B32 B32 -> B32) ALL;
        SubRevU32 "subrev_u32" | "subrev_nc_u32" (B32 B32 -> B32) ALL;
        AddI32 "add_i32" | "add_nc_i32" (B32 B32 -> B32) ALL;
        SubI32 "sub_i32" | "sub_nc_i32" (B32 B32 -> B32) ALL;
        AddCo "add_co_u32" (B32 B32 -> B32 Flag) ALL;
        SubCo "sub_co_u32" (B32 B32 -> B32 Flag) ALL;
        SubRevCo "subrev_co_u32" (B32 B32 -> B32 Flag) ALL;
        AddU16 "add_u16" | "add_nc_u16" (B16 B16 -> B16) ALL;
        SubU16 "sub_u16" | "sub_nc_u16" (B16 B16 -> B16) ALL;
        SubRevU16 "subrev_u16" (B16 B16 -> B16) ALL;
        AddI16 "add_i16" | "add_nc_i16" (B16 B16 -> B16) ALL;
        SubI16 "sub_i16" | "sub_nc_i16" (B16 B16 -> B16) ALL;
        MadU16 "mad_u16" (B16 B16 B16 -> B16) ALL;
        MadI16 "mad_i16" (B16 B16 B16 -> B16) ALL;
        MulU24 "mul_u32_u24" (B32 B32 -> B32) ALL;
        MulI24 "mul_i32_i24" (B32 B32 -> B32) ALL;
        MadU24 "mad_u32_u24" (B32 B32 B32 -> B32) ALL;
        MadI24 "mad_i32_i24" (B32 B32 B32 -> B32) ALL;
    }
}

functions! {
    /// What works alike in each [`Precision`], which is the end of the name and takes the place of `F32`.
    Float {
        Add "add" (F32 F32 -> F32) ALL;
        Sub "sub" (F32 F32 -> F32) ALL;
        SubRev "subrev" (F32 F32 -> F32) ALL;
        Mul "mul" (F32 F32 -> F32) ALL;
        Fma "fma" (F32 F32 F32 -> F32) ALL;
        Mad "mad" (F32 F32 F32 -> F32) ALL;
        Min "min" | "min_num" (F32 F32 -> F32) ALL;
        Max "max" | "max_num" (F32 F32 -> F32) ALL;
        Min3 "min3" | "min3_num" (F32 F32 F32 -> F32) ALL;
        Max3 "max3" | "max3_num" (F32 F32 F32 -> F32) ALL;
        Med3 "med3" | "med3_num" (F32 F32 F32 -> F32) ALL;
        MinMax "minmax" | "minmax_num" (F32 F32 F32 -> F32) ALL;
        MaxMin "maxmin" | "maxmin_num" (F32 F32 F32 -> F32) ALL;
        Minimum "minimum" (F32 F32 -> F32) ALL;
        Maximum "maximum" (F32 F32 -> F32) ALL;
        Minimum3 "minimum3" (F32 F32 F32 -> F32) ALL;
        Maximum3 "maximum3" (F32 F32 F32 -> F32) ALL;
        MinimumMaximum "minimummaximum" (F32 F32 F32 -> F32) ALL;
        MaximumMinimum "maximumminimum" (F32 F32 F32 -> F32) ALL;
        Floor "floor" (F32 -> F32) ALL;
        Ceil "ceil" (F32 -> F32) ALL;
        Trunc "trunc" (F32 -> F32) ALL;
        RoundToEven "rndne" (F32 -> F32) ALL;
        Fract "fract" (F32 -> F32) ALL;
        Rcp "rcp" | "rcp_iflag" (F32 -> F32) ALL;
        Sqrt "sqrt" (F32 -> F32) ALL;
        Rsq "rsq" (F32 -> F32) ALL;
        Exp "exp" | "exp_legacy" (F32 -> F32) ALL;
        Log "log" | "log_legacy" (F32 -> F32) ALL;
        Sin "sin" (F32 -> F32) ALL;
        Cos "cos" (F32 -> F32) ALL;
        Mantissa "frexp_mant" (F32 -> F32) ALL;
        DivFixup "div_fixup" (F32 F32 F32 -> F32) ALL;
    }
}

functions! {
    /// Floating-point computations that mix types, or are particular to one.
    Special {
        MulLegacy "mul_legacy_f32" | "mul_dx9_zero_f32" (F32 F32 -> F32) ALL;
        MadLegacy "mad_legacy_f32" (F32 F32 F32 -> F32) ALL;
        FmaLegacy "fma_legacy_f32" | "fma_dx9_zero_f32" (F32 F32 F32 -> F32) ALL;
        FmaToHalf "fma_mixlo_f16" | "fma_mixhi_f16" (F32 F32 F32 -> F16) ALL;
        Ldexp16 "ldexp_f16" (F16 B16 -> F16) ALL;
        Ldexp32 "ldexp_f32" (F32 B32 -> F32) ALL;
        Ldexp64 "ldexp_f64" (F64 B32 -> F64) ALL;
        Exponent16 "frexp_exp_i16_f16" (F16 -> B16) ALL;
        Exponent32 "frexp_exp_i32_f32" (F32 -> B32) ALL;
        Exponent64 "frexp_exp_i32_f64" (F64 -> B32) ALL;
        DivScale32 "div_scale_f32" (F32 F32 F32 -> F32 Flag) ALL;
        DivScale64 "div_scale_f64" (F64 F64 F64 -> F64 Flag) ALL;
        DivFmas32 "div_fmas_f32" (F32 F32 F32 Flag -> F32) ALL;
        DivFmas64 "div_fmas_f64" (F64 F64 F64 Flag -> F64) ALL;
        TwoOverPi "trig_preop_f64" (F64 B32 -> F64) ALL;
        CubeFace "cubeid_f32" (F32 F32 F32 -> F32) ALL;
        CubeS "cubesc_f32" (F32 F32 F32 -> F32) ALL;
        CubeT "cubetc_f32" (F32 F32 F32 -> F32) ALL;
        CubeMajorAxis "cubema_f32" (F32 F32 F32 -> F32) ALL;
    }
}

functions! {
    /// Conversions, under their names without `cvt_`: to the first type from the second.
    Convert {
        F32I32 "f32_i32" (B32 -> F32) ALL;
        F32U32 "f32_u32" (B32 -> F32) ALL;
        F32F64 "f32_f64" (F64 -> F32) ALL;
        F64I32 "f64_i32" (B32 -> F64) ALL;
        F64U32 "f64_u32" (B32 -> F64) ALL;
        F64F32 "f64_f32" (F32 -> F64) ALL;
        I32F32 "i32_f32" (F32 -> B32) ALL;
        U32F32 "u32_f32" (F32 -> B32) ALL;
        I32F64 "i32_f64" (F64 -> B32) ALL;
        U32F64 "u32_f64" (F64 -> B32) ALL;
        NearestI32 "rpi_i32_f32" | "nearest_i32_f32" (F32 -> B32) ALL;
        FloorI32 "flr_i32_f32" | "floor_i32_f32" (F32 -> B32) ALL;
        F16F32 "f16_f32" (F32 -> F16) ALL;
        F32F16 "f32_f16" (F16 -> F32) ALL;
        F16I16 "f16_i16" (B16 -> F16) ALL;
        F16U16 "f16_u16" (B16 -> F16) ALL;
        I16F16 "i16_f16" (F16 -> B16) ALL;
        U16F16 "u16_f16" (F16 -> B16) ALL;
        I32I16 "i32_i16" (B16 -> B32) ALL;
        U32U16 "u32_u16" (B16 -> B32) ALL;
        OffsetI4 "off_f32_i4" (B32 -> F32) Whole(0xf);
        F32Byte0 "f32_ubyte0" (B32 -> F32) Whole(0xff);
        F32Byte1 "f32_ubyte1" (B32 -> F32) Whole(0xff00);
        F32Byte2 "f32_ubyte2" (B32 -> F32) Whole(0xff_0000);
        F32Byte3 "f32_ubyte3" (B32 -> F32) Whole(0xff00_0000);
        F32Bf16 "f32_bf16" (Bf16 -> F32) ALL;
        NormalI16 "norm_i16_f16" (F16 -> B16) ALL;
        NormalU16 "norm_u16_f16" (F16 -> B16) ALL;
        PackF16 "pk_f16_f32" (F32 F32 -> F16Pair) Halves;
        PackF16TowardZero "pkrtz_f16_f32" | "pk_rtz_f16_f32" (F32 F32 -> F16Pair) Halves;
        PackBf16 "pk_bf16_f32" (F32 F32 -> B32) Halves;
        PackNormalI16 "pknorm_i16_f32" | "pk_norm_i16_f32" (F32 F32 -> B32) Halves;
        PackNormalU16 "pknorm_u16_f32" | "pk_norm_u16_f32" (F32 F32 -> B32) Halves;
        PackNormalI16F16 "pknorm_i16_f16" | "pk_norm_i16_f16" (F16 F16 -> B32) Halves;
        PackNormalU16F16 "pknorm_u16_f16" | "pk_norm_u16_f16" (F16 F16 -> B32) Halves;
        PackU16U32 "pk_u16_u32" (B32 B32 -> B32) Halves;
        PackI16I32 "pk_i16_i32" (B32 B32 -> B32) Halves;
        PackU16F32 "pk_u16_f32" (F32 F32 -> B32) Halves;
        PackI16F32 "pk_i16_f32" (F32 F32 -> B32) Halves;
        PackU8F32 "pk_u8_f32" (F32 B32 B32 -> B32) ALL;
    }
}

impl Precision {
    fn named(name: &str) -> Option<Self> {
        match name {
            "f16" => Some(Self::Half),
            "f32" => Some(Self::Single),
            "f64" => Some(Self::Double),
            _ => None,
        }
    }

    fn kind(self) -> Kind {
        match self {
            Self::Half => Kind::F16,
            Self::Single => Kind::F32,
            Self::Double => Kind::F64,
        }
    }
}

impl Number {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "i16" => Self::I16,
            "u16" => Self::U16,
            "i32" => Self::I32,
            "u32" => Self::U32,
            "i64" => Self::I64,
            "u64" => Self::U64,
            _ => Self::Float(Precision::named(name)?),
        })
    }

    fn kind(self) -> Kind {
        match self {
            Self::I16 | Self::U16 => Kind::B16,
            Self::I32 | Self::U32 => Kind::B32,
            Self::I64 => Kind::I64,
            Self::U64 => Kind::B64,
            Self::Float(precision) => precision.kind(),
        }
    }
}

impl Function {
    /// Those that their name alone settles.
    pub(in crate::decode) fn named(name: &str, features: &Features) -> Option<Self> {
        let (stem, class) = name.rsplit_once('_')?;
        match stem.split_once('_') {
            Some(("cmp" | "cmpx", "class")) => return Precision::named(class).map(Self::Class),
            Some(("cmp" | "cmpx", relation)) => {
                return Some(Self::Compare(
                    Relation::named(relation)?,
                    Number::named(class)?,
                ));
            }
            _ => {}
        }
        if let Some(name) = name.strip_prefix("cvt_") {
            let format = || SmallFloat::named(name.strip_prefix("f32_")?, features.fp8?);
            return (Convert::named(name).map(Self::Convert)).or_else(|| format().map(Self::Widen));
        }
        (Integer::named(name).map(Self::Integer))
            .or_else(|| Special::named(name).map(Self::Special))
            .or_else(|| Some(Self::Float(Float::named(stem)?, Precision::named(class)?)))
    }

    pub(crate) fn signature(self) -> Signature {
        match self {
            Self::Integer(function) => function.signature(),
            Self::Saturating(function) => function.signature(),
            Self::TruthTable(_, kind) => Signature::new(&[kind; 3], &[kind]),
            Self::Float(function, precision) => {
                let count = function.signature().source_kinds().count();
                Signature::new(&[precision.kind(); 3][..count], &[precision.kind()])
            }
            Self::Special(function) => function.signature(),
            Self::Convert(function) => function.signature(),
            Self::Widen(_) => Signature::new(&[Kind::B32], &[Kind::F32]),
            Self::Compare(_, number) => Signature::new(&[number.kind(); 2], &[Kind::Flag]),
            // A single is taken as bits, because classifying must see denormals in any mode.
            Self::Class(Precision::Single) => Signature::new(&[Kind::B32; 2], &[Kind::Flag]),
            Self::Class(precision) => Signature::new(&[precision.kind(), Kind::B32], &[Kind::Flag]),
            Self::Dot(dot) => dot.signature(),
        }
    }

    pub(crate) fn rule(self) -> Rule {
        match self {
            Self::Integer(function) => function.rule(),
            Self::Saturating(function) => function.rule(),
            Self::TruthTable(table, _) => Rule::Table(table),
            Self::Float(function, _) => function.rule(),
            Self::Special(function) => function.rule(),
            Self::Convert(function) => function.rule(),
            Self::Widen(_) => Whole(0xff),
            Self::Compare(_, Number::Float(_)) | Self::Class(_) => Rule::Classify,
            Self::Compare(relation, Number::I16 | Number::I32 | Number::I64) => relation.rule(true),
            Self::Compare(relation, Number::U16 | Number::U32 | Number::U64) => {
                relation.rule(false)
            }
            Self::Dot(_) => ALL,
        }
    }
}
