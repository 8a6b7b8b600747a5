//! Itanium C++ symbol names as people write them.

/// `_Z5scalePfi` as `scale(float*, int)`. Any other name comes back unchanged.
pub fn demangle(symbol: &str) -> String {
    demangle_itanium(symbol).unwrap_or_else(|| symbol.to_owned())
}

fn demangle_itanium(symbol: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    // Suffixes such as `.kd` and `.intern.HASH` are the toolchain's, not the user's.
    let mangled = symbol.split('.').next()?;
    let parsed = cpp_demangle::Symbol::new(mangled).ok()?;
    parsed.demangle(&Default::default()).ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_in_the_source() {
        assert_eq!(demangle("_Z5scalePfi"), "scale(float*, int)");
        assert_eq!(demangle("_Z5scalePfi.kd"), "scale(float*, int)");
        assert_eq!(demangle("_ZL5table.static.3f2a"), "table");
        assert_eq!(demangle("_Z4fillIdEvPT_"), "void fill<double>(double*)");
    }

    #[test]
    fn other_names_are_kept() {
        for name in ["f", "main", "", "_Z", "_Z99short", "a.b"] {
            assert_eq!(demangle(name), name);
        }
    }
}
