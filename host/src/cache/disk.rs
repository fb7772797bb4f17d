//! Reading and writing the entries of the disk cache.

use super::claims::{self, ClaimFile};
use super::files::{Existing, Files, Reading};
use super::layout::{DRIVER, KERNELS, TUNING, is_named_by_key, paths_in};
use super::ledger::Ledger;
use super::partition::Partition;
use super::usage::Usage;
use etcetera::BaseStrategy;
use frozen_kernels_bundle::{
    BuildId, Bundle, CardSet, Error, Kernel, Key, Kind, Manifest, Tuning, Writer,
};
use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::sync::atomic::Ordering;

/// The size limit unless one is set: 1 GiB.
pub const DEFAULT_LIMIT: u64 = 1 << 30;

/// `frozen-kernels` under the platform's cache folder. `None` for a user without a home.
pub fn default_dir() -> Option<PathBuf> {
    let dir = etcetera::base_strategy::choose_native_strategy().ok()?.cache_dir();
    dir.is_absolute().then(|| dir.join("frozen-kernels"))
}

/// A handle on a cache folder. Nothing is created until something is stored.
#[derive(Debug)]
pub struct Cache {
    pub(super) files: Files,
}

/// Opens the bytes of an entry, checking all of them.
pub fn parse_entry(bytes: Vec<u8>) -> Result<Bundle, Error> {
    let entry = Bundle::from_bytes(bytes)?;
    entry.verify_trailer()?;
    Ok(entry)
}

/// The result that an entry holds, with the manifest of the device that measured it.
pub fn tuning_of(entry: &Bundle) -> Option<(Manifest, Tuning)> {
    Some((entry.manifest().clone(), entry.tuning(&entry.entries(Kind::TUNING).next()?).ok()?))
}

/// A result is filed by the model of card and its driver.
fn tuning_key(manifest: &Manifest, tuning: &Tuning) -> Key {
    Key::of(&(manifest.platform.clone().without_memory(), tuning.key()))
}

impl Cache {
    /// The cache in `dir`, to be kept within `limit` bytes.
    pub fn new(dir: impl Into<PathBuf>, limit: u64) -> Self {
        Self { files: Files::new(KERNELS, dir.into(), limit) }
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.files.dir
    }

    /// Its size limit, in bytes.
    pub fn limit(&self) -> u64 {
        self.files.limit
    }

    /// The entries that this handle has evicted.
    pub fn evictions(&self) -> u64 {
        self.files.evictions.load(Ordering::Relaxed)
    }

    /// Whether this handle had to evict entries of the very build that it was writing for.
    pub fn overflowed(&self) -> bool {
        self.files.overflowed.load(Ordering::Relaxed)
    }

    /// The entries that this handle has found damaged.
    pub fn damaged(&self) -> HashSet<Key> {
        self.files.damaged.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn build_dir(&self, build: &BuildId) -> PathBuf {
        // A build id can be longer than a file name.
        self.files.group(Key::of(build))
    }

    /// The folder in which a Vulkan driver keeps its files for `build`.
    pub fn driver_dir(&self, build: &BuildId) -> PathBuf {
        self.build_dir(build).join(DRIVER)
    }

    /// A folder for temporary files. Creates the cache, private to the user, if it is missing.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        self.files.scratch()
    }

    /// Creates a folder inside the cache, unless it exists.
    pub fn create(&self, dir: &Path) -> io::Result<()> {
        self.files.create(dir)
    }

    /// What the cache holds, by its running total.
    pub fn usage(&self) -> Usage {
        Ledger::glance(&self.files.root())
    }

    /// What the cache holds, by walking it.
    pub fn measure(&self) -> Usage {
        self.files.measure()
    }

    /// Whether the files in [`Cache::driver_dir`] differ from those in the running total. It waits for
    /// no other process.
    pub fn has_uncounted_driver_files(&self, build: &BuildId) -> bool {
        self.files.has_uncounted_driver_files(&self.build_dir(build))
    }

    /// Brings the running total up to date with those files. Any process may do so, at any time.
    pub fn count_driver_files(&self, build: &BuildId) -> io::Result<()> {
        self.files.count_driver_files(&self.build_dir(build))
    }

    /// Whether its running total lacks changes by this handle, because another process had it.
    pub fn is_unsettled(&self) -> bool {
        self.files.is_unsettled()
    }

    /// Enters those changes, unless another process still has the total.
    pub fn try_to_settle(&self) -> io::Result<()> {
        self.files.try_to_settle()
    }

    /// Enters those changes within a second.
    pub fn settle(&self) -> io::Result<()> {
        self.files.settle()
    }

    /// Opens the file of claims. A process does so once.
    pub fn claims(&self) -> io::Result<ClaimFile> {
        self.scratch()?;
        self.files.open_shared(&self.files.root().join(claims::FILE)).map(ClaimFile)
    }

    /// Removes entries until at most `bytes` remain, and returns what was removed.
    pub fn prune(&self, bytes: u64) -> io::Result<Usage> {
        self.files.prune(bytes)
    }

    /// The partition for kernels with this manifest, whether or not it exists yet.
    pub fn partition(&self, manifest: Manifest) -> Partition {
        let dir = self.build_dir(&manifest.build).join(manifest.platform.code_key().to_string());
        Partition { dir, manifest }
    }

