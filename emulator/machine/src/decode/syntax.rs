//! Parses one line of LLVM's amdgcn assembly into a mnemonic, operands and modifiers.
//!
//! Whoever decodes the instruction takes the operands and modifiers that it understands.
//! [`Assembly::finish`] refuses it if any are left, so nothing is ever silently ignored.

use std::collections::VecDeque;

use hipsan_abi::gpus::Features;

use super::operand::{Kind, Uniform, Word};
use crate::number::Half;
use crate::target::{PRIVATE_APERTURE, RegisterCounts, SHARED_APERTURE, Sgpr, Vgpr};

/// Why an instruction cannot be executed. It reads as a phrase before the instruction's text.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unsupported {
    #[error("the instruction")]
    Mnemonic,
    #[error("the operands of")]
    Operands,
    #[error("`{0}` in")]
    Modifier(String),
}

pub(super) type Decoded<T> = Result<T, Unsupported>;

/// Decodes one family of instructions, or returns [`Unsupported::Mnemonic`] with `Assembly` untouched.
pub(super) type Family<T> = fn(&mut Assembly<'_>) -> Decoded<T>;

pub(super) fn first_of<T>(families: &[Family<T>], assembly: &mut Assembly<'_>) -> Decoded<T> {
    for family in families {
        match family(assembly) {
            Err(Unsupported::Mnemonic) => {}
            result => return result,
        }
    }
    Err(Unsupported::Mnemonic)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Vector(Vgpr),
    Scalar(Sgpr),
    /// An inline constant or an aperture, whose value does not depend on the operand's type.
    Integer(i64),
    Float(f64),
    /// Bits that follow the instruction.
    Literal(u64),
    /// `null` or `off`.
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) place: Place,
    /// Registers in the range.
    pub(super) count: usize,
    pub(super) negate: bool,
    pub(super) absolute: bool,
    pub(super) sign_extend: bool,
    /// Written as `v0.h`.
    pub(super) high_half: bool,
}

impl From<Place> for Operand {
    fn from(place: Place) -> Self {
        Self {
            place,
            count: 1,
            negate: false,
            absolute: false,
            sign_extend: false,
            high_half: false,
        }
    }
}

impl Operand {
    pub(super) fn has_modifiers(&self) -> bool {
        self.negate || self.absolute || self.sign_extend
    }

    pub(super) fn vgpr(&self) -> Decoded<Vgpr> {
        match self.place {
            Place::Vector(register) if !self.has_modifiers() => Ok(register),
            _ => Err(Unsupported::Operands),
        }
    }

    /// The register itself, or the sink for `null`.
    pub(super) fn sgpr(&self) -> Decoded<Sgpr> {
        match self.place {
            Place::Scalar(register) => Ok(register),
            Place::Nothing => Ok(Sgpr::SINK),
            _ => Err(Unsupported::Operands),
        }
    }

    /// `None` for `off`.
    pub(super) fn optional_vgpr(&self) -> Decoded<Option<Vgpr>> {
        (self.place != Place::Nothing)
            .then(|| self.vgpr())
            .transpose()
    }

    /// A constant gets the bits that it has as a `kind`.
    pub(super) fn word(&self, kind: Kind) -> Word {
        Word::Constant(match (self.place, kind) {
            (Place::Vector(register), _) => return Word::Vector(register),
            (Place::Scalar(register), _) => return Word::Scalar(register),
            (Place::Nothing, _) => 0,
            (Place::Integer(value), _) => value as u64,
            (Place::Float(value), Kind::F16 | Kind::F16Pair) => Half(value).to_bits().into(),
            (Place::Float(value), Kind::Bf16) => ((value as f32).to_bits() >> 16).into(),
            (Place::Float(value), _) if kind.is_wide() => value.to_bits(),
            (Place::Float(value), _) => (value as f32).to_bits().into(),
            (Place::Literal(bits), Kind::F64) if bits >> 32 == 0 => bits << 32,
            (Place::Literal(bits), Kind::I64) if bits >> 32 == 0 => bits as i32 as u64,
            (Place::Literal(bits), _) => bits,
        })
    }

