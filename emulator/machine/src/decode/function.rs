//! What is known of a computation without making it: its operands' types, and what depends on what.
//!
//! A family of computations is a table, written with [`functions!`]. Each row names one computation,
//! lists the mnemonics that GPUs have for it, and gives its [`Signature`] and its [`Rule`]:
//!
//! ```text
//! AddCo "add_co_u32" (B32 B32 -> B32 Flag) Add;
//! ```

use super::operand::Kind;

/// The types that a computation takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    /// [`Kind::Absent`] after the last.
    pub(crate) sources: [Kind; 3],
    pub(crate) takes_flag: bool,
    pub(crate) result: Kind,
    pub(crate) gives_flag: bool,
}

impl Signature {
    /// Each list has its values first, and then perhaps a flag.
    pub(crate) fn new(takes: &[Kind], gives: &[Kind]) -> Self {
        let value = |list: &[Kind], index: usize| {
            let kind = list.get(index).copied().filter(|&kind| kind != Kind::Flag);
            kind.unwrap_or(Kind::Absent)
        };
        Self {
            sources: [0, 1, 2].map(|index| value(takes, index)),
            takes_flag: takes.contains(&Kind::Flag),
            result: value(gives, 0),
            gives_flag: gives.contains(&Kind::Flag),
        }
    }

    pub(crate) fn source_kinds(self) -> impl Iterator<Item = Kind> {
        self.sources
            .into_iter()
            .take_while(|&kind| kind != Kind::Absent)
    }

    /// The number of bits in which it computes.
    pub(crate) fn width(self) -> u32 {
        match self.result {
            Kind::Absent => self.sources[0].width(),
            result => result.width(),
        }
    }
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
    /// Bit `4a + 2b + c` of this truth table.
    Table(u8),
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
    /// The low half depends on all of `a`, and the high half on all of `b`.
    Halves,
    /// Two bytes, of which each depends on a half of `a`, or else on `c` and on one of `a` and `b`.
    Bytes {
        shifts: bool,
    },
    /// Bit `b` of `a`.
    TestBit,
    /// Each bit depends on those that are not above it.
    Add,
    /// Likewise. `reversed` if it is `b - a`.
    Subtract {
        reversed: bool,
    },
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

/// For a result of which each bit may depend on any bit of the inputs.
pub(super) const ALL: Rule = Rule::Whole(u64::MAX);

macro_rules! functions {
    ($(#[$doc:meta])* $family:ident {$(
        $variant:ident $($name:literal)|+ ($($takes:ident)* -> $($gives:ident)*) $rule:expr;
    )*}) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $family {
            $($variant),*
        }

        impl $family {
            #[cfg(test)]
            pub(crate) const EVERY: &[Self] = &[$(Self::$variant),*];

            pub(in $crate::decode) fn named(name: &str) -> Option<Self> {
                match name {
                    $($($name)|+ => Some(Self::$variant),)*
                    _ => None,
                }
            }

            fn signature(self) -> Signature {
                match self {
                    $(Self::$variant => Signature::new(&[$(Kind::$takes),*], &[$(Kind::$gives),*])),*
                }
            }

            fn rule(self) -> Rule {
                match self {
                    $(Self::$variant => $rule),*
                }
            }
        }
    };
}
pub(super) use functions;

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    pub(crate) less: bool,
    pub(crate) equal: bool,
    pub(crate) greater: bool,
    /// One of two floats is NaN.
    pub(crate) unordered: bool,
}

impl Relation {
    pub(super) fn named(name: &str) -> Option<Self> {
        fn outcomes(name: &str) -> Option<u8> {
            const NAMES: [&str; 9] = ["f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u"];
            match name {
                "ne" => outcomes("lg"),
                "t" | "tru" => Some(!0),
                _ if let Some(rest) = name.strip_prefix('n') => Some(!outcomes(rest)?),
                _ => Some(NAMES.iter().position(|known| *known == name)? as u8),
            }
        }
        let bits = outcomes(name)?;
        let [less, equal, greater, unordered] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        Some(Self {
            less,
            equal,
            greater,
            unordered,
        })
    }

    /// For a comparison of integers.
    pub(super) fn rule(self, signed: bool) -> Rule {
        if self.less == self.greater && self.less != self.equal {
            Rule::Equal
        } else {
            Rule::Order { signed }
        }
    }
}
