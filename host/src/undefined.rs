//! Puts what `-fsanitize=undefined` has caught into words.
//!
//! The compiler describes a check as the name of clang's handler and then its details, with tabs
//! between. A detail is a number, or a type: its kind, its width and sign as clang encodes them, and its name.

const INTEGER: u32 = 0;
const FLOAT: u32 = 1;

#[derive(Clone, Copy, Default)]
struct Type<'a> {
    is_float: bool,
    is_signed: bool,
    /// Zero if its values cannot be shown.
    bits: u32,
    name: &'a str,
}

impl<'a> Type<'a> {
    fn parse(detail: &'a str) -> Option<Self> {
        let mut parts = detail.splitn(3, ' ');
        let [kind, width] = [parts.next()?, parts.next()?].map(|it| it.parse().unwrap_or(u32::MAX));
        let bits = match kind {
            INTEGER => 1u32.checked_shl(width >> 1).unwrap_or(0),
            FLOAT => width,
            _ => 0,
        };
        Some(Self {
            is_float: kind == FLOAT,
            is_signed: kind == INTEGER && width & 1 != 0,
            // A wider one is passed by its address.
            bits: if bits <= 64 { bits } else { 0 },
            name: parts.next()?,
        })
    }

    fn integer(self, bits: u64) -> i128 {
        let unused = (64 - self.bits) % 64;
        match self.is_signed {
            true => ((bits << unused) as i64 >> unused).into(),
            false => (bits << unused >> unused).into(),
        }
    }

    fn show(self, bits: u64) -> String {
        match (self.is_float, self.bits) {
            (true, 32) => format!("{:?}", f32::from_bits(bits as u32)),
            (true, 64) => format!("{:?}", f64::from_bits(bits)),
            (false, 1..) => self.integer(bits).to_string(),
            _ => format!("(a value of {})", self.name),
        }
    }
}

/// The name that `-fsanitize=` has for the check, and what happened.
pub(crate) fn describe(description: &str, [first, second]: [u64; 2]) -> (&'static str, String) {
    let mut parts = description.split('\t');
    let handler = parts.next().unwrap_or_default();
    let mut types = parts.clone().filter_map(Type::parse);
    let [one, other] = [(); 2].map(|()| types.next().unwrap_or_default());
    let number = parts.find_map(|it| it.parse::<u32>().ok());
    let (a, name) = (one.show(first), one.name);
    let overflow = |expression: String| {
        let check = if one.is_signed {
            "signed-integer-overflow"
        } else {
            "unsigned-integer-overflow"
        };
        (check, format!("{expression} does not fit in {name}"))
    };
    let binary = |operator| format!("{a} {operator} {}", one.show(second));
    match handler {
        "add_overflow" => overflow(binary('+')),
        "sub_overflow" => overflow(binary('-')),
        "mul_overflow" => overflow(binary('*')),
        "negate_overflow" => overflow(format!("-({a})")),
        "divrem_overflow" if one.is_float => {
            ("float-divide-by-zero", format!("{a} is divided by zero"))
        }
        "divrem_overflow" if second == 0 => {
            ("integer-divide-by-zero", format!("{a} is divided by zero"))
        }
        "divrem_overflow" => overflow(binary('/')),
        "shift_out_of_bounds" => shift([one, other], [first, second]),
        "float_cast_overflow" => (
            "float-cast-overflow",
            format!("{a} does not fit in {}", other.name),
        ),
        "out_of_bounds" => (
            "array-bounds",
            format!("index {} is outside {name}", other.show(first)),
        ),
        "load_invalid_value" => {
            let check = if matches!(name.trim_start_matches("const "), "bool" | "_Bool") {
                "bool"
            } else {
                "enum"
            };
            (check, format!("{} is no value of {name}", first as i32))
        }
        "implicit_conversion" => {
            let message = format!(
                "{a} becomes {} when {name} is converted to {}",
                other.show(second),
                other.name
            );
            ("implicit-conversion", message)
        }
        "vla_bound_not_positive" => ("vla-bound", format!("an array has the length {a}")),
        "builtin_unreachable" => (
            "unreachable",
            "code that is marked unreachable was reached".into(),
        ),
        "missing_return" => (
            "return",
            "the function ends without returning a value".into(),
        ),
        "invalid_builtin" if number == Some(2) => {
            ("builtin", "what `__builtin_assume` states is false".into())
        }
        "invalid_builtin" => (
            "builtin",
            "the leading or trailing zeros of 0 are counted".into(),
        ),
        "pointer_overflow" => (
            "pointer-overflow",
            format!("an offset takes the pointer {first:#x} to {second:#x}"),
        ),
        _ => ("undefined", format!("clang's check `{handler}` has failed")),
    }
}

fn shift([left, right]: [Type<'_>; 2], [value, count]: [u64; 2]) -> (&'static str, String) {
    let (a, b, name) = (left.show(value), right.show(count), left.name);
    if left.bits > 0 && !(0..left.bits.into()).contains(&right.integer(count)) {
        let most = left.bits - 1;
        (
            "shift-exponent",
            format!("{a} is shifted by {b}, and {name} allows 0 to {most}"),
        )
    } else if left.integer(value) < 0 {
        ("shift-base", format!("{a} << {b} shifts a negative {name}"))
    } else {
        let check = if left.is_signed {
            "shift-base"
        } else {
            "unsigned-shift-base"
        };
        (check, format!("{a} << {b} does not fit in {name}"))
    }
}

/// Whether the check is of something that is defined, and only suspect.
pub(crate) fn is_defined(check: &str) -> bool {
    matches!(
        check,
        "unsigned-integer-overflow"
            | "unsigned-shift-base"
            | "implicit-conversion"
            | "float-divide-by-zero"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_are_read_by_their_types() {
        let said = |text, operands| describe(text, operands).1;
        let minus_one = u32::MAX.into();
        assert_eq!(
            said("mul_overflow\t0 11 int", [65536, 40000]),
            "65536 * 40000 does not fit in int"
        );
        assert_eq!(
            said("divrem_overflow\t0 11 int", [1 << 31, minus_one]),
            "-2147483648 / -1 does not fit in int"
        );
        assert_eq!(
            said("add_overflow\t0 10 unsigned int", [minus_one, 1]),
            "4294967295 + 1 does not fit in unsigned int"
        );
        assert_eq!(
            said("negate_overflow\t0 15 __int128", [8, 0]),
            "-((a value of __int128)) does not fit in __int128"
        );
        assert_eq!(
            said(
                "float_cast_overflow\t1 32 float\t0 11 int",
                [3e9f32.to_bits().into(), 0]
            ),
            "3000000000.0 does not fit in int"
        );
    }

    #[test]
    fn a_damaged_description_still_gives_words() {
        for text in [
            "",
            "shift_out_of_bounds",
            "add_overflow\t0 999 int",
            "shift_out_of_bounds\t0 0 a\t1 0 b\t",
        ] {
            assert!(!describe(text, [u64::MAX; 2]).1.is_empty());
        }
    }
}
