//! Where recorded kernels wait to be packed.

use crate::Error;
use crate::backend::Backend;
use frozen_kernels_bundle::{BuildId, Kernel, Key, Kind, Manifest, Tuning, Verdict};
use frozen_kernels_host::cache::{Cache, Shelf};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// What the runs as one device have compiled and measured. To their runtime it is the disk cache.
pub struct Spool {
    cache: Cache,
    /// A program may use other back ends besides. Their kernels are passed over.
    backend: &'static dyn Backend,
}

/// The kernels of one build for one device, in a spool or a user's disk cache.
pub struct Stock<'a> {
    pub cache: &'a Cache,
    pub shelf: Shelf,
    /// With pruning, the only kernels that count.
    pub needed: Option<&'a BTreeSet<Key>>,
}

impl Stock<'_> {
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.shelf.keys().filter(|key| self.needed.is_none_or(|needed| needed.contains(key)))
    }

    pub fn kernels(&self, keys: impl Iterator<Item = Key>) -> impl Iterator<Item = (Key, Kernel)> {
        keys.filter_map(|key| Some((key, self.kernel(key)?)))
    }

    pub fn kernel(&self, key: Key) -> Option<Kernel> {
        let entry = self.cache.kernel(&self.shelf, key)?;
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

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The kernels of every build.
    pub fn all(&self) -> Vec<Stock<'_>> {
        self.ours(self.cache.all_shelves())
    }

    pub fn of(&self, build: &BuildId) -> Vec<Stock<'_>> {
        self.ours(self.cache.shelves(build))
    }

    fn ours(&self, mut shelves: Vec<Shelf>) -> Vec<Stock<'_>> {
        shelves.retain(|shelf| self.backend.owns(&shelf.manifest.platform));
        shelves.into_iter().map(|shelf| Stock { cache: &self.cache, shelf, needed: None }).collect()
    }

    pub fn tunings(&self, build: &BuildId) -> Vec<(Manifest, Tuning)> {
        let mut tunings = self.cache.tunings(build);
        tunings.retain(|(manifest, _)| self.backend.owns(&manifest.platform));
        tunings
    }

    /// Those of every build.
    pub fn all_tunings(&self) -> Vec<(Manifest, Tuning)> {
        let mut tunings = self.cache.all_tunings();
        tunings.retain(|(manifest, _)| self.backend.owns(&manifest.platform));
        tunings
    }

    pub fn put_tuning(&self, manifest: &Manifest, tuning: &Tuning) -> Result<(), Error> {
        self.cache.put_tuning(manifest, tuning.clone()).map_err(Error::bundle(self.dir()))
    }

    /// Has every race run again in the next run.
    pub fn forget_tunings(&self, build: &BuildId) {
        self.cache.forget_tunings(build);
    }

    /// The most candidates that any race of `build` had.
    pub fn widest_race(&self, build: &BuildId) -> u32 {
        let fields =
            self.cache.tunings(build).into_iter().map(|(_, tuning)| match tuning.verdict {
                Verdict::Race { viable, .. } => viable.len() as u32,
                Verdict::Value(_) => 0,
            });
        fields.max().unwrap_or(0)
    }

    /// Has the driver compile anew in the next run.
    pub fn forget_driver_files(&self, build: &BuildId) {
        let _ = std::fs::remove_dir_all(self.cache.driver_dir(build));
    }

    /// Takes kernels from elsewhere as those of the device in `manifest`.
    pub fn copy_in(
        &self,
        manifest: Manifest,
        kernels: impl Iterator<Item = (Key, Kernel)>,
    ) -> Result<(), Error> {
        let shelf = self.cache.shelf(manifest);
        for (key, kernel) in kernels {
            self.cache.put_kernel(&shelf, key, kernel).map_err(Error::bundle(self.dir()))?;
        }
        Ok(())
    }

    /// A spool in the empty folder `dir` whose shelves and driver's folders are links to ours. Runs on several views see
    /// each other's kernels at once, and none of each other's tuning results.
    pub fn view(&self, dir: &Path) -> Result<Self, Error> {
        let view = Self::new(dir.to_owned(), self.backend);
        let shelves = self.all().into_iter().map(|stock| stock.shelf.dir().to_owned());
        for shared in shelves.chain(self.cache.driver_dirs()) {
            let link = dir.join(shared.strip_prefix(self.dir()).expect("it is ours"));
            let linked = fs::create_dir_all(link.parent().expect("it is in the view"))
                .and_then(|()| std::os::unix::fs::symlink(&shared, &link));
            linked.map_err(Error::io("write to", dir))?;
        }
        Ok(view)
    }

    /// Copies the shelves that a run has added to a view, as a child program does that few values start.
    pub fn take_in(&self, view: &Self) -> Result<(), Error> {
        for stock in view.all().into_iter().filter(|stock| !stock.shelf.dir().is_symlink()) {
            self.copy_in(stock.shelf.manifest.clone(), stock.kernels(stock.keys()))?;
        }
        Ok(())
    }
}
