//! A folder of files that many processes share, kept within a size.
//!
//! Entries lie two folders down, `<group>/<partition>/<key>`. Groups are evicted in the order of their
//! last use. Files appear by rename, and are never changed.

use super::census;
use super::layout::{Layout, SCRATCH, paths_in};
use super::ledger::Ledger;
use super::sharing::Sharing;
use super::usage::Usage;
use crate::lock::{self, Lock};
use crate::{age, scratch, size_limit};
use frozen_kernels_bundle::{Key, limits};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

/// An entry holds two images and a record at most.
const MAX_ENTRY: u64 = 2 * limits::STORED.max + (2 << 20);
/// How long a writer waits for the ledger.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(1);
/// Temporary files older than this were left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A handle on such a folder. Nothing is created until something is stored.
#[derive(Debug)]
pub struct Files {
    layout: Layout,
    pub(super) dir: PathBuf,
    pub(super) limit: u64,
    pub(super) evictions: AtomicU64,
    /// Whether entries were evicted from the very group that was being written.
    pub(super) overflowed: AtomicBool,
    pub(super) damaged: Mutex<HashSet<Key>>,
    is_lock_stuck: AtomicBool,
}

/// Whether reading an entry keeps it from being evicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// It does.
    Use,
    /// It does not.
    Glance,
}

impl Files {
    /// Those in `dir`, to be kept within `limit` bytes.
    pub fn new(layout: Layout, dir: PathBuf, limit: u64) -> Self {
        let (evictions, overflowed, damaged, is_lock_stuck) = Default::default();
        Self { layout, dir, limit, evictions, overflowed, damaged, is_lock_stuck }
    }

    pub(super) fn root(&self) -> PathBuf {
        self.dir.join(self.layout.root)
    }

    /// The folder of a group.
    pub fn group(&self, key: Key) -> PathBuf {
        self.root().join(key.to_string())
    }

    pub(super) fn scratch(&self) -> io::Result<PathBuf> {
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(&self.dir)?;
        let scratch = self.root().join(SCRATCH);
        self.create(&scratch)?;
        Ok(scratch)
    }

    pub(super) fn create(&self, dir: &Path) -> io::Result<()> {
        if !dir.is_dir() {
            fs::create_dir_all(dir)?;
            let sharing = Sharing::of(&self.dir);
            dir.ancestors().take_while(|dir| *dir != self.dir).for_each(|d| sharing.extend_to(d));
        }
        Ok(())
    }

    /// Reads an entry. One that `accept` refuses is removed as damaged. One that cannot be read
    /// just now stays.
    pub fn read<T>(
        &self,
        partition: &Path,
        key: Key,
        reading: Reading,
        accept: impl FnOnce(Vec<u8>) -> Option<T>,
    ) -> Option<T> {
        let path = self.layout.entry_path(partition, key);
        let mut file = File::open(&path).ok()?;
        let size = file.metadata().ok()?.len();
        let mut bytes = vec![0; if size > MAX_ENTRY { 0 } else { size as usize }];
        file.read_exact(&mut bytes).ok()?;
        let value = accept(bytes);
        // Both changes fail in a read-only cache, which must still serve.
        if value.is_none() {
            self.damaged.lock().unwrap_or_else(PoisonError::into_inner).insert(key);
            let _ = self.remove(&path, size);
        } else if reading == Reading::Use {
            let _ = file.set_modified(SystemTime::now());
        }
        value
    }

    fn remove(&self, path: &Path, size: u64) -> io::Result<()> {
        // Locked first: a lost ledger is recounted then, and must count the file that it deducts.
        // A launch may be waiting, so the lock is not.
        let ledger = self.ledger(Duration::ZERO);
        fs::remove_file(path)?;
        let mut ledger = ledger?;
        ledger.set(ledger.usage - Usage::of_file(size))
    }

