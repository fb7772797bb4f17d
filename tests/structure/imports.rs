//! Which files of a crate name items of which others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// A path from the crate's root, or as it was written.
type Name = Vec<String>;

/// One file, without its unit tests.
#[derive(Default)]
struct Module {
    file: PathBuf,
    /// What it imports or re-exports, by the name that it gives it.
    aliases: BTreeMap<String, Name>,
    /// The paths that its own code uses. A re-export alone is no use.
    uses: Vec<Name>,
    children: Vec<String>,
}

pub struct Crate(BTreeMap<Name, Module>);

impl Crate {
    /// Reads the crate whose root consists of these files.
    pub fn read(root: &[PathBuf]) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(Vec::new(), root);
        modules
    }

    fn add(&mut self, name: Name, parts: &[PathBuf]) {
        let mut module = Module { file: parts[0].clone(), ..Module::default() };
        for file in parts {
            let known = module.children.len();
            module.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
            let is_folder = name.is_empty() || file.ends_with("mod.rs");
            let folder = if is_folder { file.with_file_name("") } else { file.with_extension("") };
            for child in &module.children[known..] {
                let files =
                    [format!("{child}.rs"), format!("{child}/mod.rs")].map(|f| folder.join(f));
                let file = files.into_iter().find(|file| file.exists()).unwrap();
                self.add([&name[..], std::slice::from_ref(child)].concat(), &[file]);
            }
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` names in module `from`, unless that is another crate.
    fn home_of(&self, from: &[String], path: &[String]) -> Option<Name> {
        let mut at = from.to_vec();
        for (position, word) in path.iter().enumerate() {
            let module = &self.0[&at];
            match &**word {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(word) => at.push(word.clone()),
                _ => {
                    let Some(alias) = module.aliases.get(word).filter(|a| a[0] != *word) else {
                        return (position > 0).then_some(at);
                    };
                    return self.home_of(&at, &[alias, &path[position + 1..]].concat());
                }
            }
        }
        Some(at)
    }

    /// For each file, the paths that its code uses, as they are written.
    pub fn paths(&self) -> BTreeMap<&Path, &[Name]> {
        self.0.values().map(|module| (&*module.file, &*module.uses)).collect()
    }

    /// For each file, the files whose items it uses.
    pub fn imports(&self) -> BTreeMap<&Path, BTreeSet<&Path>> {
        let homes = |(name, module): (&Name, &Module)| {
            let homes = module.uses.iter().filter_map(|path| self.home_of(name, path));
            homes.filter(|home| home != name).map(|home| &*self.0[&home].file).collect()
        };
        self.0.iter().map(|entry| (&*entry.1.file, homes(entry))).collect()
    }
}

impl Module {
    fn import(&mut self, mut path: Name, tree: &UseTree, is_reexport: bool) {
        let (word, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|t| self.import(path.clone(), t, is_reexport));
            }
            UseTree::Glob(_) => return self.uses.push(path),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(new) => (new.ident.to_string(), Some(new.rename.to_string())),
        };
        path.extend((word != "self").then_some(word));
        self.uses.extend((!is_reexport).then(|| path.clone()));
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.ident == "tests" || module.ident == "contracts" => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.push(module.ident.to_string());
            }
            Item::Use(import) => {
                let is_reexport = !matches!(import.vis, syn::Visibility::Inherited);
                self.import(Vec::new(), &import.tree, is_reexport);
            }
            _ => visit::visit_item(self, item),
        }
    }

    /// `pub(super)` names no item.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let words = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        // A lone word in lower case may be a variable that is named like a module.
        if words.len() > 1 || words[0].starts_with(char::is_uppercase) {
            self.uses.push(words);
        }
        visit::visit_path(self, path);
    }

    /// The arguments of most macros are expressions.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let list = syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
        call.parse_body_with(list).iter().flatten().for_each(|item| self.visit_expr(item));
        self.visit_path(&call.path);
    }
}
