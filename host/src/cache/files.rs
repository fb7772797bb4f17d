//! A folder of files that many processes share, kept within a size.
//!
//! Entries lie two folders down, `<group>/<partition>/<key>`. Groups are evicted in the order of their
//! last use. Files appear by rename, and are never changed.

use super::census;
use super::layout::{Layout, SCRATCH, paths_in};
use super::ledger::{DriverShares, Ledger};
use super::sharing::Sharing;
use super::usage::Usage;
use crate::lock::{self, Lock};
use crate::{age, scratch, size_limit};
use frozen_kernels_bundle::{Key, limits};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// An entry holds two images and a record at most.
pub const MAX_ENTRY: u64 = 2 * limits::STORED.max + (2 << 20);
/// How long the ledger is left to another process. After that, work goes on without its lock.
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
    pending: Mutex<Pending>,
}

/// Changes that are not in the ledger yet.
#[derive(Debug, Default)]
struct Pending {
    added: Usage,
    removed: Usage,
    /// The group that was written last.
    group: Option<PathBuf>,
    /// Since when the ledger has been found locked at every try.
    busy_since: Option<Instant>,
}

/// What becomes of an entry that has the key of a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Replace,
    Keep,
}

impl Drop for Files {
    fn drop(&mut self) {
        let _ = self.settle();
    }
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
        let (damaged, pending) = (Mutex::default(), Mutex::default());
        Self { layout, dir, limit, evictions: 0.into(), overflowed: false.into(), damaged, pending }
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
        // Opened first: a lost ledger is recounted then, and must count the file that it deducts.
        let ledger = self.ledger();
        fs::remove_file(path)?;
        self.pending().removed += Usage::of_file(size);
        ledger?.map_or(Ok(()), |mut ledger| self.count_pending(&mut ledger))
    }

    /// Stores an entry on a partition of a group. It waits for no other process.
    pub fn write(
        &self,
        partition: &Path,
        key: Key,
        bytes: &[u8],
        existing: Existing,
    ) -> io::Result<()> {
        let scratch = self.scratch()?;
        // Made with the umask, unlike other temporary files, so that other users can read it.
        let mut file = tempfile::Builder::new().make_in(scratch, |path| File::create_new(path))?;
        size_limit::without_signal(|| file.write_all(bytes))?;
        Sharing::of(&self.dir).extend_to(file.path());

        let (path, ledger) = (self.layout.entry_path(partition, key), self.ledger()?);
        let replaced =
            fs::metadata(&path).map_or(Usage::default(), |old| Usage::of_file(old.len()));
        self.create(partition)?;
        match existing {
            Existing::Replace => fs::rename(&file, path).map(|()| file.disable_cleanup(true))?,
            Existing::Keep => match file.persist_noclobber(path).map_err(|it| it.error) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
                placed => drop(placed?),
            },
        }
        let mut pending = self.pending();
        pending.added += Usage::of_file(bytes.len() as u64);
        pending.removed += replaced;
        pending.group = partition.parent().map(Path::to_owned);
        drop(pending);
        ledger.map_or(Ok(()), |ledger| self.settle_in(ledger))
    }

    /// Whether a driver's files in `group` are not what the ledger has counted.
    pub(super) fn has_uncounted_driver_files(&self, group: &Path) -> bool {
        let counted = Ledger::glance_at_shares(&self.root()).remove(&census::name_of(group));
        counted.unwrap_or_default() != census::of_driver(self.layout, group)
    }

    /// Enters a driver's files in `group` as they are now.
    pub(super) fn count_driver_files(&self, group: &Path) -> io::Result<()> {
        let mut ledger = self.awaited_ledger()?;
        self.count_pending(&mut ledger)?;
        let (usage, shares) = match ledger.shares() {
            Some(mut shares) => {
                let now = census::of_driver(self.layout, group);
                let counted = shares.insert(census::name_of(group), now).unwrap_or_default();
                (ledger.usage + now - counted, shares)
            }
            None => self.count_all(),
        };
        ledger.set_with_shares(usage, &shares)?;
        self.keep_within_limit(&mut ledger, Some(group))
    }

    /// Whether the ledger lacks changes of ours, because another process had it.
    pub(super) fn is_unsettled(&self) -> bool {
        let pending = self.pending();
        pending.added.entries + pending.removed.entries > 0
    }

    /// Enters those changes if the ledger is free.
    pub(super) fn try_to_settle(&self) -> io::Result<()> {
        self.ledger()?.map_or(Ok(()), |ledger| self.settle_in(ledger))
    }

    /// Enters them within a second.
    pub(super) fn settle(&self) -> io::Result<()> {
        if self.is_unsettled() { self.settle_in(self.awaited_ledger()?) } else { Ok(()) }
    }

    fn settle_in(&self, mut ledger: Ledger) -> io::Result<()> {
        self.count_pending(&mut ledger)?;
        let group = self.pending().group.clone();
        self.keep_within_limit(&mut ledger, group.as_deref())
    }

    fn count_pending(&self, ledger: &mut Ledger) -> io::Result<()> {
        let mut pending = self.pending();
        let (added, removed) = (take(&mut pending.added), take(&mut pending.removed));
        drop(pending);
        ledger.set(ledger.usage + added - removed)
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens a file at the root that all who share the folder write to.
    pub(super) fn open_shared(&self, path: &Path) -> io::Result<File> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        Sharing::of(&self.dir).extend_to(path);
        Ok(file)
    }

    /// `None` while another has the ledger, unless that has been so for too long.
    fn ledger(&self) -> io::Result<Option<Ledger>> {
        let file = self.open_shared(&Ledger::path(&self.root()))?;
        let is_busy = lock::within(&file, Duration::ZERO) == Lock::Busy;
        let mut pending = self.pending();
        pending.busy_since = is_busy.then(|| pending.busy_since.unwrap_or_else(Instant::now));
        let must_wait = pending.busy_since.is_some_and(|since| since.elapsed() < MAX_LOCK_WAIT);
        drop(pending);
        Ok((!must_wait).then(|| Ledger::in_file(file, || self.count_all())))
    }

    fn awaited_ledger(&self) -> io::Result<Ledger> {
        loop {
            match self.ledger()? {
                Some(ledger) => return Ok(ledger),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    pub(super) fn measure(&self) -> Usage {
        census::total(&census::groups(self.layout, &self.root()))
    }

    fn count_all(&self) -> (Usage, DriverShares) {
        let groups = census::groups(self.layout, &self.root());
        (census::total(&groups), census::driver_shares(&groups))
    }

    pub(super) fn prune(&self, bytes: u64) -> io::Result<Usage> {
        if !self.root().exists() {
            return Ok(Usage::default());
        }
        self.evict(&mut self.awaited_ledger()?, bytes, None)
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
        for (group, files) in &mut groups {
            files.retain(|file| {
                let is_enough = goal > 0 && held.bytes <= goal;
                if is_enough || fs::remove_file(&file.path).is_err() {
                    return true;
                }
                held = held - Usage::of_file(file.size);
                if current == Some(group) {
                    self.overflowed.store(true, Ordering::Relaxed);
                }
                // `remove_dir` refuses a folder that still holds something.
                let mut parents = file.path.ancestors().skip(1).take_while(|dir| *dir != root);
                parents.all(|dir| fs::remove_dir(dir).is_ok());
                false
            });
        }
        self.sweep_scratch();
        self.evictions.fetch_add((before - held).entries, Ordering::Relaxed);
        ledger.set_with_shares(held, &census::driver_shares(&groups))?;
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
