//! Where recorded kernels wait to be packed.

use crate::Error;
use crate::backend::Backend;
use frozen_kernels_bundle::{BuildId, Kernel, Key, Kind, Manifest};
use frozen_kernels_host::cache::{Cache, Partition};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What the runs of one recording have compiled. To their runtime it is the disk cache.
pub struct Spool {
    pub cache: Cache,
    /// A program may use other back ends besides this one. Their kernels are passed over.
    backend: &'static dyn Backend,
}

/// The kernels of one build for one device, in a spool or a user's disk cache.
pub struct StoredKernels<'a> {
    pub cache: &'a Cache,
    pub partition: Partition,
    /// With pruning, the only kernels that count.
    pub kept: Option<&'a BTreeSet<Key>>,
}

impl StoredKernels<'_> {
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.partition.keys().filter(|key| self.kept.is_none_or(|kept| kept.contains(key)))
    }

    pub fn kernel(&self, key: Key) -> Option<Kernel> {
        let entry = self.cache.kernel(&self.partition, key)?;
        entry.whole_kernel(&entry.find(Kind::KERNEL, key).next()?).ok()
    }
}

impl Spool {
    pub fn new(dir: PathBuf, backend: &'static dyn Backend) -> Self {
        Self { cache: Cache::new(dir, u64::MAX), backend }
    }

    pub fn dir(&self) -> &Path {
        self.cache.dir()
    }

    /// The kernels of every build.
    pub fn all(&self) -> Vec<StoredKernels<'_>> {
        let mut partitions = self.cache.all_partitions();
        partitions.retain(|partition| self.backend.owns(&partition.manifest.platform));
        let stored = |partition| StoredKernels { cache: &self.cache, partition, kept: None };
        partitions.into_iter().map(stored).collect()
    }

    pub fn of(&self, build: &BuildId) -> Vec<StoredKernels<'_>> {
        self.all().into_iter().filter(|stored| stored.partition.manifest.build == *build).collect()
    }

    /// Takes a kernel from elsewhere as one of the device in `manifest`.
    pub fn put(&self, manifest: &Manifest, key: Key, kernel: Kernel) -> Result<(), Error> {
        let partition = self.cache.partition(manifest.clone());
        self.cache.put_kernel(&partition, key, kernel).map_err(Error::bundle(self.dir()))
    }
}
