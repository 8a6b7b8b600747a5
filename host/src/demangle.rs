//! The symbols of C++ and of OpenMP, as people would name them.

use std::collections::BTreeSet;
use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::limits::{MAX_DEMANGLED_BYTES, MAX_DEMANGLER_DEPTH};

/// How the names of OpenMP's kernels begin.
pub(crate) const TARGET_REGION: &str = "target region at line ";

/// `_Z5scalePfi` as `scale(float*, int)`. What clang outlines for OpenMP is named after its place. Any
/// other name comes back unchanged.
pub fn demangle(symbol: &str) -> String {
    let own = symbol.split("_omp_outlined").next().unwrap_or(symbol);
    name_region(own).unwrap_or_else(|| demangle_function(own))
}

fn demangle_function(symbol: &str) -> String {
    demangle_itanium(symbol).unwrap_or_else(|| symbol.to_owned())
}

/// The symbol is `__omp_offloading_DEVICE_INODE_FUNCTION_lLINE`, and then what tells its parts apart.
fn name_region(symbol: &str) -> Option<String> {
    let place = symbol
        .strip_prefix("__omp_offloading_")?
        .splitn(3, '_')
        .nth(2)?;
    let (function, rest) = place.rsplit_once("_l")?;
    let line: u32 = rest.split(['_', '.']).next()?.parse().ok()?;
    Some(format!(
        "{TARGET_REGION}{line} of {}",
        demangle_function(function)
    ))
}

fn demangle_itanium(symbol: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    // Suffixes such as `.kd` and `.intern.HASH` are the toolchain's, not the user's.
    let mangled = symbol.split('.').next()?;
    let stand_ins = stand_ins(mangled);
    let hide = |name: String, (real, ascii): &(char, String)| name.replace(*real, ascii);
    let mangled = stand_ins.iter().fold(mangled.to_owned(), hide);
    let parsing = ParseOptions::default().recursion_limit(MAX_DEMANGLER_DEPTH);
    let parsed = Symbol::new_with_options(mangled.as_str(), &parsing).ok()?;
    let printing = DemangleOptions::default().recursion_limit(MAX_DEMANGLER_DEPTH);
    let mut name = BoundedName::default();
    parsed.structured_demangle(&mut name, &printing).ok()?;
    let restore =
        |name: String, (real, ascii): &(char, String)| name.replace(ascii, &real.to_string());
    Some(stand_ins.iter().fold(name.0, restore))
}

#[derive(Default)]
struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// The demangler takes ASCII alone, so other characters go through it as ASCII of the same length.
fn stand_ins(mangled: &str) -> Vec<(char, String)> {
    let others = BTreeSet::from_iter(mangled.chars().filter(|character| !character.is_ascii()));
    let marks = ('A'..='Z')
        .chain('a'..='z')
        .map(|letter| format!("${letter}"));
    let unused = marks.filter(|mark| !mangled.contains(mark));
    let pad = |(real, mark): (char, String)| (real, mark + &"_".repeat(real.len_utf8() - 2));
    others.into_iter().zip(unused).map(pad).collect()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_in_the_source() {
        assert_eq!(demangle("_Z5scalePfi"), "scale(float*, int)");
        assert_eq!(demangle("_Z5scalePfi.kd"), "scale(float*, int)");
        assert_eq!(demangle("_ZL5table.static.3f2a"), "table");
        assert_eq!(demangle("_ZN6数列7größeEPi"), "数列::größe(int*)");
        assert_eq!(demangle("_Z4fillIdEvPT_"), "void fill<double>(double*)");
    }

    #[test]
    fn a_name_that_would_be_enormous_stays_mangled() {
        // Each parameter is a pair of the one before.
        let nested = |depth| {
            let pairs = ('0'..='9').chain('A'..='Z').take(depth);
            let pairs: String = pairs.map(|last| format!("S_IS{last}_S{last}_E")).collect();
            format!("_Z1f1pIiiE{pairs}")
        };
        assert_eq!(
            demangle(&nested(1)),
            "f(p<int, int>, p<p<int, int>, p<int, int> >)"
        );
        assert_eq!(demangle(&nested(36)), nested(36));
    }

    #[test]
    fn templates_may_be_deep_but_not_endless() {
        let nested = |depth: usize| {
            let (open, close) = ("S0_I".repeat(depth - 1), "E".repeat(depth));
            format!("_Z1fI1wI{open}i{close}Evv")
        };
        for depth in [1, 20, 200] {
            let (open, close) = ("w<".repeat(depth), " >".repeat(depth));
            assert_eq!(
                demangle(&nested(depth)),
                format!("void f<{open}int>{close}()")
            );
        }
        assert_eq!(demangle(&nested(100_000)), nested(100_000));
    }

    #[test]
    fn other_names_are_kept() {
        for name in ["f", "main", "", "_Z", "_Z99short", "a.b"] {
            assert_eq!(demangle(name), name);
        }
    }
}
