//! Giving CubeCL the libdevice that lies beside the bundles, on a machine that has none.

use crate::system::{process, warn};
use frozen_kernels_host::libdevice::{self, Fingerprint, Shipped, VARIABLE};
use std::path::{Path, PathBuf};

/// Why the shipped copy is not in use, and what to do.
pub struct Lack(String);

impl Lack {
    /// Called before CubeCL compiles a kernel, which may fail for want of libdevice.
    pub fn warn(&self) {
        if libdevice::in_use().is_none() {
            warn::once(&format!(
                "a kernel must be compiled, and fails if it needs libdevice: {}",
                self.0
            ));
        }
    }
}

/// Does nothing if the machine has libdevice, or none of `folders` holds a copy.
pub fn arrange(folders: &[PathBuf]) -> Result<(), Lack> {
    if libdevice::in_use().is_some() {
        return Ok(());
    }
    let copies: Vec<_> = folders.iter().flat_map(|folder| Shipped::in_folder(folder)).collect();
    let Some(first) = copies.first() else { return Ok(()) };
    let Some(whole) = copies.iter().find(|copy| copy.is_whole()) else {
        let root = first.root.display();
        return Err(Lack(format!("the copy in {root} is damaged. Copy or freeze it again")));
    };
    let root = std::path::absolute(&whole.root).unwrap_or(whole.root.clone());
    let obstacle = if names_a_toolkit() {
        "the toolkit that is named has none"
    } else if in_unicode(&root).is_some_and(|r| process::set_variables(&[(VARIABLE, r.as_ref())])) {
        return Ok(());
    } else {
        "other threads were running at install(), so CubeCL could not be told of the copy"
    };
    Err(Lack(format!("{obstacle}. Start the program with {VARIABLE}={}", root.display())))
}

/// Whether the variable names files that the program, or one that it starts, may count on.
fn names_a_toolkit() -> bool {
    let files = std::env::var_os(VARIABLE).and_then(|root| std::fs::read_dir(root).ok());
    files.is_some_and(|mut files| files.next().is_some())
}

/// A name for `folder` that CubeCL accepts.
fn in_unicode(folder: &Path) -> Option<String> {
    folder.to_str().map(str::to_owned).or_else(|| process::alias_of(folder))
}

/// The libdevice that CubeCL finds, as things stand.
pub fn in_use() -> Option<Fingerprint> {
    Some(libdevice::fingerprint(&libdevice::in_use()?))
}
