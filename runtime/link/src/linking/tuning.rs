//! Tuning results: handed to CubeCL, and kept, only for the model that measured them.

use crate::adapter::{Placeholder, Stored};
use crate::context::Context;
use crate::system::lock;
use frozen_kernels_bundle::{CardSet, Device, Kind, Manifest, Platform, Tuning, Verdict};
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::session::Recording;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

/// Enough for any result.
const ROOM: usize = 4096;

/// The devices that a result holds for.
#[derive(Clone)]
enum Scope {
    /// From a bundle: these cards of its platform, under any driver.
    Model(Arc<Platform>, CardSet),
    /// From the disk cache: this card under this driver.
    Exactly(Platform),
}

impl Scope {
    fn covers(&self, device: &Device) -> bool {
        match self {
            Self::Model(platform, cards) => platform.same_model(device).meets(*cards),
            Self::Exactly(platform) => platform.was_made_on(device),
        }
    }
}

/// A result from a bundle or the disk cache.
pub struct Known(Scope, Tuning);

/// A table, and a subject in it.
type Place = (String, Vec<u8>);

pub struct Tunings {
    context: Arc<Context>,
    /// Where results are kept.
    pub cache: Option<Arc<Cache>>,
    takes_from_bundles: bool,
    keeps_made_up_timings: bool,
    /// The results behind each placeholder. The first that holds for the asking device is used.
    offered: Mutex<HashMap<Place, Vec<(Scope, Verdict)>>>,
}

impl Tunings {
    /// In a recording the tool alone decides which results are known. It wants the made-up ones
    /// too, to learn which races there are.
    pub fn new(context: Arc<Context>, recording: Option<&Recording>) -> Self {
        let cache = match recording {
            Some(recording) => Some(Arc::new(Cache::new(&recording.tunings, u64::MAX))),
            None => context.sources.cache.clone(),
        };
        Self {
            context,
            cache,
            takes_from_bundles: recording.is_none(),
            keeps_made_up_timings: recording.is_some_and(|recording| recording.is_simulated),
            offered: Mutex::default(),
        }
    }

    /// Offers every known result. A tuner may read its table before the first launch, so this
    /// happens at installation; which card is asking is found out when it reads.
    pub fn offer_all(self: &Arc<Self>, known: &[Known]) {
        for Known(scope, tuning) in known {
            let Tuning { table, subject, verdict } = tuning;
            for table in self.at_every_ordinal(table) {
                self.offer((table, subject.clone()), scope.clone(), verdict.clone());
            }
        }
    }

    fn offer(self: &Arc<Self>, place: Place, scope: Scope, verdict: Verdict) {
        lock(&self.offered).entry(place.clone()).or_default().push((scope, verdict));
        let (tunings, (table, subject)) = (self.clone(), place.clone());
        let fill = move |out: &mut [u8]| tunings.fill(&place, out);
        self.context.routes.tables.to_fill(&table).offer(
            &table,
            &subject,
            Placeholder::new(ROOM, fill),
        );
    }

    /// `table`, and the names that it has for the machine's other devices.
    fn at_every_ordinal(&self, table: &str) -> BTreeSet<String> {
        let others = self.context.routes.backends.iter().flat_map(|backend| {
            (0..backend.device_count()).map_while(|n| backend.codec().at_ordinal(table, n))
        });
        others.chain([table.to_owned()]).collect()
    }

    /// The known results: those of bundles first, then those of the disk cache.
    pub fn known(&self) -> Vec<Known> {
        let mut known = Vec::new();
        let bundles = self.takes_from_bundles.then(|| self.context.sources.bundles.ours());
        for (_, bundle) in bundles.into_iter().flatten() {
            let platform = Arc::new(bundle.manifest().platform.clone());
            for entry in bundle.entries(Kind::TUNING) {
                let scope = Scope::Model(platform.clone(), entry.cards);
                known.extend(bundle.tuning(&entry).ok().map(|tuning| Known(scope, tuning)));
            }
        }
        let cached =
            self.cache.iter().flat_map(|cache| cache.tunings(self.context.sources.build()));
        known.extend(
            cached.map(|(manifest, tuning)| Known(Scope::Exactly(manifest.platform), tuning)),
        );
        known
    }

    fn fill(&self, place: &Place, out: &mut [u8]) -> Option<()> {
        let (table, subject) = place.clone();
        let device = self.measured_on(&table)?;
        let offered = lock(&self.offered).get(place)?.clone();
        let (_, verdict) = offered.into_iter().find(|(scope, _)| scope.covers(&device))?;
        self.context.cubecl.write_tuning(&verdict, out)?;
        let tuning = Tuning { table, subject, verdict };
        let mut counts = self.context.tally.counts();
        counts.tunings_reused += 1;
        counts.reused.insert(tuning.key());
        drop(counts);
        if let Some(profiler) = &self.context.observers.profiler {
            profiler.tuned(&device, &tuning, None);
        }
        Some(())
    }

    /// The device that a table is about. With several kinds of device its name may leave that
    /// open, and then the table is neither filled nor kept.
    fn measured_on(&self, table: &str) -> Option<Device> {
        let namespaces = self.context.routes.tables.last_listed();
        let named = self.context.routes.backends.iter().find_map(|backend| {
            Some(backend.tuned_devices(&backend.codec().measured(table)?, &namespaces))
        });
        let candidates = named.unwrap_or_else(|| self.context.routes.devices_behind(&namespaces));
        let [device] = candidates.try_into().ok()?;
        Some(device)
    }

    /// Passes a result that CubeCL has just measured on to the profile and to like devices. Returns it
    /// as the disk cache takes it, if it is worth keeping.
    pub fn measured(self: &Arc<Self>, table: &str, stored: Stored) -> Option<(Manifest, Tuning)> {
        let device = self.measured_on(table)?;
        let winner = self
            .context
            .observers
            .profiler
            .as_ref()
            .and_then(|_| self.context.cubecl.winners_name(&stored.value));
        let verdict = self.context.cubecl.read_tuning(table, stored.value)?;
        let tuning = Tuning { table: table.to_owned(), subject: stored.key, verdict };
        if let Some(profiler) = &self.context.observers.profiler {
            profiler.tuned(&device, &tuning, winner);
        }
        let is_made_up = self.context.routes.backends.iter().any(|b| b.makes_up_timings(&device));
        if is_made_up && !self.keeps_made_up_timings {
            return None;
        }
        for other in self.at_every_ordinal(table).into_iter().filter(|other| other != table) {
            let scope = Scope::Exactly(device.platform());
            self.offer((other, tuning.subject.clone()), scope, tuning.verdict.clone());
        }
        Some((self.context.sources.manifest(&device), tuning))
    }
}
