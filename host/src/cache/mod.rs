//! The disk cache: one file an entry, each a small bundle, shared by any number of processes.
//!
//! ```text
//! <folder>/kernels-1/ledger                          entries and bytes held
//!                    tmp/                            files being written
//!                    <build>/<device>/<key>.fkb      a kernel
//!                    <build>/tuning/<key>.fkb        a tuning result
//!                    <build>/driver/...              a Vulkan driver's own files
//! ```
//!
//! Entries appear by rename and are checked whole when read, so readers need no lock and writers
//! no `fsync`: what a crash tears is found, removed and compiled again.

mod census;
mod files;
mod layout;
mod ledger;
mod partition;
mod sharing;
mod usage;

pub use files::{Files, Reading};
pub use layout::Layout;
pub use partition::{Fingerprint, Partition};
pub use usage::Usage;

use etcetera::BaseStrategy;
use frozen_kernels_bundle::{
    BuildId, Bundle, CardSet, Error, Kernel, Key, Kind, Manifest, Tuning, Writer,
};
use layout::{DRIVER, KERNELS, TUNING, is_named_by_key, paths_in};
use ledger::Ledger;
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
    files: Files,
}

/// Opens the bytes of an entry, checking all of them.
pub fn parse_entry(bytes: Vec<u8>) -> Result<Bundle, Error> {
    let entry = Bundle::from_bytes(bytes)?;
    entry.verify_trailer()?;
    Ok(entry)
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

    fn build_dir(&self, build: &BuildId) -> PathBuf {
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

    /// Counts files that were written into [`Cache::driver_dir`].
    pub fn count_in(&self, added: Usage, build: &BuildId) -> io::Result<()> {
        self.files.count_in(added, &self.build_dir(build))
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
            let entry = parse_entry(bytes).ok()?;
            let found = Partition { dir: dir.to_owned(), manifest: entry.manifest().clone() };
            let in_place = self.partition(found.manifest.clone()).with_library(found.library()).dir
                == dir
                && entry.find(Kind::KERNEL, key).next().is_some();
            in_place.then_some(entry)
        })
    }

    /// Stores a kernel, replacing the entry for its key.
    pub fn put_kernel(&self, partition: &Partition, key: Key, kernel: Kernel) -> Result<(), Error> {
        let mut writer = Writer::new(partition.manifest.clone());
        writer.add_kernel(key, CardSet::only(0), kernel);
        Ok(self.files.write(&partition.dir, key, &writer.to_bytes()?)?)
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
            let entry = parse_entry(bytes).ok()?;
            let tuning = entry.tuning(&entry.entries(Kind::TUNING).next()?).ok()?;
            let manifest = entry.manifest().clone();
            let in_place = self.build_dir(&manifest.build) == build_dir
                && tuning_key(&manifest, &tuning) == key;
            in_place.then_some((manifest, tuning))
        })
    }

    /// Stores what the device of `manifest` measured.
    pub fn put_tuning(&self, manifest: &Manifest, tuning: Tuning) -> Result<(), Error> {
        let key = tuning_key(manifest, &tuning);
        let mut writer = Writer::new(manifest.clone());
        writer.add_tuning(CardSet::only(0), tuning);
        let dir = self.build_dir(&manifest.build).join(TUNING);
        Ok(self.files.write(&dir, key, &writer.to_bytes()?)?)
    }
}
