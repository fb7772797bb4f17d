//! The counters behind the report.

use crate::link::Linker;
use crate::{BundleUse, Miss, Report};
use frozen_kernels_bundle::{Device, Key};
use frozen_kernels_host::session::Origin;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// What has happened so far.
#[derive(Default)]
pub struct Tally {
    /// Where each kernel came from. One that two devices load counts as its costlier origin.
    pub kernels: BTreeMap<Key, Origin>,
    pub devices: Vec<Device>,
    pub misses: Vec<Miss>,
    pub linking: Duration,
    pub compiling: Duration,
    pub handed_as_ptx: u64,
    pub tunings_reused: u64,
    pub tunings_measured: u64,
}

impl Tally {
    pub fn loaded(&mut self, key: Key, origin: Origin) {
        let held = self.kernels.entry(key).or_insert(origin);
        *held = origin.max(*held);
    }

    pub fn met(&mut self, device: &Device) {
        if !self.devices.contains(device) {
            self.devices.push(device.clone());
        }
    }

    pub fn missed(&mut self, miss: Miss) {
        if self.misses.len() < Report::MAX_MISSES {
            self.misses.push(miss);
        }
    }
}

impl Linker {
    /// The report as it stands.
    pub fn report(&self) -> Report {
        let mut report = Report::default();
        let tally = crate::lock(&self.tally);
        report.count(tally.kernels.values().copied());
        report.misses = tally.misses.clone();
        report.link_seconds = tally.linking.as_secs_f64();
        report.compile_seconds = tally.compiling.as_secs_f64();
        report.tuning.reused = tally.tunings_reused;
        report.tuning.measured = tally.tunings_measured;
        let (devices, handed_as_ptx) = (tally.devices.clone(), tally.handed_as_ptx);
        drop(tally);

        for shipped in &self.bundles.shipped {
            let mut line = BundleUse::default();
            line.path = shipped.label.clone();
            line.used = shipped.used.load(Ordering::Relaxed);
            let fits: Vec<_> = devices.iter().map(|device| shipped.fit(device)).collect();
            line.unused = (line.used == 0).then(|| match (&shipped.bundle, fits.first()) {
                (Err(cause), _) => cause.detail.clone(),
                (_, Some(Err(cause))) if fits.iter().all(Result::is_err) => cause.detail.clone(),
                _ => format!(
                    "{} supplied no kernel. `freeze-kernels check` shows whether it matches this workload",
                    shipped.label
                ),
            });
            report.bundles.push(line);
        }
        if let Some(cache) = &self.cache {
            let usage = cache.usage();
            report.cache.dir = Some(cache.dir().display().to_string());
            (report.cache.entries, report.cache.bytes) = (usage.entries, usage.bytes);
            report.cache.evictions = cache.evictions();
            report.cache.damaged = cache.damaged().len() as u64;
        }
        self.backends.iter().for_each(|backend| backend.report(&mut report));
        report.driver.ptx = handed_as_ptx;
        report
    }
}
