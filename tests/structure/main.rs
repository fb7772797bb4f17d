//! The rules of `docs/architecture.md` that the compiler does not enforce.

mod imports;

use imports::Crate;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const ROOTS: [&str; 7] = [
    "bundles/src/lib.rs",
    "host/src/lib.rs",
    "runtime/link/src/lib.rs",
    "runtime/src/lib.rs",
    "runtime/cubecl-0.12/src/lib.rs",
    "compiler/src/lib.rs",
    "compiler/stand-in/lib.rs",
];

type Imports<'a> = BTreeMap<&'a Path, BTreeSet<&'a Path>>;

fn in_checkout(path: &str) -> PathBuf {
    frozen_kernels_tests::root().join(path)
}

/// The code of a file, without its unit tests.
fn code_of(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap();
    text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
}

fn reaches(imports: &Imports, from: &Path, goal: &Path) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(file) = next.pop() {
        next.extend(imports[file].iter().filter(|import| seen.insert(**import)));
    }
    seen.contains(goal)
}

#[test]
fn imports_run_one_way() {
    let mut in_circles = Vec::new();
    for root in ROOTS {
        let modules = Crate::read(&in_checkout(root));
        let imports = modules.imports();
        assert!(
            imports.values().flatten().count() > imports.len() / 2,
            "{root} was not understood"
        );
        for (file, used) in &imports {
            let back = used.iter().filter(|used| reaches(&imports, used, file));
            in_circles.extend(back.map(|used| format!("{} -> {}", file.display(), used.display())));
        }
    }
    assert!(in_circles.is_empty(), "these imports lie on a circle:\n{}", in_circles.join("\n"));
}

#[test]
fn only_a_back_ends_own_files_ask_which_back_end_it_is() {
    const QUESTIONS: [&str; 7] = [
        "Platform::Cuda",
        "Platform::Vulkan",
        "Device::Cuda",
        "Device::Vulkan",
        "Self::Cuda",
        "Self::Vulkan",
        ".uses_toolkit()",
    ];
    let mut asking = Vec::new();
    for root in ROOTS {
        for file in Crate::read(&in_checkout(root)).imports().into_keys() {
            let below = file.strip_prefix(in_checkout(root).parent().unwrap()).unwrap();
            let code = code_of(file);
            let mut lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            let asks = lines.any(|line| QUESTIONS.iter().any(|question| line.contains(question)));
            if asks && !below.iter().any(|folder| folder == "backend") {
                asking.push(file.to_owned());
            }
        }
    }
    assert_eq!(asking, [] as [PathBuf; 0]);
}

#[test]
fn what_is_particular_to_one_cubecl_is_small() {
    let own_files = |root| {
        let files = Crate::read(&in_checkout(root));
        BTreeSet::from_iter(files.imports().into_keys().map(|file| file.canonicalize().unwrap()))
    };
    let (older, newer) = (own_files(ROOTS[3]), own_files(ROOTS[4]));
    for particular in [older.difference(&newer), newer.difference(&older)] {
        let lines: usize = particular.map(|file| code_of(file).lines().count()).sum();
        assert!((1..500).contains(&lines), "{lines} lines");
    }
}
