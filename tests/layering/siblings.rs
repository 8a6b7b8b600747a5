//! Judges how sibling modules use each other. Each stands for all that is below it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use crate::modules::{Tree, Use};

/// From a module to its sibling, with one file that makes the edge.
struct Edges<'a>(BTreeMap<(String, String), &'a Path>);

impl<'a> Edges<'a> {
    fn of(tree: &'a Tree) -> Self {
        let mut edges = BTreeMap::new();
        for Use { user, used, file } in tree.uses() {
            if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
                let ends = (user[..=fork].join("::"), used[..=fork].join("::"));
                edges.entry(ends).or_insert(file);
            }
        }
        Self(edges)
    }

    fn describe(&self, from: &str, to: &str) -> String {
        let file = self.0[&(from.to_owned(), to.to_owned())];
        format!("{from} uses {to} in {}\n", file.display())
    }

    /// The modules on the shortest way from `start` back to it.
    fn circle_through<'s>(&'s self, start: &'s str) -> Option<Vec<&'s str>> {
        let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
        while let Some(way) = ways.pop_front() {
            for (_, to) in self.0.keys().filter(|it| it.0 == way[way.len() - 1]) {
                if to == start {
                    return Some(way);
                } else if seen.insert(to) {
                    ways.push_back([&way[..], &[to]].concat());
                }
            }
        }
        None
    }
}

/// The shortest circle through each module that is in one, as a line for each edge.
pub(crate) fn circles(tree: &Tree) -> Vec<String> {
    let edges = Edges::of(tree);
    let users = BTreeSet::from_iter(edges.0.keys().map(|(from, _)| from));
    let mut seen = BTreeSet::new();
    let found = users.iter().filter_map(|it| edges.circle_through(it));
    let describe = |circle: Vec<&str>| {
        let steps = circle.iter().zip(circle.iter().cycle().skip(1));
        steps.map(|(from, to)| edges.describe(from, to)).collect()
    };
    found
        .filter(|circle| seen.insert(BTreeSet::from_iter(circle.clone())))
        .map(describe)
        .collect()
}

/// What breaks `layers`, which has all top-level modules, the lowest first.
pub(crate) fn breaches(tree: &Tree, layers: &[&[&str]]) -> Vec<String> {
    let layer_of = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let listed = BTreeSet::from_iter(layers.concat());
    let (existing, edges) = (tree.top_level(), Edges::of(tree));
    let unlisted = existing.difference(&listed);
    let missing = listed.difference(&existing);
    let upward = edges.0.keys().filter(|(from, to)| {
        let ends = layer_of(from).zip(layer_of(to));
        ends.is_some_and(|(from, to)| from < to)
    });
    (unlisted.map(|module| format!("{module} has no layer\n")))
        .chain(missing.map(|module| format!("{module} does not exist\n")))
        .chain(upward.map(|(from, to)| edges.describe(from, to)))
        .collect()
}

mod tests {
    use super::*;

    /// Judges a crate of these files. Paths in the result are relative to it.
    fn judge(files: &[(&str, &str)], rule: impl Fn(&Tree) -> Vec<String>) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = folder.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let text = rule(&Tree::read(&folder.path().join("lib.rs"))).join("\n");
        text.replace(&format!("{}/", folder.path().display()), "")
    }

    #[test]
    fn every_way_to_name_a_sibling_closes_a_circle_and_nothing_else_does() {
        let root = "mod low; mod high; pub use high::Top; use high as upper; use std::fmt;";
        let closing = [
            "use crate::high::Top;",
            "use super::{fmt, high::{self}};",
            "use crate::Top;",
            "fn f() { crate::upper::work() }",
            "fn f() { use crate::high::Top as _; use std::io::Write as _; }",
            "fn f(_: Vec<super::high::Top>) {}",
            "fn f() { println!(\"{:?}\", (1, crate::high::work())) }",
            "macro_rules! m { () => { use $crate::{fmt, Top}; } }",
            "use super::*; fn f(_: Top) {}",
            "use crate::high::made_by_a_macro;",
        ];
        let harmless = [
            "#[cfg(test)] use crate::high::Top;",
            "#[cfg(test)] mod tests { use crate::high::Top; }",
            "impl Base { #[cfg(test)] fn f(_: crate::Top) {} }",
            "use super::*; fn f(high: u8) -> u8 { high }",
            "use crate::fmt; /** [`crate::high`] */ fn f() { other::high::work() }",
        ];
        let circle = "high uses low in high.rs\nlow uses high in low.rs\n";
        for (sources, expected) in [(&closing[..], circle), (&harmless, "")] {
            for low in sources {
                let high = "pub struct Top(crate::low::Base); pub fn work() {}";
                let files = [("lib.rs", root), ("low.rs", low), ("high.rs", high)];
                assert_eq!(judge(&files, circles), expected, "{low}");
            }
        }
    }

    #[test]
    fn circles_are_found_at_every_level_and_through_children() {
        let files = [
            ("lib.rs", "mod outer;"),
            ("outer/mod.rs", "mod a; mod b; mod c { use super::a::A; }"),
            ("outer/a.rs", "mod deep; pub struct A;"),
            ("outer/a/deep.rs", "use super::super::b::B;"),
            ("outer/b.rs", "pub struct B(crate::outer::c::C);"),
        ];
        assert_eq!(
            judge(&files, circles),
            "outer::a uses outer::b in outer/a/deep.rs\n\
             outer::b uses outer::c in outer/b.rs\n\
             outer::c uses outer::a in outer/mod.rs\n"
        );
    }

    #[test]
    fn layers_hold_every_module_and_allow_no_use_from_below() {
        let files = [("lib.rs", "mod a {} mod b { use crate::a; } mod c {}")];
        let judge = |layers: &[&[&str]]| judge(&files, |tree| breaches(tree, layers));
        assert_eq!(judge(&[&["a"], &["b", "c"]]), "");
        assert_eq!(judge(&[&["a", "b"], &["c"]]), "");
        assert_eq!(
            judge(&[&["b"], &["a", "d"]]),
            "c has no layer\n\nd does not exist\n\nb uses a in lib.rs\n"
        );
    }
}
