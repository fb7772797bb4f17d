//! Keeping what CubeCL compiled: explaining the miss, and moving the kernel to the disk cache.

use crate::cubecl::{Compiled, Descriptions};
use crate::link::{Linker, Route};
use crate::matching::Cause;
use crate::nearest::Names;
use crate::{Miss, Reason, lock, warn};
use frozen_kernels_bundle::{Blob, Code, Device, Effort, Error, Kernel, Key, Parameter};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::session::Origin;
use std::collections::HashSet;

/// Takes what CubeCL has added to its store.
pub struct Keeper {
    descriptions: Option<&'static Descriptions>,
    names: Option<Names>,
    /// Entries that had to stay in the store, and must not be taken twice.
    left: HashSet<Key>,
    /// The first failure to write. A recording with one is incomplete.
    pub failure: Option<String>,
}

impl Keeper {
    pub fn new(descriptions: Option<&'static Descriptions>) -> Self {
        Self { descriptions, names: None, left: HashSet::new(), failure: None }
    }

    /// Takes every new entry, and returns the keys of the kernels among them.
    pub fn collect(&mut self, linker: &'static Linker) -> Vec<Key> {
        let mut compiled = Vec::new();
        for namespace in linker.store.namespaces() {
            let route = linker.route_of(&namespace);
            if route.is_none() && !crate::cubecl::tuning::owns(&namespace) {
                continue;
            }
            let id = |key: &[u8]| Key::of(&(&namespace, serde_bytes::Bytes::new(key)));
            for (key, value) in linker.store.added(&namespace, |key| !self.left.contains(&id(key)))
            {
                self.left.insert(id(&key));
                match &route {
                    Some(route) => {
                        let Some((kernel, is_gone)) = self.kernel(linker, route, &key, &value)
                        else {
                            continue;
                        };
                        compiled.push(kernel);
                        if is_gone {
                            self.left.remove(&id(&key));
                        }
                    }
                    None => {
                        let stored = crate::tuning::keep(linker, &namespace, key, value);
                        self.check(linker, stored);
                    }
                }
            }
        }
        compiled
    }

    /// Returns the kernel's key, and whether its image has left the store.
    fn kernel(
        &mut self,
        linker: &'static Linker,
        route: &Route,
        stored_key: &[u8],
        value: &[u8],
    ) -> Option<(Key, bool)> {
        let Some(compiled) = route.backend.codec().read(&route.table, stored_key, value) else {
            let message = format!(
                "CubeCL {} stores kernels in an unknown way. Update frozen-kernels",
                crate::cubecl::version()
            );
            warn::once(&message);
            self.failure.get_or_insert(message);
            return None;
        };
        let (key, route) =
            (compiled.key, Route { backend: route.backend, table: compiled.table.clone().into() });
        linker.store.note_use(&route.table.namespace);
        lock(&linker.tally).loaded(key, Origin::Jit);
        let parameters =
            self.descriptions.map(|log| log.take(&compiled.entry_point)).unwrap_or_default();
        let devices = route.backend.devices(&route.table);
        if let Some(device) = devices.first() {
            lock(&linker.tally).met(device);
            self.explain(linker, device, &compiled, &parameters);
        }

        // Two kinds of card behind one table: nothing tells which of them it was compiled for.
        let stored = match (linker.cache, &devices[..]) {
            (Some(cache), [device]) => {
                let stored = store(linker, cache, &route, device, compiled, parameters);
                self.check(linker, stored)
            }
            _ => false,
        };
        if route.backend.codec().reads_back(&route.table) {
            return Some((key, false));
        }
        linker.store.remove(&route.table.namespace, stored_key);
        if stored {
            linker.plant(&route, key);
        }
        Some((key, true))
    }

    fn explain(
        &mut self,
        linker: &Linker,
        device: &Device,
        compiled: &Compiled,
        parameters: &[Parameter],
    ) {
        let cause = match linker.bundles.image(device, compiled.key) {
            _ if linker.is_recording() => return,
            Err(cause) => cause,
            Ok((shipped, _)) => Cause {
                reason: Reason::NotRecorded,
                detail: format!(
                    "{} holds it, but its launch was not seen. Install a LaunchObserver of the \
                     program's own only after its kernels have been launched once",
                    shipped.label
                ),
            },
        };
        if linker.strict {
            linker.refuse(compiled.key, cause);
        }
        let cause = match linker.cache.filter(|cache| cache.damaged().contains(&compiled.key)) {
            Some(cache) => Cause {
                reason: Reason::Damaged,
                detail: format!(
                    "an entry of the disk cache in {} was damaged, and is replaced",
                    cache.dir().display()
                ),
            },
            None => cause,
        };

        let mut miss = Miss::default();
        miss.kernel = compiled.name().to_owned();
        let is_listed = lock(&linker.tally).misses.len() < crate::Report::MAX_MISSES;
        if cause.reason == Reason::NotRecorded && is_listed {
            let names = self.names.get_or_insert_with(|| Names::read(linker.bundles));
            miss.nearest = names.nearest(linker.bundles, device, &miss.kernel, parameters);
        }
        (miss.reason, miss.detail) = (cause.reason, cause.detail);
        warn::of_miss(&miss.detail, || format!("compiled {miss}: {}", miss.detail));
        lock(&linker.tally).missed(miss);
    }

    /// Reports a failure to write, and says whether there was none.
    fn check(&mut self, linker: &Linker, stored: Result<(), Error>) -> bool {
        let Some(cache) = linker.cache else { return false };
        let dir = cache.dir().display();
        if let Err(error) = &stored {
            let message = format!(
                "cannot write the disk cache in {dir}: {error}. Kernels will be compiled at every \
                 start; set FROZEN_KERNELS_CACHE to a folder with room, or to off"
            );
            warn::once_for("cache write", || message);
            self.failure.get_or_insert(format!("cannot write to {dir}: {error}"));
        }
        stored.is_ok()
    }
}

fn store(
    linker: &Linker,
    cache: &Cache,
    route: &Route,
    device: &Device,
    compiled: Compiled,
    parameters: Vec<Parameter>,
) -> Result<(), Error> {
    let shelf = cache.shelf(linker.manifest(device));
    let blob = Blob::compress(&compiled.code, Effort::Fast)?;
    let portable = Code { blob, oldest_driver: route.backend.oldest_driver(&compiled.code) };
    let name = compiled.name().to_owned();
    let kernel = Kernel { parameters, ..Kernel::new(name, compiled.launch, portable) };
    cache.put_kernel(&shelf, compiled.key, kernel)?;
    linker.upgrade_later(route, device, &shelf, compiled.key);

    let mut shelves = lock(linker.shelves());
    let code_key = shelf.manifest.platform.code_key();
    if !shelves.iter().any(|known| known.manifest.platform.code_key() == code_key) {
        shelves.push(shelf);
    }
    Ok(())
}