    pub(super) fn uniform(&self, kind: Kind) -> Decoded<Uniform> {
        match self.word(kind) {
            Word::Vector(_) => Err(Unsupported::Operands),
            Word::Scalar(register) => Ok(Uniform::Register(register)),
            Word::Constant(bits) => Ok(Uniform::Constant(bits)),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let inside =
            |open: &str, close: char| Self::parse(text.strip_prefix(open)?.strip_suffix(close)?);
        if let Some(place) = parse_number(text) {
            Some(place.into())
        } else if let Some(inner) = text
            .strip_prefix('-')
            .and_then(Self::parse)
            .or_else(|| inside("neg(", ')'))
        {
            Some(Self {
                negate: true,
                ..inner
            })
        } else if let Some(inner) = inside("|", '|').or_else(|| inside("abs(", ')')) {
            Some(Self {
                absolute: true,
                ..inner
            })
        } else if let Some(literal) = inside("lit(", ')') {
            Some(literal)
        } else if let Some(inner) = inside("sext(", ')') {
            Some(Self {
                sign_extend: true,
                ..inner
            })
        } else if let Some((register, half @ ("l" | "h"))) = text.split_once('.') {
            Some(Self {
                high_half: half == "h",
                ..Self::parse(register)?
            })
        } else {
            let (place, count) = parse_named(text).or_else(|| parse_registers(text))?;
            Some(Self {
                count,
                ..place.into()
            })
        }
    }
}

fn parse_integer(text: &str) -> Option<i64> {
    match (text.strip_prefix("0x"), text.strip_prefix("-0x")) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok().map(|bits| bits as i64),
        (_, Some(digits)) => i64::from_str_radix(digits, 16).ok().map(|value| -value),
        _ => text.parse().ok(),
    }
}

fn parse_number(text: &str) -> Option<Place> {
    match parse_integer(text) {
        Some(bits) if text.starts_with("0x") => Some(Place::Literal(bits as u64)),
        Some(value) => Some(Place::Integer(value)),
        None if text.contains('.') => text.parse().ok().map(Place::Float),
        None => None,
    }
}

fn parse_named(text: &str) -> Option<(Place, usize)> {
    let (name, offset, count) = match text.rsplit_once('_') {
        Some((name, "lo")) => (name, 0, 1),
        Some((name, "hi")) => (name, 1, 1),
        _ => (text, 0, 2),
    };
    let aperture = |address: u64| (Place::Integer(address as i64), 2);
    Some(match name {
        "vcc" => (Place::Scalar(Sgpr::VCC.plus(offset)), count),
        "exec" => (Place::Scalar(Sgpr::EXEC.plus(offset)), count),
        "flat_scratch" => (Place::Scalar(Sgpr::FLAT_SCRATCH.plus(offset)), count),
        "m0" => (Place::Scalar(Sgpr::M0), 1),
        "src_scc" | "scc" => (Place::Scalar(Sgpr::SCC), 1),
        "null" | "off" => (Place::Nothing, 1),
        "src_shared_base" => aperture(SHARED_APERTURE),
        "src_shared_limit" => aperture(SHARED_APERTURE | 0xffff_ffff),
        "src_private_base" => aperture(PRIVATE_APERTURE),
        "src_private_limit" => aperture(PRIVATE_APERTURE | 0xffff_ffff),
        _ => return None,
    })
}

/// `v7`, `s[2:3]`, `a[0:15]` or `ttmp4`.
fn parse_registers(text: &str) -> Option<(Place, usize)> {
    let (file, numbers) = text.split_at(text.find(|c: char| !c.is_ascii_lowercase())?);
    let range = numbers
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']')?.split_once(':'));
    let (first, last) = range.unwrap_or((numbers, numbers));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "v" => Place::Vector(Vgpr(0).plus(first)),
        "a" => Place::Vector(Vgpr::A0.plus(first)),
        "s" => Place::Scalar(Sgpr(0).plus(first)),
        "ttmp" => Place::Scalar(Sgpr::TTMP0.plus(first)),
        _ => return None,
    };
    Some((place, last.checked_sub(first)? + 1))
}

/// Splits at spaces and commas that are outside brackets.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |c: char| {
        match c {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    text.split(is_separator).filter(|token| !token.is_empty())
}

pub(super) struct Assembly<'a> {
    pub(super) features: &'static Features,
    /// Without the suffix that names the encoding.
    pub(super) mnemonic: &'a str,
    pub(super) operands: VecDeque<Operand>,
    /// The second instruction of a dual-issue pair.
    pub(super) partner: Option<Box<Assembly<'a>>>,
    modifiers: Vec<&'a str>,
    first_word: u32,
}

impl<'a> Assembly<'a> {
    pub(super) fn parse(
        features: &'static Features,
        text: &'a str,
        first_word: u32,
    ) -> Decoded<Self> {
        let (text, partner) = match text.split_once("::") {
            Some((text, second)) => (
                text,
                Some(Box::new(Self::parse(features, second, first_word)?)),
            ),
            None => (text, None),
        };
        let mut tokens = tokens(text);
        let mut mnemonic = tokens.next().ok_or(Unsupported::Mnemonic)?;
        for suffix in ["_dpp", "_sdwa", "_e32", "_e64"] {
            mnemonic = mnemonic.strip_suffix(suffix).unwrap_or(mnemonic);
        }
        let (mut operands, mut modifiers) = (VecDeque::new(), Vec::new());
        for token in tokens {
            match Operand::parse(token) {
                Some(operand) => operands.push_back(operand),
                None => modifiers.push(token),
            }
        }
        Ok(Self {
            features,
            mnemonic,
            operands,
            partner,
            modifiers,
            first_word,
        })
    }

