//! Changing several files at once: all of them or none, and never two commands at a time.

use crate::Error;
use frozen_kernels_host::lock::{self, Lock};
use frozen_kernels_host::scratch::{self, Scratch};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Another command holds a folder only while it writes its bundles.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(120);

struct Folder {
    /// Holds the new files until the commit, and the old ones during it.
    scratch: Scratch,
    _lock: File,
}

struct Change {
    path: PathBuf,
    /// `None` to remove the file.
    new: Option<PathBuf>,
    old: PathBuf,
}

/// Changes that take effect at [`Staging::commit`]. Dropping it discards them.
pub struct Staging {
    /// By their real paths, so that every command locks them in one order.
    folders: BTreeMap<PathBuf, Folder>,
    changes: Vec<Change>,
    /// The files as they were under the lock, which on NFS may not hold against other machines.
    before: Vec<(PathBuf, Option<u64>)>,
}

/// The folder that holds `file`.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Changes whenever a bundle is replaced.
fn inode(file: &Path) -> Option<u64> {
    file.metadata().ok().map(|file| file.ino())
}

impl Folder {
    fn lock(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if lock::within(&file, MAX_LOCK_WAIT) == Lock::Busy {
            return Err(io::Error::other(
                "another process keeps it locked. End that, and try again",
            ));
        }
        scratch::sweep(path, scratch::HIDDEN);
        Ok(Self { scratch: Scratch::new(path, scratch::HIDDEN)?, _lock: file })
    }
}

impl Staging {
    /// Creates and locks the folders of `files`.
    pub fn lock<'a>(files: impl Iterator<Item = &'a Path> + Clone) -> Result<Self, Error> {
        let create = |folder| {
            let real = fs::create_dir_all(folder).and_then(|()| fs::canonicalize(folder));
            real.map_err(Error::io("create", folder))
        };
        let paths: std::collections::BTreeSet<_> =
            files.clone().map(folder_of).map(create).collect::<Result<_, _>>()?;
        let mut folders = BTreeMap::new();
        for path in paths {
            let folder = Folder::lock(&path).map_err(Error::io("write to", &path))?;
            folders.insert(path, folder);
        }
        let before = files.map(|file| (file.to_owned(), inode(file))).collect();
        Ok(Self { folders, changes: Vec::new(), before })
    }

    /// The file to write in place of `path`, which lies in or below a locked folder.
    pub fn replace(&mut self, path: &Path) -> PathBuf {
        let old = self.spare_name(path);
        let new = old.with_extension("new");
        self.changes.push(Change { path: path.to_owned(), new: Some(new.clone()), old });
        new
    }

    /// Has a file removed, and the folders that this leaves empty.
    pub fn remove(&mut self, path: &Path) {
        let old = self.spare_name(path);
        self.changes.push(Change { path: path.to_owned(), new: None, old });
    }

    /// Whether `path` is already to be replaced or removed.
    pub fn has(&self, path: &Path) -> bool {
        self.changes.iter().any(|change| change.path == path)
    }

    fn spare_name(&self, path: &Path) -> PathBuf {
        let mut above = folder_of(path).ancestors().filter_map(|f| fs::canonicalize(f).ok());
        let folder =
            above.find_map(|real| self.folders.get(&real)).or(self.folders.values().next());
        folder.expect("a folder is locked").scratch.path().join(self.changes.len().to_string())
    }

    /// Makes the changes. A reader sees each file old or new.
    pub fn commit(self) -> Result<(), Error> {
        if let Some((path, _)) = self.before.iter().find(|(path, was)| inode(path) != *was) {
            let cause =
                io::Error::other("another command has just replaced it. Run this one again");
            return Err(Error::io("write", path)(cause));
        }
        for (made, change) in self.changes.iter().enumerate() {
            if let Err(cause) = change.make() {
                self.changes[..made].iter().rev().for_each(Change::undo);
                return Err(Error::io("write", &change.path)(cause));
            }
        }
        for removed in self.changes.iter().filter(|change| change.new.is_none()) {
            // `remove_dir` refuses a folder that still holds something.
            removed.path.ancestors().skip(1).all(|folder| fs::remove_dir(folder).is_ok());
        }
        Ok(())
    }
}

impl Change {
    fn make(&self) -> io::Result<()> {
        if self.path.is_file() {
            fs::hard_link(&self.path, &self.old)
                .or_else(|_| fs::copy(&self.path, &self.old).map(drop))?;
        }
        match &self.new {
            Some(new) => {
                fs::create_dir_all(folder_of(&self.path))?;
                fs::rename(new, &self.path)
            }
            None => fs::remove_file(&self.path),
        }
    }

    fn undo(&self) {
        let _ = match self.old.exists() {
            true => fs::rename(&self.old, &self.path),
            false => fs::remove_file(&self.path),
        };
    }
}
