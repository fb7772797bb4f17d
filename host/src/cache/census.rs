//! Walking a cache's folder. Only files at the cache's own paths count.

use super::layout::{DRIVER, Layout, TUNING, is_named_by_key, paths_in};
use super::usage::Usage;
use crate::age;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

pub struct Stored {
    pub used: SystemTime,
    pub path: PathBuf,
    pub size: u64,
}

/// The files of one group, least recently used first.
fn stored_in(layout: Layout, group: &Path) -> Vec<Stored> {
    let is_ours = |path: &Path| {
        let on_partition = |dir: &Path| {
            dir.parent() == Some(group) && (is_named_by_key(dir) || dir.ends_with(TUNING))
        };
        layout.key_of(path).is_some() && path.parent().is_some_and(on_partition)
            || path.starts_with(group.join(DRIVER))
    };
    let files = WalkDir::new(group).follow_root_links(false).into_iter().flatten();
    let mut files: Vec<_> = files
        .filter(|file| file.file_type().is_file() && is_ours(file.path()))
        .filter_map(|file| {
            let metadata = file.metadata().ok()?;
            Some(Stored {
                used: age::modified(&metadata),
                size: metadata.len(),
                path: file.into_path(),
            })
        })
        .collect();
    files.sort_by_key(|file| file.used);
    files
}

/// The folders below `root`, such as those of builds, each with its files.
pub fn groups(layout: Layout, root: &Path) -> Vec<(PathBuf, Vec<Stored>)> {
    let dirs = paths_in(root).filter(|dir| is_named_by_key(dir));
    dirs.map(|dir| (dir.clone(), stored_in(layout, &dir))).collect()
}

pub fn total(groups: &[(PathBuf, Vec<Stored>)]) -> Usage {
    let files = groups.iter().flat_map(|(_, files)| files);
    files.fold(Usage::default(), |sum, file| sum + Usage::of_file(file.size))
}