    /// The partitions of `build`. Reads one entry of each.
    pub fn partitions(&self, build: &BuildId) -> Vec<Partition> {
        self.partitions_in(&self.build_dir(build))
    }

    /// The partitions of every build.
    pub fn all_partitions(&self) -> Vec<Partition> {
        paths_in(&self.files.root()).flat_map(|dir| self.partitions_in(&dir)).collect()
    }

    fn partitions_in(&self, build_dir: &Path) -> Vec<Partition> {
        let mut dirs: Vec<_> = paths_in(build_dir).filter(|dir| is_named_by_key(dir)).collect();
        dirs.sort();
        let partition_at = |dir: PathBuf| {
            let entry =
                KERNELS.keys_in(&dir).find_map(|key| self.kernel_in(&dir, key, Reading::Glance))?;
            Some(Partition { dir, manifest: entry.manifest().clone() })
        };
        dirs.into_iter().filter_map(partition_at).collect()
    }

    /// The entry for `key`, verified, as a bundle of one kernel. Counts as a use.
    pub fn kernel(&self, partition: &Partition, key: Key) -> Option<Bundle> {
        self.kernel_in(&partition.dir, key, Reading::Use)
    }

    fn kernel_in(&self, dir: &Path, key: Key, reading: Reading) -> Option<Bundle> {
        self.files.read(dir, key, reading, |bytes| {
            parse_entry(bytes).ok().filter(|entry| self.is_kernel_at(entry, dir, key))
        })
    }

    /// Whether `entry` belongs in the partition at `dir`, under `key`.
    pub(super) fn is_kernel_at(&self, entry: &Bundle, dir: &Path, key: Key) -> bool {
        let found = Partition { dir: dir.to_owned(), manifest: entry.manifest().clone() };
        self.partition(found.manifest.clone()).with_library(found.library()).dir == dir
            && entry.find(Kind::KERNEL, key).next().is_some()
    }

    /// Stores a kernel, replacing the entry for its key.
    pub fn put_kernel(&self, partition: &Partition, key: Key, kernel: Kernel) -> Result<(), Error> {
        let mut writer = Writer::new(partition.manifest.clone());
        writer.add_kernel(key, CardSet::only(0), kernel);
        Ok(self.files.write(&partition.dir, key, &writer.to_bytes()?, Existing::Replace)?)
    }

    /// The tuning results of `build`, each with the manifest of the device that measured it. Those of
    /// the newest driver come last.
    pub fn tunings(&self, build: &BuildId) -> Vec<(Manifest, Tuning)> {
        self.tunings_in([self.build_dir(build)])
    }

    /// The tuning results of every build, in the order of [`Self::tunings`].
    pub fn all_tunings(&self) -> Vec<(Manifest, Tuning)> {
        self.tunings_in(paths_in(&self.files.root()))
    }

    fn tunings_in(&self, builds: impl IntoIterator<Item = PathBuf>) -> Vec<(Manifest, Tuning)> {
        let mut tunings = Vec::new();
        for build_dir in builds {
            let keys = KERNELS.keys_in(&build_dir.join(TUNING));
            tunings.extend(keys.filter_map(|key| self.tuning_in(&build_dir, key)));
        }
        tunings.sort_by_cached_key(|(manifest, _)| {
            (manifest.platform.driver_numbers(), manifest.build.clone())
        });
        tunings
    }

    fn tuning_in(&self, build_dir: &Path, key: Key) -> Option<(Manifest, Tuning)> {
        self.files.read(&build_dir.join(TUNING), key, Reading::Use, |bytes| {
            self.tuning_at(&parse_entry(bytes).ok()?, build_dir, key)
        })
    }

    /// The result in `entry`, if that belongs to the build at `build_dir`, under `key`.
    pub(super) fn tuning_at(
        &self,
        entry: &Bundle,
        build_dir: &Path,
        key: Key,
    ) -> Option<(Manifest, Tuning)> {
        let (manifest, tuning) = tuning_of(entry)?;
        let in_place =
            self.build_dir(&manifest.build) == build_dir && tuning_key(&manifest, &tuning) == key;
        in_place.then_some((manifest, tuning))
    }

    /// Stores what the device of `manifest` measured, in the place of an earlier result.
    pub fn put_tuning(&self, manifest: &Manifest, tuning: Tuning) -> Result<(), Error> {
        self.write_tuning(manifest, tuning, Existing::Replace)
    }

    /// The same, but an earlier result stays. So all processes that start later agree.
    pub fn add_tuning(&self, manifest: &Manifest, tuning: Tuning) -> Result<(), Error> {
        self.write_tuning(manifest, tuning, Existing::Keep)
    }

    fn write_tuning(
        &self,
        manifest: &Manifest,
        tuning: Tuning,
        old: Existing,
    ) -> Result<(), Error> {
        let key = tuning_key(manifest, &tuning);
        let mut writer = Writer::new(manifest.clone());
        writer.add_tuning(CardSet::only(0), tuning);
        let dir = self.build_dir(&manifest.build).join(TUNING);
        Ok(self.files.write(&dir, key, &writer.to_bytes()?, old)?)
    }
}
