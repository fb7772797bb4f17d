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

mod entry;
mod ledger;
mod prune;
mod sharing;

pub use entry::parse_entry;
pub use ledger::Usage;

use crate::libdevice::Fingerprint;
use etcetera::BaseStrategy;
use frozen_kernels_bundle::{
    BlobRef, BuildId, Bundle, CardSet, EXTENSION, Error, Kernel, Key, Kind, Manifest, Tuning,
    Writer,
};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;
use std::{fs, io};

const LAYOUT: &str = "kernels-1";
const SCRATCH: &str = "tmp";
const TUNING: &str = "tuning";
const DRIVER: &str = "driver";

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
    dir: PathBuf,
    limit: u64,
    evictions: AtomicU64,
    overflowed: AtomicBool,
    damaged: Mutex<HashSet<Key>>,
    is_lock_stuck: AtomicBool,
}

/// The kernels of one build for one device.
#[derive(Debug, Clone)]
pub struct Shelf {
    dir: PathBuf,
    /// What they have in common.
    pub manifest: Manifest,
}

impl Shelf {
    /// Its folder.
    #[doc(hidden)]
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether there is a file for `key`.
    pub fn contains(&self, key: Key) -> bool {
        entry_path(&self.dir, key).exists()
    }

    /// The keys that there are files for, in no order.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        keys_in(&self.dir)
    }

    /// The record of a kernel, without reading its images or counting as a use.
    #[doc(hidden)]
    pub fn record(&self, key: Key) -> Option<Kernel<BlobRef>> {
        let entry = Bundle::open(&entry_path(&self.dir, key)).ok()?;
        entry.kernel(&entry.find(Kind::KERNEL, key).next()?).ok()
    }

    /// The libdevice that its kernels were compiled with, if there was one. CubeCL's keys leave it
    /// out, so it is folded into the last digits of the folder's name.
    #[doc(hidden)]
    pub fn libdevice(&self) -> Option<Fingerprint> {
        Fingerprint::new(self.difference()?.try_into().ok()?)
    }

    /// The shelf for the same device and another libdevice.
    #[doc(hidden)]
    pub fn with_libdevice(self, libdevice: Option<Fingerprint>) -> Self {
        let digits = u128::from(libdevice.map_or(0, Fingerprint::get));
        let name = Key::from(u128::from(self.manifest.platform.code_key()) ^ digits);
        Self { dir: self.dir.with_file_name(name.to_string()), ..self }
    }

    /// When a kernel was last added.
    #[doc(hidden)]
    pub fn modified(&self) -> Option<SystemTime> {
        self.dir.metadata().ok()?.modified().ok()
    }

    /// The bits in which the folder's name differs from the device's key.
    fn difference(&self) -> Option<u128> {
        let name: Key = self.dir.file_name()?.to_str()?.parse().ok()?;
        Some(u128::from(name) ^ u128::from(self.manifest.platform.code_key()))
    }
}

fn entry_path(dir: &Path, key: Key) -> PathBuf {
    dir.join(format!("{key}.{EXTENSION}"))
}

fn key_of(path: &Path) -> Option<Key> {
    path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.parse().ok()
}

fn paths_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn keys_in(dir: &Path) -> impl Iterator<Item = Key> + use<> {
    paths_in(dir).filter_map(|path| key_of(&path))
}

/// A result is filed by the whole device, its driver included.
fn tuning_key(manifest: &Manifest, tuning: &Tuning) -> Key {
    Key::of(&(&manifest.platform, tuning.key()))
}

