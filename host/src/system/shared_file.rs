//! A file that several processes read and rewrite.
//!
//! A writer locks the folder, reads, and puts the whole result in place by a rename. So a reader
//! needs no lock, and a writer that is killed leaves the file as it was.

use super::lock::{self, Lock};
use super::{ownership, size_limit};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// One writer's turn.
pub struct Turn {
    path: PathBuf,
    folder: Option<File>,
    pub lock: Lock,
}

/// Whether a file is to survive a failure of the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Loose,
}

impl Turn {
    /// Waits for other writers, for at most `max_wait`.
    pub fn take(path: &Path, max_wait: Duration) -> io::Result<Self> {
        let path = behind_links(path)?;
        let folder = path.parent().and_then(|folder| File::open(folder).ok());
        let lock = folder.as_ref().map_or(Lock::Unsupported, |open| lock::within(open, max_wait));
        Ok(Self { path, folder, lock })
    }

    pub fn replace(&self, text: &str, durability: Durability) -> io::Result<()> {
        let draft = self.draft();
        let _ = fs::remove_file(&draft);
        let mut file = File::create_new(&draft)?;
        if let Ok(earlier) = self.path.metadata() {
            let _ = ownership::inherit(&file, &earlier);
        }
        let mut put_in_place = || {
            size_limit::without_signal(|| file.write_all(text.as_bytes()))?;
            if durability == Durability::Synced {
                file.sync_all()?;
            }
            fs::rename(&draft, &self.path)
        };
        put_in_place().inspect_err(|_| _ = fs::remove_file(&draft))
    }

    /// Under the lock all use one name, so that the next writer clears away what a killed one left.
    fn draft(&self) -> PathBuf {
        let ending = match self.lock {
            Lock::Held => ".new".into(),
            Lock::Busy | Lock::Unsupported => format!(".new-{}", std::process::id()),
        };
        let name = self.path.file_name().unwrap_or_default();
        self.path.with_file_name(OsString::from_iter([".".as_ref(), name, ending.as_ref()]))
    }
}

/// Puts a whole file at `path`, with the folders above it, for writers that all write the same bytes.
pub fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut draft =
        tempfile::Builder::new().suffix(".tmp").make_in(folder, |path| File::create_new(path))?;
    size_limit::without_signal(|| draft.write_all(bytes))?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

/// Where `path` leads, even if nothing is there yet. So a symbolic link stays one.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let mut steps = std::iter::successors(Some(std::path::absolute(path)?), follow);
    let end = steps.by_ref().take(MAX_LINKS).last().filter(|_| steps.next().is_none());
    end.ok_or_else(|| io::Error::other("its symbolic links form a loop"))
}

/// Closing is not enough: a child that was forked meanwhile has the folder open too.
impl Drop for Turn {
    fn drop(&mut self) {
        self.folder.iter().for_each(|folder| _ = folder.unlock());
    }
}
