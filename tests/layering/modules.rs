//! Reads a crate's source, and finds which of its modules use which.
//!
//! A module uses another if it names something that is defined there, in a `use`, in a path or among
//! a macro's tokens. Re-exports are followed to the definition. Code under `#[cfg(test)]` is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// The segments of a path. That of the crate's root is empty.
pub(crate) type Name = Vec<String>;

/// Imports that lead to each other are given up after this many steps.
const MAX_STEPS: u32 = 12;

#[derive(Default)]
struct Module {
    file: PathBuf,
    defined: BTreeSet<String>,
    imports: BTreeMap<String, Name>,
    globs: Vec<Name>,
    /// All paths outside imports.
    paths: BTreeSet<Name>,
}

pub(crate) struct Tree(BTreeMap<Name, Module>);

/// One module naming something of another.
pub(crate) struct Use<'a> {
    pub(crate) user: &'a Name,
    pub(crate) used: Name,
    pub(crate) file: &'a Path,
}

impl Tree {
    pub(crate) fn read(root: &Path) -> Self {
        let mut tree = Self(BTreeMap::new());
        tree.add_file(Name::new(), root, root.parent().unwrap());
        tree
    }

    fn add_file(&mut self, name: Name, file: &Path, folder: &Path) {
        let source = syn::parse_file(&std::fs::read_to_string(file).unwrap());
        let source = source.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        if !is_for_tests(&source.attrs) {
            self.add(name, &source.items, file, folder);
        }
    }

    /// The files of the module's children are in `folder`.
    fn add(&mut self, name: Name, items: &[Item], file: &Path, folder: &Path) {
        let mut module = Module {
            file: file.into(),
            ..Module::default()
        };
        for item in items {
            match item {
                Item::Mod(child) if !is_for_tests(&child.attrs) => {
                    let folder = folder.join(child.ident.to_string());
                    let name = joined(&name, &[child.ident.to_string()]);
                    if let Some((_, items)) = &child.content {
                        self.add(name, items, file, &folder);
                    } else {
                        let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                        let file = files.iter().find(|file| file.exists());
                        let file = file.unwrap_or_else(|| panic!("no {}", files[0].display()));
                        self.add_file(name, file, &folder);
                    }
                }
                _ => module.visit_item(item),
            }
        }
        self.0.insert(name, module);
    }

    pub(crate) fn top_level(&self) -> BTreeSet<&str> {
        self.0
            .keys()
            .filter_map(|it| Some(&**it.first()?))
            .collect()
    }

    pub(crate) fn uses(&self) -> Vec<Use<'_>> {
        let mut uses = Vec::new();
        for (user, module) in &self.0 {
            let imported = module.imports.values().chain(&module.globs);
            let written = module.paths.iter().filter_map(|path| {
                let (used, is_module) = self.resolve(user, path, MAX_STEPS)?;
                // Such a word is a variable that has a module's name.
                (path.len() > 1 || !is_module).then_some(used)
            });
            let imported = imported.filter_map(|path| Some(self.resolve(user, path, MAX_STEPS)?.0));
            uses.extend(imported.chain(written).map(|used| Use {
                user,
                used,
                file: &module.file,
            }));
        }
        uses
    }

    /// The module in which `path`, written in `scope`, ends, and whether it names that module itself.
    /// `None` for what the scope does not know, such as another crate.
    fn resolve(&self, scope: &[String], path: &[String], steps: u32) -> Option<(Name, bool)> {
        let Some((first, rest)) = path.split_first() else {
            return Some((scope.to_vec(), true));
        };
        let (module, steps) = (self.0.get(scope)?, steps.checked_sub(1)?);
        // What a module has and we cannot see there was defined by a macro.
        let enter = |inner: &[String]| {
            let known = self.resolve(inner, rest, steps + 1);
            known.or_else(|| Some((inner.to_vec(), false)))
        };
        let child = joined(scope, std::slice::from_ref(first));
        let import = module.imports.get(first);
        match first.as_str() {
            "crate" => enter(&[]),
            "self" => enter(scope),
            "super" => enter(scope.split_last()?.1),
            _ if self.0.contains_key(&child) && (import.is_none() || !rest.is_empty()) => {
                enter(&child)
            }
            _ if import.is_some() => self.resolve(scope, &joined(import?, rest), steps),
            _ if module.defined.contains(first) => Some((scope.to_vec(), false)),
            _ => module.globs.iter().find_map(|glob| {
                // A glob's own first word never comes from that glob.
                let glob = Some(glob).filter(|glob| glob.first() != Some(first))?;
                let (source, is_module) = self.resolve(scope, glob, steps / 2)?;
                is_module.then(|| self.resolve(&source, path, steps / 2))?
            }),
        }
    }
}

fn joined(start: &[String], rest: &[String]) -> Name {
    [start, rest].concat()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().flat_map(|it| it.meta.require_list());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree) {
        let (item, name) = match tree {
            UseTree::Path(it) => {
                return self.import(&joined(prefix, &[it.ident.to_string()]), &it.tree);
            }
            UseTree::Group(it) => return it.items.iter().for_each(|it| self.import(prefix, it)),
            UseTree::Glob(_) => return self.globs.push(prefix.to_vec()),
            UseTree::Name(it) => (it.ident.to_string(), None),
            UseTree::Rename(it) => (it.ident.to_string(), Some(it.rename.to_string())),
        };
        let path = joined(prefix, (item != "self").then_some(item).as_slice());
        let name = name.unwrap_or_else(|| path[path.len() - 1].clone());
        // Functions may import different things under one name, and traits come as `_`.
        if let Some(hidden) = self.imports.insert(name, path) {
            self.paths.insert(hidden);
        }
    }

    /// Takes each run of words that `::` joins as a path, which goes on into a `{}` after it.
    fn scan(&mut self, prefix: &[String], tokens: TokenStream) {
        let (mut path, mut colons) = (Name::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(it) if it.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 && !path.is_empty() {
                self.paths
                    .insert(joined(prefix, &std::mem::take(&mut path)));
            }
            match token {
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(group) => self.scan(&joined(prefix, &path), group.stream()),
                _ => {}
            }
        }
        if !path.is_empty() {
            self.paths.insert(joined(prefix, &path));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Union(it) => (&it.attrs, Some(&it.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_for_tests(attributes) {
            self.defined.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_for_tests(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let words = path.segments.iter().map(|it| it.ident.to_string());
        self.paths.insert(words.collect());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(&[], tokens.clone());
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