impl Cache {
    /// The cache in `dir`, to be kept within `limit` bytes.
    pub fn new(dir: impl Into<PathBuf>, limit: u64) -> Self {
        Self {
            dir: dir.into(),
            limit,
            evictions: 0.into(),
            overflowed: false.into(),
            damaged: Mutex::default(),
            is_lock_stuck: false.into(),
        }
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Its size limit, in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The entries that this handle has evicted.
    pub fn evictions(&self) -> u64 {
        self.evictions.load(Ordering::Relaxed)
    }

    /// Whether this handle had to evict entries of the very build that it was writing for.
    pub fn overflowed(&self) -> bool {
        self.overflowed.load(Ordering::Relaxed)
    }

    /// The entries that this handle has found damaged.
    pub fn damaged(&self) -> HashSet<Key> {
        self.damaged.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn root(&self) -> PathBuf {
        self.dir.join(LAYOUT)
    }

    fn build_dir(&self, build: &BuildId) -> PathBuf {
        // A build id can be longer than a file name.
        self.root().join(Key::of(build).to_string())
    }

    /// The folder in which a Vulkan driver keeps its files for `build`.
    pub fn driver_dir(&self, build: &BuildId) -> PathBuf {
        self.build_dir(build).join(DRIVER)
    }

    /// A folder for temporary files. Creates the cache, private to the user, if it is missing.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(&self.dir)?;
        let scratch = self.root().join(SCRATCH);
        self.create(&scratch)?;
        Ok(scratch)
    }

    /// The shelf for kernels with this manifest, whether or not it exists yet.
    pub fn shelf(&self, manifest: Manifest) -> Shelf {
        let dir = self.build_dir(&manifest.build).join(manifest.platform.code_key().to_string());
        Shelf { dir, manifest }
    }

    /// The shelves of `build`. Reads one entry of each.
    pub fn shelves(&self, build: &BuildId) -> Vec<Shelf> {
        self.shelves_in(&self.build_dir(build))
    }

    /// The shelves of every build.
    pub fn all_shelves(&self) -> Vec<Shelf> {
        paths_in(&self.root()).flat_map(|dir| self.shelves_in(&dir)).collect()
    }

    fn shelves_in(&self, build_dir: &Path) -> Vec<Shelf> {
        let mut dirs: Vec<_> =
            paths_in(build_dir).filter(|dir| prune::is_named_by_key(dir)).collect();
        dirs.sort();
        let shelf_at = |dir: PathBuf| {
            let entry = keys_in(&dir).find_map(|key| self.kernel_in(&dir, key, false))?;
            Some(Shelf { dir, manifest: entry.manifest().clone() })
        };
        dirs.into_iter().filter_map(shelf_at).collect()
    }

    /// The entry for `key`, verified, as a bundle of one kernel. Counts as a use.
    pub fn kernel(&self, shelf: &Shelf, key: Key) -> Option<Bundle> {
        self.kernel_in(&shelf.dir, key, true)
    }

    fn kernel_in(&self, dir: &Path, key: Key, is_use: bool) -> Option<Bundle> {
        self.read(dir, key, is_use, |entry| {
            let found = Shelf { dir: dir.to_owned(), manifest: entry.manifest().clone() };
            let in_place = self.shelf(found.manifest.clone()).with_libdevice(found.libdevice()).dir
                == dir
                && entry.find(Kind::KERNEL, key).next().is_some();
            in_place.then_some(entry)
        })
    }

    /// Stores a kernel, replacing the entry for its key.
    pub fn put_kernel(&self, shelf: &Shelf, key: Key, kernel: Kernel) -> Result<(), Error> {
        let mut writer = Writer::new(shelf.manifest.clone());
        writer.add_kernel(key, CardSet::only(0), kernel);
        self.write(&shelf.dir, key, &writer)
    }

    /// The tuning results of `build`, each with the manifest of the device that measured it.
    pub fn tunings(&self, build: &BuildId) -> Vec<(Manifest, Tuning)> {
        let dir = self.build_dir(build).join(TUNING);
        let read = |key| {
            self.read(&dir, key, true, |entry| {
                let tuning = entry.tuning(&entry.entries(Kind::TUNING).next()?).ok()?;
                let manifest = entry.manifest().clone();
                let in_place = manifest.build == *build && tuning_key(&manifest, &tuning) == key;
                in_place.then_some((manifest, tuning))
            })
        };
        keys_in(&dir).filter_map(read).collect()
    }

    /// Stores what the device of `manifest` measured.
    pub fn put_tuning(&self, manifest: &Manifest, tuning: Tuning) -> Result<(), Error> {
        let key = tuning_key(manifest, &tuning);
        let mut writer = Writer::new(manifest.clone());
        writer.add_tuning(CardSet::only(0), tuning);
        self.write(&self.build_dir(&manifest.build).join(TUNING), key, &writer)
    }
}