    /// Stores an entry on a partition of a group, replacing the one for its key.
    pub fn write(&self, partition: &Path, key: Key, bytes: &[u8]) -> io::Result<()> {
        let scratch = self.scratch()?;
        // Made with the umask, unlike other temporary files, so that other users can read it.
        let mut file = tempfile::Builder::new().make_in(scratch, |path| File::create_new(path))?;
        size_limit::without_signal(|| file.write_all(bytes))?;
        Sharing::of(&self.dir).extend_to(file.path());

        let path = self.layout.entry_path(partition, key);
        let mut ledger = self.ledger(MAX_LOCK_WAIT)?;
        let replaced =
            fs::metadata(&path).map_or(Usage::default(), |old| Usage::of_file(old.len()));
        // Counted first: a kill in between leaves the count high, which the next pruning corrects.
        let before = ledger.usage;
        ledger.set(before + Usage::of_file(bytes.len() as u64) - replaced)?;
        if let Err(error) = self.create(partition).and_then(|()| fs::rename(&file, path)) {
            return ledger.set(before).and(Err(error));
        }
        file.disable_cleanup(true);
        self.keep_within_limit(&mut ledger, partition.parent())
    }

    /// Counts files that somebody else has written into a group.
    pub(super) fn count_in(&self, added: Usage, group: &Path) -> io::Result<()> {
        let mut ledger = self.ledger(MAX_LOCK_WAIT)?;
        let added = if ledger.is_recounted { Usage::default() } else { added };
        ledger.set(ledger.usage + added)?;
        self.keep_within_limit(&mut ledger, Some(group))
    }

    fn ledger(&self, max_wait: Duration) -> io::Result<Ledger> {
        let path = Ledger::path(&self.root());
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        Sharing::of(&self.dir).extend_to(&path);
        // A holder that has outlasted our max_wait once is not waited for again.
        let is_stuck = self.is_lock_stuck.load(Ordering::Relaxed);
        let outcome = lock::within(&file, if is_stuck { Duration::ZERO } else { max_wait });
        self.is_lock_stuck.store(outcome == Lock::Busy, Ordering::Relaxed);
        Ok(Ledger::in_file(file, || self.measure()))
    }

    pub(super) fn measure(&self) -> Usage {
        census::total(&census::groups(self.layout, &self.root()))
    }

    pub(super) fn prune(&self, bytes: u64) -> io::Result<Usage> {
        if !self.root().exists() {
            return Ok(Usage::default());
        }
        self.evict(&mut self.ledger(MAX_LOCK_WAIT)?, bytes, None)
    }

    fn keep_within_limit(&self, ledger: &mut Ledger, current: Option<&Path>) -> io::Result<()> {
        if ledger.usage.bytes > self.limit {
            // A tenth of headroom spreads the cost of a walk over many writes.
            self.evict(ledger, self.limit - self.limit / 10, current)?;
        }
        Ok(())
    }

    /// Empties groups in the order of their last use, the current one last.
    fn evict(&self, ledger: &mut Ledger, goal: u64, current: Option<&Path>) -> io::Result<Usage> {
        let root = self.root();
        let mut groups = census::groups(self.layout, &root);
        groups.sort_by_key(|(dir, files)| (Some(&**dir) == current, files.last().map(|f| f.used)));
        let before = census::total(&groups);
        let mut held = before;
        for file in groups.iter().flat_map(|(_, files)| files) {
            if goal > 0 && held.bytes <= goal {
                break;
            }
            if fs::remove_file(&file.path).is_ok() {
                held = held - Usage::of_file(file.size);
                if current.is_some_and(|dir| file.path.starts_with(dir)) {
                    self.overflowed.store(true, Ordering::Relaxed);
                }
                // `remove_dir` refuses a folder that still holds something.
                let mut parents = file.path.ancestors().skip(1).take_while(|dir| *dir != root);
                parents.all(|dir| fs::remove_dir(dir).is_ok());
            }
        }
        self.sweep_scratch();
        self.evictions.fetch_add((before - held).entries, Ordering::Relaxed);
        ledger.set(held)?;
        Ok(before - held)
    }

    fn sweep_scratch(&self) {
        scratch::sweep(&self.root().join(SCRATCH), scratch::HIDDEN);
        for path in paths_in(&self.root().join(SCRATCH)) {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let is_ours =
                path.file_name().is_some_and(|n| n.as_encoded_bytes().starts_with(b".tmp"));
            if is_ours && age::of(&metadata) > ABANDONED {
                let _ = if metadata.is_dir() {
                    fs::remove_dir_all(path)
                } else {
                    fs::remove_file(path)
                };
            }
        }
    }
}
