//! No source files import each other in a circle.
//!
//! A file imports the file that defines each thing that it names by a path, whatever re-exports lie between.
//! `mod` lines, `pub use` lines and test code import nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use syn::buffer::Cursor;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path, such as `crate::model::Task`, in its segments.
type Segments = Vec<String>;
/// The files that each file imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_files_import_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let found = ["lib.rs", "main.rs"].map(|root| circles(&graph(&source, root))).concat();
    assert!(found.is_empty(), "these files import each other:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports_and_macros() {
    let source = tempfile::tempdir().unwrap();
    std::fs::create_dir(source.path().join("b")).unwrap();
    for (file, code) in [
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a.rs", "use crate::b::{self, Renamed as _}; pub struct A;"),
        ("b/mod.rs", "mod c; mod d; pub use self::c::C as Renamed; fn run() { d::run() }"),
        ("b/c.rs", "pub struct C; fn run() { dbg!(crate::A); }"),
        ("b/d.rs", "pub fn run() {} #[cfg(test)] mod tests { use crate::b::run; }"),
    ] {
        std::fs::write(source.path().join(file), code).unwrap();
    }
    assert_eq!(circles(&graph(source.path(), "lib.rs")), ["a.rs -> b/c.rs -> a.rs"]);
}

/// The shortest circle through each file that is in any.
fn circles(graph: &Graph) -> Vec<String> {
    let shortest = |start: &String| {
        let mut seen = BTreeSet::new();
        let mut trails = VecDeque::from([vec![start.clone()]]);
        while let Some(trail) = trails.pop_front() {
            let imported = &graph[trail.last().unwrap()];
            if imported.contains(start) {
                return Some(trail);
            }
            let unseen = imported.iter().filter(|file| seen.insert(*file));
            trails.extend(unseen.map(|file| trail.iter().chain([file]).cloned().collect()));
        }
        None
    };
    let spell = |mut circle: Vec<String>| {
        // Every member finds the same circle, and must spell it alike.
        let first = (0..circle.len()).min_by_key(|at| &circle[*at]).unwrap();
        circle.rotate_left(first);
        format!("{} -> {}", circle.join(" -> "), circle[0])
    };
    graph.keys().filter_map(shortest).map(spell).collect::<BTreeSet<_>>().into_iter().collect()
}

fn graph(source: &Path, root: &str) -> Graph {
    let mut modules = Modules::default();
    modules.load(source, Vec::new(), root.to_owned());
    let imports = |(name, module): (&Segments, &Module)| {
        let defining = module.named.iter().filter_map(|path| match modules.resolve(name, path)? {
            Target::Item { file } if file != module.file => Some(file),
            Target::Item { .. } | Target::Module(_) => None,
        });
        (module.file.clone(), defining.collect())
    };
    modules.0.iter().map(imports).collect()
}

/// A crate's files, by their modules' paths.
#[derive(Default)]
struct Modules(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: String,
    children: Vec<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    /// Every path that its code names.
    named: Vec<Segments>,
}

enum Target {
    Module(Segments),
    Item { file: String },
}

impl Modules {
    fn load(&mut self, source: &Path, name: Segments, file: String) {
        let code = std::fs::read_to_string(source.join(&file)).unwrap();
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syn::parse_file(&code).unwrap());
        for child in &module.children {
            let child = joined(&name, child);
            let files = [".rs", "/mod.rs"].map(|ending| child.join("/") + ending);
            self.load(source, child, files.into_iter().find(|file| source.join(file).exists()).unwrap());
        }
        self.0.insert(name, module);
    }

    /// What `path` means in the module `within`. `None` if it is local or of another crate.
    fn resolve(&self, within: &[String], path: &[String]) -> Option<Target> {
        let module = &self.0[within];
        let first = &path[0];
        // As in `use tracing;` or `use toml::toml;`.
        let is_own_alias = module.aliases.get(first).is_some_and(|original| original[0] == *first);
        let is_in_crate = ["crate", "super", "self"].contains(&first.as_str())
            || module.children.contains(first)
            || (module.aliases.contains_key(first) && !is_own_alias);
        let start = is_in_crate.then(|| Target::Module(within.to_vec()))?;
        path.iter().enumerate().try_fold(start, |target, (at, segment)| match target {
            Target::Module(name) => self.member(&name, segment, at + 1 == path.len()),
            item @ Target::Item { .. } => Some(item),
        })
    }

    fn member(&self, name: &[String], segment: &str, is_last: bool) -> Option<Target> {
        let module = &self.0[name];
        // After `pub use install::install`, a path that ends in that name means the function.
        let is_shadowed = is_last && module.aliases.contains_key(segment);
        let is_child = module.children.iter().any(|child| child == segment) && !is_shadowed;
        match segment {
            "crate" => Some(Target::Module(Vec::new())),
            "self" => Some(Target::Module(name.to_vec())),
            "super" => Some(Target::Module(name.split_last()?.1.to_vec())),
            _ if is_child => Some(Target::Module(joined(name, segment))),
            _ => match module.aliases.get(segment) {
                Some(original) => self.resolve(name, original),
                None => Some(Target::Item { file: module.file.clone() }),
            },
        }
    }
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_re_export: bool) {
        let (alias, path) = match tree {
            UseTree::Path(path) => return self.add_use(&joined(prefix, &path.ident), &path.tree, is_re_export),
            UseTree::Group(group) => return group.items.iter().for_each(|it| self.add_use(prefix, it, is_re_export)),
            UseTree::Name(name) if name.ident == "self" => (prefix.last().cloned(), prefix.to_vec()),
            UseTree::Name(name) => (Some(name.ident.to_string()), joined(prefix, &name.ident)),
            UseTree::Rename(name) => (Some(name.rename.to_string()), joined(prefix, &name.ident)),
            UseTree::Glob(_) => (None, joined(prefix, "*")),
        };
        self.aliases.extend(alias.map(|alias| (alias, path.clone())));
        self.named.extend((!is_re_export).then_some(path));
    }

    /// A macro's input has no grammar, so any names that are joined by `::` count as a path.
    fn add_tokens(&mut self, mut rest: Cursor<'_>) {
        while let Some((_, after_token)) = rest.token_tree() {
            if let Some((inside, ..)) = rest.any_group() {
                self.add_tokens(inside);
            }
            let mut path = Vec::new();
            let mut next = Some(rest);
            rest = after_token;
            while let Some((segment, after)) = next.and_then(Cursor::ident) {
                path.push(segment.to_string());
                next = after_colon(after).and_then(after_colon);
                rest = after;
            }
            self.named.extend((!path.is_empty()).then_some(path));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(syn::ItemMod { attrs, .. })
            | Item::Use(syn::ItemUse { attrs, .. })
            | Item::Fn(syn::ItemFn { attrs, .. })
            | Item::Impl(syn::ItemImpl { attrs, .. })
                if is_for_tests(attrs) => {}
            Item::Mod(child) if child.content.is_none() => self.children.push(child.ident.to_string()),
            Item::Use(import) => self.add_use(&[], &import.tree, !matches!(import.vis, Visibility::Inherited)),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_for_tests(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    /// `pub(super)` names no thing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.named.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(syn::buffer::TokenBuffer::new2(call.tokens.clone()).begin());
    }
}

fn after_colon(cursor: Cursor<'_>) -> Option<Cursor<'_>> {
    cursor.punct().filter(|(mark, _)| mark.as_char() == ':').map(|(_, after)| after)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

fn joined(path: &[String], segment: impl ToString) -> Segments {
    path.iter().cloned().chain([segment.to_string()]).collect()
}
