//! Where kernels come from: the bundles, and this build's partitions of the disk cache.

use super::routes::{Route, Routes};
use crate::find::Bundles;
use crate::system::lock;
use frozen_kernels_bundle::{BlobRef, BuildId, Bundle, Device, Kernel, Key, Kind, Manifest};
use frozen_kernels_host::cache::{Cache, Partition, Usage};
use std::sync::{Arc, Mutex, Once};

pub struct Sources {
    pub bundles: Arc<Bundles>,
    pub cache: Option<Arc<Cache>>,
    build: BuildId,
    /// The version of CubeCL.
    cubecl: String,
    routes: Arc<Routes>,
    /// Other processes may add partitions at any time.
    partitions: Mutex<Vec<Partition>>,
    listed: Once,
    last_usage: Mutex<Option<Usage>>,
}

impl Sources {
    pub fn new(
        bundles: Arc<Bundles>,
        cache: Option<Arc<Cache>>,
        (build, cubecl): (BuildId, String),
        routes: Arc<Routes>,
    ) -> Self {
        let (partitions, last_usage) = (Mutex::default(), Mutex::default());
        Self { bundles, cache, build, cubecl, routes, partitions, listed: Once::new(), last_usage }
    }

    pub fn build(&self) -> &BuildId {
        &self.build
    }

    pub fn cubecl(&self) -> &str {
        &self.cubecl
    }

    /// The manifest of what this process compiles or measures on `device`.
    pub fn manifest(&self, device: &Device) -> Manifest {
        Manifest::of(device, self.build.clone(), &self.cubecl)
    }

    /// The partitions, listed at the first need.
    pub fn partitions(&self) -> Vec<Partition> {
        self.listed.call_once(|| self.look_for_partitions());
        lock(&self.partitions).clone()
    }

    pub fn look_for_partitions(&self) {
        for partition in self.cache.iter().flat_map(|cache| cache.partitions(&self.build)) {
            if self.routes.backends.iter().all(|backend| backend.trusts(&partition)) {
                self.add(partition);
            }
        }
    }

    pub fn add(&self, partition: Partition) {
        let mut known = lock(&self.partitions);
        if !known.iter().any(|known| known.dir() == partition.dir()) {
            known.push(partition);
        }
    }

    /// Whether any process has changed the cache since the last call.
    pub fn has_cache_changed(&self) -> bool {
        let Some(usage) = self.cache.as_deref().map(Cache::usage) else { return false };
        lock(&self.last_usage).replace(usage).is_some_and(|last| last != usage)
    }

    /// Every table in which CubeCL may ask for a kernel that we have.
    pub fn routes(&self) -> Vec<Route> {
        let partitions = self.partitions();
        let shipped = self.bundles.ours().map(|(_, bundle)| bundle.manifest());
        let manifests = shipped.chain(partitions.iter().map(|partition| &partition.manifest));
        self.routes.to(&Vec::from_iter(manifests.map(|manifest| &manifest.platform)))
    }

    pub fn of(&self, route: &Route) -> RouteSources<'_> {
        let mut bundles = Vec::from_iter(self.bundles.ours().map(|(_, bundle)| bundle));
        bundles.retain(|bundle| route.serves(&bundle.manifest().platform));
        let mut partitions = self.partitions();
        partitions.retain(|partition| route.serves(&partition.manifest.platform));
        RouteSources { bundles, partitions }
    }
}

/// The sources of one route.
pub struct RouteSources<'a> {
    bundles: Vec<&'a Bundle>,
    partitions: Vec<Partition>,
}

impl RouteSources<'_> {
    pub fn has(&self, key: Key) -> bool {
        self.lists(Kind::KERNEL, key)
            || self.partitions.iter().any(|partition| partition.contains(key))
    }

    pub fn lists(&self, kind: Kind, key: Key) -> bool {
        self.bundles.iter().any(|bundle| bundle.find(kind, key).next().is_some())
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let shipped = self.bundles.iter().flat_map(|bundle| bundle.entries(Kind::KERNEL));
        shipped.map(|entry| entry.key).chain(self.partitions.iter().flat_map(Partition::keys))
    }

    /// Every record of a kernel.
    pub fn records(&self, key: Key) -> impl Iterator<Item = Kernel<BlobRef>> {
        let shipped = self.bundles.iter().flat_map(move |bundle| {
            bundle.find(Kind::KERNEL, key).filter_map(|entry| bundle.kernel(&entry).ok())
        });
        shipped.chain(self.partitions.iter().filter_map(move |partition| partition.record(key)))
    }
}
