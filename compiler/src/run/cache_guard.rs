//! Keeping made-up timings out of the user's cache folder.
//!
//! A program that tunes by itself stores its timings, mostly under `$XDG_CACHE_HOME`, and would trust
//! them later. So in a freeze or check that variable names a symbolic link. The link leads to the
//! user's folder until the program reads a made-up timing, and from then on to a private one that is
//! removed after the run. Nearly every program never sees the second.
//!
//! What the program downloads into the private folder moves to the user's afterwards. It is listed, and
//! later private folders link to it, so it is fetched once.

use super::Workload;
use frozen_kernels_host::scratch::{self, Scratch};
use frozen_kernels_host::shared_file::{Durability, Turn};
use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};
use walkdir::{DirEntry, WalkDir};

pub const VARIABLE: &str = "XDG_CACHE_HOME";
/// Below the user's folder: the private folders, and the list of downloads.
const OURS: &str = "freeze-kernels/programs";
const DOWNLOADS: &str = "downloads.json";
/// Folders of models, which hold no timings. Every private folder links to those that exist.
const MODEL_FOLDERS: [&str; 2] = ["huggingface", "torch/hub"];
/// A file of this size is a download, and no table of timings.
const LARGE: u64 = 256 << 10;
const LOCK_WAIT: Duration = Duration::from_secs(1);

pub struct CacheGuard {
    users: PathBuf,
    /// Inside the user's folder, so that a download is moved and not copied.
    private: Scratch,
    link: PathBuf,
}

fn users_folder(workload: &Workload) -> Option<PathBuf> {
    let variable = |name| {
        let value = workload.env.get(name).map(Into::into).or_else(|| std::env::var_os(name));
        value.map(PathBuf::from).filter(|path| path.is_absolute())
    };
    variable(VARIABLE).or_else(|| Some(variable("HOME")?.join(".cache")))
}

fn size(entry: &DirEntry) -> u64 {
    entry.metadata().map_or(0, |metadata| metadata.len())
}

impl CacheGuard {
    /// Makes the link in the run's folder. `None` if the user's folder cannot be written, by the
    /// program either.
    pub fn new(workload: &Workload, run_folder: &Path) -> Option<Self> {
        let users = users_folder(workload)?;
        fs::create_dir_all(users.join(OURS)).ok()?;
        scratch::sweep(&users.join(OURS), scratch::HIDDEN);
        let private = Scratch::new(&users.join(OURS), scratch::HIDDEN).ok()?;
        let guard =
            Self { users, private, link: std::path::absolute(run_folder.join("cache")).ok()? };
        for shared in guard.downloads().into_iter().chain(MODEL_FOLDERS.map(PathBuf::from)) {
            // Without its link, a download is only fetched again.
            let _ = guard.link_to(&shared);
        }
        symlink(&guard.users, &guard.link).ok()?;
        symlink(guard.private.path(), guard.link.with_extension("next")).ok()?;
        Some(guard)
    }

    /// What the program is told is its cache folder.
    pub fn link(&self) -> &Path {
        &self.link
    }

    /// Turns the link to the private folder, as the CUDA stand-in does at the first timing.
    pub fn divert(&self) -> io::Result<()> {
        fs::rename(self.link.with_extension("next"), &self.link)
    }

    fn downloads(&self) -> BTreeSet<PathBuf> {
        let list = fs::read(self.users.join(OURS).join(DOWNLOADS)).unwrap_or_default();
        serde_json::from_slice(&list).unwrap_or_default()
    }

    fn link_to(&self, relative: &Path) -> io::Result<()> {
        let (target, link) = (self.users.join(relative), self.private.path().join(relative));
        target.metadata()?;
        link.parent().map_or(Ok(()), fs::create_dir_all)?;
        symlink(target, link)
    }

    /// Moves the program's downloads to the user's folder, and names the files that go without a trace.
    pub fn finish(self) -> BTreeSet<PathBuf> {
        let entries = WalkDir::new(self.private.path()).into_iter().flatten();
        let files = Vec::from_iter(entries.filter(|entry| entry.file_type().is_file()));
        // The small files beside a download belong to it, unless they lie loose in the folder itself.
        let large = files.iter().filter(|file| size(file) >= LARGE && file.depth() > 1);
        let download_folders = BTreeSet::from_iter(large.map(|file| file.path().parent()));

        let (mut kept, mut discarded) = (BTreeSet::new(), BTreeSet::new());
        for file in &files {
            let relative =
                file.path().strip_prefix(self.private.path()).expect("it was found there");
            if size(file) >= LARGE || download_folders.contains(&file.path().parent()) {
                kept.extend(self.keep(relative).ok().map(|()| relative.to_owned()));
            } else if size(file) > 0 {
                // An empty file, such as a lock, is not worth a word.
                discarded.insert(self.users.join(relative));
            }
        }
        if !kept.is_empty() {
            let _ = self.list(kept);
        }
        discarded
    }

    /// Never replaces a file of the user's.
    fn keep(&self, relative: &Path) -> io::Result<()> {
        let (from, to) = (self.private.path().join(relative), self.users.join(relative));
        self.make_folders(relative)?;
        match to.symlink_metadata() {
            Ok(_) => Ok(()),
            Err(_) => fs::rename(from, to),
        }
    }

    /// Makes the user's folders above a file, with the permissions that the program gave them.
    fn make_folders(&self, relative: &Path) -> io::Result<()> {
        let Some(folder) = relative.parent().filter(|folder| !self.users.join(folder).is_dir())
        else {
            return Ok(());
        };
        self.make_folders(folder)?;
        fs::create_dir_all(self.users.join(folder))?;
        let permissions = self.private.path().join(folder).metadata()?.permissions();
        fs::set_permissions(self.users.join(folder), permissions)
    }

    fn list(&self, mut downloads: BTreeSet<PathBuf>) -> io::Result<()> {
        let turn = Turn::take(&self.users.join(OURS).join(DOWNLOADS), LOCK_WAIT)?;
        downloads.extend(self.downloads());
        // Those in a folder of models are reached through its link.
        downloads.retain(|file| {
            self.users.join(file).exists() && !MODEL_FOLDERS.iter().any(|it| file.starts_with(it))
        });
        turn.replace(&serde_json::to_string(&downloads)?, Durability::Loose)
    }
}
