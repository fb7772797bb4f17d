//! The counters behind the report.

use crate::system::lock;
use frozen_kernels_bundle::{Device, Key};
use frozen_kernels_host::report::{Miss, Report};
use frozen_kernels_host::session::Origin;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// What has happened so far.
#[derive(Default)]
pub struct Tally {
    counts: Mutex<Counts>,
    noticed: Mutex<HashMap<Key, Notice>>,
}

/// How we learnt of a kernel before CubeCL compiled or loaded it.
enum Notice {
    /// By its launch, with its function's name where that is known.
    Launched(Option<String>),
    /// CubeCL read its placeholder.
    AskedFor,
}

#[derive(Default)]
pub struct Counts {
    pub has_launched: bool,
    /// Where each kernel came from. One that two devices load counts as its costlier origin.
    pub kernels: BTreeMap<Key, Origin>,
    pub devices: Vec<Device>,
    pub misses: Vec<Miss>,
    pub linking: Duration,
    pub compiling: Duration,
    pub tunings_reused: u64,
    pub tunings_measured: u64,
}

impl Tally {
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        lock(&self.counts)
    }

    pub fn launched(&self, key: Key, name: Option<String>) {
        lock(&self.noticed).insert(key, Notice::Launched(name));
    }

    pub fn asked_for(&self, key: Key) {
        lock(&self.noticed).entry(key).or_insert(Notice::AskedFor);
    }

    pub fn was_noticed(&self, key: Key) -> bool {
        lock(&self.noticed).contains_key(&key)
    }

    /// The name of a launched kernel's function, or else its key.
    pub fn name_of(&self, key: Key) -> String {
        match lock(&self.noticed).get(&key) {
            Some(Notice::Launched(Some(name))) => name.clone(),
            _ => key.to_string(),
        }
    }

    /// The kernels whose launches were traced.
    pub fn traced(&self) -> BTreeSet<Key> {
        let noticed = lock(&self.noticed);
        let launched = noticed.iter().filter(|(_, notice)| matches!(notice, Notice::Launched(_)));
        launched.map(|(key, _)| *key).collect()
    }
}

impl Counts {
    pub fn loaded(&mut self, key: Key, origin: Origin) {
        let held = self.kernels.entry(key).or_insert(origin);
        *held = origin.max(*held);
    }

    pub fn met(&mut self, device: &Device) {
        if !self.devices.contains(device) {
            self.devices.push(device.clone());
        }
    }

    /// Whether the report lists no further miss.
    pub fn is_full(&self) -> bool {
        self.misses.len() >= Report::MAX_MISSES
    }

    pub fn missed(&mut self, miss: Miss) {
        if !self.is_full() {
            self.misses.push(miss);
        }
    }
}
