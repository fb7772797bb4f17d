//! Walking a cache's folder. Only files at the cache's own paths count.

use super::layout::{DRIVER, Layout, TUNING, is_named_by_key, paths_in};
use super::ledger::DriverShares;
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

/// A folder below the root, such as that of a build, with its files.
pub type Group = (PathBuf, Vec<Stored>);

/// The files of one group at or below `dir`, least recently used first.
fn stored_in(layout: Layout, group: &Path, dir: &Path) -> Vec<Stored> {
    let is_ours = |path: &Path| {
        let on_partition = |dir: &Path| {
            dir.parent() == Some(group) && (is_named_by_key(dir) || dir.ends_with(TUNING))
        };
        layout.key_of(path).is_some() && path.parent().is_some_and(on_partition)
            || path.starts_with(group.join(DRIVER))
    };
    let files = WalkDir::new(dir).follow_root_links(false).into_iter().flatten();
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

pub fn groups(layout: Layout, root: &Path) -> Vec<Group> {
    let dirs = paths_in(root).filter(|dir| is_named_by_key(dir));
    dirs.map(|dir| (dir.clone(), stored_in(layout, &dir, &dir))).collect()
}

fn sum<'a>(files: impl IntoIterator<Item = &'a Stored>) -> Usage {
    files.into_iter().fold(Usage::default(), |sum, file| sum + Usage::of_file(file.size))
}

pub fn total(groups: &[Group]) -> Usage {
    sum(groups.iter().flat_map(|(_, files)| files))
}

/// What a driver has written into `group`.
pub fn of_driver(layout: Layout, group: &Path) -> Usage {
    sum(&stored_in(layout, group, &group.join(DRIVER)))
}

/// The name of a group in [`DriverShares`].
pub fn name_of(group: &Path) -> String {
    group.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn driver_shares(groups: &[Group]) -> DriverShares {
    let share = |(group, files): &Group| {
        let driver = group.join(DRIVER);
        (name_of(group), sum(files.iter().filter(|file| file.path.starts_with(&driver))))
    };
    groups.iter().map(share).filter(|(_, share)| share.entries > 0).collect()
}
