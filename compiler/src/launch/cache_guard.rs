//! Keeping made-up timings out of the user's cache folder.
//!
//! A program that tunes by itself stores its timings, mostly under `$XDG_CACHE_HOME`, and would trust
//! them later. So in a freeze or check that variable names a symbolic link. The link leads to the
//! user's folder until the program reads a made-up timing, and from then on to a private one that is
//! removed after the run. Nearly every program never sees the second.
//!
//! What the program downloads into the private folder is kept among our own files, and later private
//! folders link to it. So it is fetched once, and no file of the user's is touched.

use crate::backend::{CACHE_LINK, Trace};
use crate::project::Workload;
use frozen_kernels_host::scratch::{self, Scratch};
use std::collections::BTreeSet;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};
use walkdir::{DirEntry, WalkDir};

pub const VARIABLE: &str = "XDG_CACHE_HOME";
/// Below the user's folder: the private folders, and the folder of downloads.
const OURS: &str = "freeze-kernels/programs";
const DOWNLOADS: &str = "downloads";
/// Folders of models, which hold no timings. Every private folder links to those that exist.
const MODEL_FOLDERS: [&str; 2] = ["huggingface", "torch/hub"];
/// A file of this size is a download, and no table of timings.
const LARGE: u64 = 256 << 10;

pub struct CacheGuard {
    users: PathBuf,
    /// Beside the downloads, so that a new one is moved and not copied.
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

fn files_below(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file())
}

fn size(entry: &DirEntry) -> u64 {
    entry.metadata().map_or(0, |metadata| metadata.len())
}

/// Gives `file`, which lies below `from`, the same place below `to`, by `put`.
fn carry_over(
    file: &Path,
    (from, to): (&Path, &Path),
    put: impl FnOnce(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let place = to.join(file.strip_prefix(from).map_err(io::Error::other)?);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(place.parent().unwrap_or(to))?;
    put(file, &place)
}

impl CacheGuard {
    /// Makes the link in the run's folder. `None` if the user's folder cannot be written, by the
    /// program either.
    pub fn new(workload: &Workload, run_folder: &Path) -> Option<Self> {
        let users = users_folder(workload)?;
        fs::create_dir_all(users.join(OURS)).ok()?;
        scratch::sweep(&users.join(OURS), scratch::HIDDEN);
        let private = Scratch::new(&users.join(OURS), scratch::HIDDEN).ok()?;
        let link = std::path::absolute(run_folder.join(CACHE_LINK)).ok()?;
        let guard = Self { users, private, link };
        guard.link_to_downloads();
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

    fn downloads(&self) -> PathBuf {
        self.users.join(OURS).join(DOWNLOADS)
    }

    /// Without its link, a download is only fetched again. The folders of models come last, so that
    /// no link is made through one of theirs.
    fn link_to_downloads(&self) {
        let (downloads, private) = (self.downloads(), self.private.path());
        let link = |target: &Path, place: &Path| symlink(target, place);
        for file in files_below(&downloads) {
            let _ = carry_over(file.path(), (&downloads, private), link);
        }
        for folder in MODEL_FOLDERS.map(|it| self.users.join(it)).iter().filter(|it| it.is_dir()) {
            let _ = carry_over(folder, (&self.users, private), link);
        }
    }

    /// Keeps the program's downloads, and names the files that are discarded.
    fn finish(self) -> BTreeSet<String> {
        let (downloads, private) = (self.downloads(), self.private.path());
        let files = Vec::from_iter(files_below(private));
        // The small files beside a download belong to it, unless they lie loose in the folder itself.
        let large = files.iter().filter(|file| size(file) >= LARGE && file.depth() > 1);
        let download_folders = BTreeSet::from_iter(large.map(|file| file.path().parent()));

        let mut discarded = BTreeSet::new();
        for file in &files {
            if size(file) >= LARGE || download_folders.contains(&file.path().parent()) {
                let _ = carry_over(file.path(), (private, &downloads), |a, b| fs::rename(a, b));
            } else if size(file) > 0 {
                // An empty file, such as a lock, is not worth a word.
                let name = file.path().strip_prefix(private).map(|it| self.users.join(it));
                discarded.extend(name.map(|name| name.display().to_string()));
            }
        }
        discarded
    }
}

/// Ends the guard, if there is one, and adds to `trace` what became of the program's own timings.
pub fn account_for_timings(guard: Option<CacheGuard>, trace: &mut Trace) {
    let may_store = match (&trace.own_folder, &guard) {
        (Some(folder), Some(guard)) => !folder.starts_with(guard.link()),
        _ => trace.timed,
    };
    let discarded = guard.map(CacheGuard::finish).unwrap_or_default();
    trace.execution.may_keep_timings = may_store && trace.launched && discarded.is_empty();
    trace.execution.discarded = discarded;
}