    /// How many vector registers a wave must have to execute this.
    pub(super) fn registers(&self) -> RegisterCounts {
        let mut needed = self
            .partner
            .as_ref()
            .map(|partner| partner.registers())
            .unwrap_or_default();
        for operand in &self.operands {
            if let Place::Vector(first) = operand.place {
                let end = first.plus(operand.count).0;
                if first.0 < Vgpr::A0.0 {
                    needed.ordinary = needed.ordinary.max(end);
                } else {
                    needed.accumulation = needed.accumulation.max(end - Vgpr::A0.0);
                }
            }
        }
        needed
    }

    /// Takes the next operand.
    pub(super) fn operand(&mut self) -> Decoded<Operand> {
        self.operands.pop_front().ok_or(Unsupported::Operands)
    }

    pub(super) fn vgpr(&mut self) -> Decoded<Vgpr> {
        self.operand()?.vgpr()
    }

    pub(super) fn sgpr(&mut self) -> Decoded<Sgpr> {
        self.operand()?.sgpr()
    }

    pub(super) fn uniform(&mut self, kind: Kind) -> Decoded<Uniform> {
        self.operand()?.uniform(kind)
    }

    /// Takes the 16-bit immediate from the encoding, in place of all that is left of the text,
    /// where LLVM prints it symbolically.
    pub(super) fn immediate(&mut self) -> u16 {
        self.operands.clear();
        self.modifiers.clear();
        self.first_word as u16
    }

    /// Takes the four bits of VOP3's `OP_SEL` from the encoding, where they mean something else than
    /// halves, and LLVM prints them in several ways.
    pub(super) fn selection(&mut self) -> u32 {
        self.value("op_sel");
        self.value("byte_sel");
        self.first_word >> 11 & 0xf
    }

    /// Takes a modifier that has no value, such as `clamp`.
    pub(super) fn flag(&mut self, name: &str) -> bool {
        let index = self.modifiers.iter().position(|modifier| *modifier == name);
        index.map(|index| self.modifiers.remove(index)).is_some()
    }

    /// Takes the value of a modifier such as `dst_sel:BYTE_0`.
    pub(super) fn value(&mut self, name: &str) -> Option<&'a str> {
        let value_of = |modifier: &'a str| modifier.strip_prefix(name)?.strip_prefix(':');
        let index = self
            .modifiers
            .iter()
            .position(|modifier| value_of(modifier).is_some())?;
        value_of(self.modifiers.remove(index))
    }

    /// Takes a modifier such as `offset:16`.
    pub(super) fn number(&mut self, name: &str) -> Decoded<Option<i64>> {
        let parse =
            |text| parse_integer(text).ok_or_else(|| Unsupported::Modifier(name.to_owned()));
        self.value(name).map(parse).transpose()
    }

    /// Looks at a modifier such as `vmcnt(2)`.
    pub(super) fn count(&self, name: &str) -> Option<u16> {
        let mut counts = self.modifiers.iter().filter_map(|it| it.strip_prefix(name));
        counts.next()?.trim_matches(['(', ')']).parse().ok()
    }

    /// Takes a modifier such as `quad_perm:[1,0,3,2]`.
    pub(super) fn list(&mut self, name: &str) -> Decoded<Option<Vec<usize>>> {
        let parse = |text: &str| {
            let items = text.trim_matches(['[', ']']).split(',').map(str::parse);
            items
                .collect::<Result<_, _>>()
                .map_err(|_| Unsupported::Modifier(name.to_owned()))
        };
        self.value(name).map(parse).transpose()
    }

    /// Takes a modifier such as `op_sel:[0,1,0]`. Entries that are not written are `default`.
    pub(super) fn bits(&mut self, name: &str, default: bool) -> Decoded<[bool; 4]> {
        let list = self.list(name)?.unwrap_or_default();
        Ok(std::array::from_fn(|index| {
            list.get(index).map_or(default, |&bit| bit != 0)
        }))
    }

    pub(super) fn finish(&self) -> Decoded<()> {
        match self.modifiers.first() {
            Some(modifier) => Err(Unsupported::Modifier((*modifier).to_owned())),
            None if !self.operands.is_empty() || self.partner.is_some() => {
                Err(Unsupported::Operands)
            }
            None => Ok(()),
        }
    }
}
