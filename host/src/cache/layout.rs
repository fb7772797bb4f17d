//! The names in a cache's folder. Only files with such names are ever removed.

use frozen_kernels_bundle::Key;
use std::fs;
use std::path::{Path, PathBuf};

pub const SCRATCH: &str = "tmp";
pub const TUNING: &str = "tuning";
pub const DRIVER: &str = "driver";

/// The form of one kind of cache.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// The folder that holds all of it, whose name has the version of its format.
    pub root: &'static str,
    /// That of its entries.
    pub extension: &'static str,
}

/// That of the disk cache.
pub const KERNELS: Layout =
    Layout { root: "kernels-1", extension: frozen_kernels_bundle::EXTENSION };

impl Layout {
    pub(super) fn entry_path(self, dir: &Path, key: Key) -> PathBuf {
        dir.join(format!("{key}.{}", self.extension))
    }

    pub(super) fn key_of(self, path: &Path) -> Option<Key> {
        path.file_name()?.to_str()?.strip_suffix(self.extension)?.strip_suffix('.')?.parse().ok()
    }

    pub(super) fn keys_in(self, dir: &Path) -> impl Iterator<Item = Key> + use<> {
        paths_in(dir).filter_map(move |path| self.key_of(&path))
    }
}

pub fn paths_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn is_named_by_key(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.parse::<Key>().is_ok())
}
