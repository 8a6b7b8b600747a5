//! Shortens the C++ names that templates have made too long to read.

const MAX_LENGTH: usize = 80;
const OPERATOR: &str = "operator";

/// Leaves out the most deeply nested template arguments and parameters until the name fits, or has none.
pub(super) fn name(full: &str) -> String {
    if full.len() <= MAX_LENGTH {
        return full.to_owned();
    }
    let mut levels = [2, 1, 0].into_iter().map(|depth| down_to(full, depth));
    let fitting = levels.find(|it| it.len() <= MAX_LENGTH);
    fitting.unwrap_or_else(|| down_to(full, 0))
}

/// Keeps what lies within at most `depth` pairs of brackets.
fn down_to(name: &str, depth: usize) -> String {
    let (mut short, mut open) = (String::new(), Vec::new());
    for (at, character) in name.char_indices() {
        let before = &name[..at];
        // As in `operator<<` and `operator->`.
        let is_operator = before
            .trim_end_matches(['<', '>', '-', '='])
            .ends_with(OPERATOR);
        match (character, open.last()) {
            ('<' | '>', _) if is_operator => {}
            ('>', Some(&('<', start))) | (')', Some(&('(', start))) => {
                open.pop();
                let inside = &name[start..at];
                if open.len() == depth {
                    // Such as the `int` of a lambda, or `anonymous namespace`.
                    let is_plain = inside.len() <= 20 && !inside.contains(['<', '(']);
                    short += if is_plain { inside } else { "..." };
                }
            }
            ('<' | '(', _) => {
                if open.len() <= depth {
                    short.push(character);
                }
                open.push((character, at + 1));
                continue;
            }
            _ => {}
        }
        if open.len() <= depth {
            short.push(character);
        }
    }
    // Brackets that do not pair were no template's.
    if open.is_empty() {
        short
    } else {
        name.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_arguments_go_first() {
        let full = "void ns::run<ns::Loop<main::{lambda(int)#1}, ns::Policy<ns::Device, ns::Static<long> > > >(ns::Loop<int> const*)";
        assert_eq!(down_to(full, 9), full);
        assert_eq!(
            name(full),
            "void ns::run<ns::Loop<...> >(ns::Loop<int> const*)"
        );
        assert_eq!(down_to(full, 0), "void ns::run<...>(...)");
    }

    #[test]
    fn operators_and_comparisons_are_no_brackets() {
        for (full, short) in [
            ("a<b<c> >::operator<<(d<e>)", "a<...>::operator<<(...)"),
            ("a<b<c> >::operator->() const", "a<...>::operator->() const"),
            (
                "(anonymous namespace)::f<(1>2)>(int)",
                "(anonymous namespace)::f<...>(int)",
            ),
            ("x < y (größer", "x < y (größer"),
        ] {
            assert_eq!(down_to(full, 0), short);
        }
    }
}
