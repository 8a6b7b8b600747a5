//! A computation on each lane, with its operands and their modifiers.

use super::dpp::Dpp;
use super::functions::Function;
use crate::decode::operand::{Kind, Uniform, Word};
use crate::decode::syntax::{Assembly, Decoded, Operand};
use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Debug)]
pub(crate) struct LaneOp {
    pub(crate) function: Function,
    pub(crate) sources: Vec<Source>,
    /// For the first source.
    pub(crate) dpp: Option<Box<Dpp>>,
    /// A mask of carries or choices. Zero if the function takes none.
    pub(crate) flags_from: Uniform,
    pub(crate) destination: Option<Destination>,
    pub(crate) flags_to: Vec<Sgpr>,
}

impl LaneOp {
    pub(super) fn new(function: Function, sources: Vec<Source>, destination: Destination) -> Self {
        Self {
            function,
            sources,
            dpp: None,
            flags_from: Uniform::ZERO,
            destination: Some(destination),
            flags_to: Vec::new(),
        }
    }
}

/// A byte or a half of a register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub(crate) shift: u32,
    pub(crate) width: u32,
}

impl Field {
    pub(super) fn half(high: bool) -> Self {
        Self {
            shift: if high { 16 } else { 0 },
            width: 16,
        }
    }

    pub(super) fn byte(index: u32) -> Self {
        Self {
            shift: 8 * index,
            width: 8,
        }
    }
}

/// What is done to a source's highest bit, in the order of these fields.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sign {
    pub(crate) absolute: bool,
    pub(crate) negate: bool,
}

impl Sign {
    pub(in crate::decode) fn of(operand: &Operand) -> Self {
        Self {
            absolute: operand.absolute,
            negate: operand.negate,
        }
    }

    #[inline(always)]
    pub(crate) fn is_changed(self) -> bool {
        self.absolute | self.negate
    }
}

/// Where a source comes from, and what is done to it, in the order of these fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub(crate) word: Word,
    pub(crate) kind: Kind,
    pub(crate) field: Option<Field>,
    pub(crate) sign_extend: bool,
    /// The value is a half, and the function wants a single.
    pub(crate) widen: bool,
    pub(crate) sign: Sign,
}

impl Source {
    pub(crate) fn plain(word: Word, kind: Kind) -> Self {
        Self {
            word,
            kind,
            field: None,
            sign_extend: false,
            widen: false,
            sign: Sign::default(),
        }
    }

    pub(super) fn new(operand: Operand, kind: Kind) -> Self {
        Self {
            field: operand.high_half.then(|| Field::half(true)),
            sign_extend: operand.sign_extend,
            sign: Sign::of(&operand),
            ..Self::plain(operand.word(kind), kind)
        }
    }

    #[inline(always)]
    pub(crate) fn is_modified(&self) -> bool {
        self.field.is_some() | self.widen | self.sign.is_changed()
    }
}

/// What becomes of the bits around a result that fills only a [`Field`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Surround {
    Zero,
    SignExtend,
    Preserve,
}

/// What is done to a float result, in the order of these fields.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Adjustment {
    pub(crate) scale: Option<f32>,
    /// To between 0 and 1.
    pub(crate) clamp: bool,
}

impl Adjustment {
    pub(in crate::decode) fn take(clamp: bool, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        let divisor = assembly.number("div")?.map(|divisor| 1.0 / divisor as f32);
        let factor = assembly.number("mul")?.map(|factor| factor as f32);
        Ok(Self {
            scale: factor.or(divisor),
            clamp,
        })
    }

    #[inline(always)]
    pub(crate) fn changes_value(self) -> bool {
        self.clamp | self.scale.is_some()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Destination {
    pub(crate) register: Vgpr,
    pub(crate) field: Option<(Field, Surround)>,
    pub(crate) adjustment: Adjustment,
}

impl Destination {
    pub(crate) fn whole(register: Vgpr) -> Self {
        Self {
            register,
            field: None,
            adjustment: Adjustment::default(),
        }
    }

    pub(crate) fn is_modified(&self) -> bool {
        self.field.is_some() || self.adjustment.changes_value()
    }
}
