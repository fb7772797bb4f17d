//! Tuning results: handed to CubeCL, and kept.
//!
//! A measured result serves only the model of device that measured it. A winner that the freeze has
//! fixed serves the cards that it was recorded for, and is never passed on.

use super::throughputs::{Estimates, Throughputs};
use crate::adapter::{Peaks, Placeholder, Stored};
use crate::backend::Backend;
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
    /// A fixed winner: these cards, and the devices without a name in the platform that take their code.
    Cards(Arc<Platform>, CardSet),
    /// From a bundle: these cards of its platform, under any driver.
    Model(Arc<Platform>, CardSet),
    /// From the disk cache: this card under this driver.
    Exactly(Platform),
}

impl Scope {
    /// How well the result suits `device`, the best being 0. `None` if it does not hold there.
    fn rank(&self, device: &Device) -> Option<u8> {
        match self {
            Self::Cards(platform, cards) => match platform.same_model(device) {
                CardSet::NONE => platform.fit(device).ok()?.meets(*cards).then_some(2),
                own => own.meets(*cards).then_some(0),
            },
            Self::Model(platform, cards) => platform.same_model(device).meets(*cards).then_some(1),
            Self::Exactly(platform) => platform.was_made_on(device).then_some(3),
        }
    }
}

/// A result from a bundle or the disk cache.
struct Known(Scope, Tuning);

/// A table, and a subject in it.
type Place = (String, Vec<u8>);

pub struct Tunings {
    context: Arc<Context>,
    /// Where results are kept.
    pub cache: Option<Arc<Cache>>,
    takes_from_bundles: bool,
    keeps_made_up_timings: bool,
    throughputs: Throughputs,
    known: Mutex<Arc<[Known]>>,
    /// The results behind each placeholder. The one that best suits the asking device is used.
    offered: Mutex<HashMap<Place, Vec<(Scope, Verdict)>>>,
    /// The placeholders that only tell us of a race before the first launch.
    alarms: Mutex<Vec<Place>>,
}

impl Tunings {
    /// In a recording the tool alone decides which results are known. It wants the made-up ones
    /// too, to learn which races there are.
    pub fn new(context: Arc<Context>, recording: Option<&Recording>, probes: bool) -> Self {
        let cache = match recording {
            Some(recording) => Some(Arc::new(Cache::new(&recording.tunings, u64::MAX))),
            None => context.sources.cache.clone(),
        };
        let estimates = Estimates::for_program(&context, recording, probes);
        Self {
            throughputs: Throughputs::new(context.clone(), estimates),
            context,
            cache,
            takes_from_bundles: recording.is_none(),
            keeps_made_up_timings: recording.is_some_and(|recording| recording.is_simulated),
            known: Mutex::default(),
            offered: Mutex::default(),
            alarms: Mutex::default(),
        }
    }

    /// Offers every known result, and fills these tables of throughputs. A tuner may read its table
    /// before the first launch, so this happens at installation; which card is asking is found out
    /// when it reads.
    pub fn offer_all(self: &Arc<Self>, throughput_tables: &BTreeSet<String>) {
        let known = Arc::<[Known]>::from(self.read_known());
        *lock(&self.known) = known.clone();
        for Known(scope, tuning) in known.iter() {
            match (scope, &tuning.verdict) {
                (
                    Scope::Cards(platform, cards) | Scope::Model(platform, cards),
                    Verdict::Race { .. },
                ) => {
                    self.offer_as(scope, tuning, cards.indices().map(|card| (&**platform, card)));
                }
                _ => self.offer_as(scope, tuning, []),
            }
        }
        for table in throughput_tables {
            self.throughputs.fill(table, || (Vec::new(), Peaks::UNKNOWN));
        }
        if self.has_throughputs() {
            self.set_alarms();
        }
    }

    /// Offers a result in its own table, and in those that have the names of these cards.
    fn offer_as<'a>(
        self: &Arc<Self>,
        scope: &Scope,
        Tuning { table, subject, verdict }: &Tuning,
        cards: impl IntoIterator<Item = (&'a Platform, usize)>,
    ) {
        let mut tables = self.at_every_ordinal(table);
        if let Some(backend) = self.backend_of(table) {
            let renamed = |(platform, card)| backend.tables_of(table, platform, card);
            tables.extend(cards.into_iter().flat_map(renamed));
        }
        for table in tables {
            self.offer((table, subject.clone()), scope.clone(), verdict.clone());
        }
    }

    fn offer(self: &Arc<Self>, place: Place, scope: Scope, verdict: Verdict) {
        lock(&self.offered).entry(place.clone()).or_default().push((scope, verdict));
        self.plant(place);
    }

    fn plant(self: &Arc<Self>, place: Place) {
        let (tunings, (table, subject)) = (self.clone(), place.clone());
        let placeholder = Placeholder::new(ROOM, move |out| tunings.fill(&place, out));
        self.context.routes.tables.to_fill(&table).offer(&table, &subject, placeholder);
    }

    /// Puts an empty placeholder at each race that the bundles leave open. A race
    /// that comes before the first launch reads one before it asks for throughputs.
    fn set_alarms(self: &Arc<Self>) {
        for Known(scope, Tuning { table, subject, .. }) in self.in_bundles(Kind::EARLY_RACE) {
            let (Scope::Cards(platform, cards), Some(backend)) = (scope, self.backend_of(&table))
            else {
                continue;
            };
            let renamed = |card| backend.tables_of(&table, &platform, card);
            for table in cards.indices().flat_map(renamed).chain(self.at_every_ordinal(&table)) {
                let place = (table, subject.clone());
                if !lock(&self.offered).contains_key(&place) {
                    lock(&self.alarms).push(place.clone());
                    self.plant(place);
                }
            }
        }
    }

    /// Called at the first launch, with the devices that are open and their number before.
    pub fn meet(self: &Arc<Self>, devices: &[Device], earlier_count: usize) {
        let (routes, known) = (&self.context.routes, lock(&self.known).clone());
        // A result that a race has stored in an alarm's place since then must stay.
        for (table, subject) in std::mem::take(&mut *lock(&self.alarms)) {
            if routes.tables.store().added(&table, &|key| key == subject).is_empty() {
                routes.tables.store().remove(&table, &subject);
            }
        }
        let has_more = routes.device_count() > earlier_count;
        let platforms = Vec::from_iter(devices.iter().map(Device::platform));
        for Known(scope, tuning) in known.iter() {
            match (scope, &tuning.verdict) {
                (Scope::Cards(..), _) => {
                    self.offer_as(scope, tuning, platforms.iter().map(|it| (it, 0)))
                }
                (_, Verdict::Race { .. }) if has_more => self.offer_as(scope, tuning, []),
                _ => {}
            }
        }
        self.fill_opened_tables();
        for backend in &routes.backends {
            if devices.iter().any(|device| backend.runs(device)) {
                self.supply(&**backend);
            }
        }
    }

    /// Fills the tables of throughputs that CubeCL has opened before we did.
    pub fn fill_opened_tables(&self) {
        let Context { cubecl, routes, tally, .. } = &*self.context;
        let mut tables = tally.counts().throughput_tables.clone();
        tables.extend(routes.tables.opened().into_iter().filter(|it| cubecl.holds_throughputs(it)));
        for table in tables.into_iter().filter(|table| !self.throughputs.is_filled(table)) {
            tally.counts().asked_for_throughput(&table);
            let known = || {
                let tables = self.backend_of(&table).map(|backend| backend.throughput_tables());
                let device = self.measured_on(&table);
                let its =
                    tables.into_iter().flatten().find(|it| Some(&it.device) == device.as_ref());
                let measured = device.map(|device| self.throughputs_of(&device));
                (measured.unwrap_or_default(), its.map_or(Peaks::UNKNOWN, |it| it.peaks))
            };
            if self.throughputs.fill(&table, known) {
                cubecl.reread_throughputs(&table);
            }
        }
    }

    /// Whether there are any throughputs to supply.
    fn has_throughputs(&self) -> bool {
        let is_throughput = |Known(_, it): &Known| matches!(it.verdict, Verdict::Value(_));
        self.throughputs.has_estimates() || lock(&self.known).iter().any(is_throughput)
    }

    fn supply(&self, backend: &dyn Backend) {
        if self.has_throughputs() {
            self.throughputs.fill_tables_of(backend, &|device| self.throughputs_of(device));
        }
    }

    /// The throughputs that the model of `device` has measured.
    fn throughputs_of(&self, device: &Device) -> Vec<Stored> {
        let known = lock(&self.known).clone();
        let entry = |Known(scope, tuning): &Known| match &tuning.verdict {
            Verdict::Value(value) if scope.rank(device).is_some() => {
                Some(Stored { key: tuning.subject.clone(), value: value.clone() })
            }
            _ => None,
        };
        known.iter().filter_map(entry).collect()
    }

    /// Has CubeCL forget every result, and offers those that are known now. Gives the emptied tables.
    pub fn start_over(self: &Arc<Self>) -> Vec<String> {
        let Context { cubecl, routes, .. } = &*self.context;
        let mut tables = routes.tables.namespaces();
        tables.retain(|table| cubecl.holds_tunings(table));
        routes.tables.store().forget(&tables);
        lock(&self.offered).clear();
        let throughput_tables = self.throughputs.forget();
        self.offer_all(&throughput_tables);
        throughput_tables.iter().for_each(|table| cubecl.reread_throughputs(table));
        tables
    }

    pub fn backend_of(&self, table: &str) -> Option<&Arc<dyn Backend>> {
        self.context.routes.backends.iter().find(|it| it.codec().measured(table).is_some())
    }

    /// `table`, and the names that it has for the machine's other devices.
    fn at_every_ordinal(&self, table: &str) -> BTreeSet<String> {
        let devices = self.backend_of(table).map_or(0, |backend| backend.device_count());
        let others = (0..devices).map_while(|n| self.context.cubecl.table_at_ordinal(table, n));
        others.chain([table.to_owned()]).collect()
    }

    /// The results of bundles, and then those of the disk cache.
    fn read_known(&self) -> Vec<Known> {
        let mut known = self.in_bundles(Kind::FIXED_WINNER);
        known.extend(self.in_bundles(Kind::TUNING));
        let cached =
            self.cache.iter().flat_map(|cache| cache.tunings(self.context.sources.build()));
        known.extend(
            cached.map(|(manifest, tuning)| Known(Scope::Exactly(manifest.platform), tuning)),
        );
        known
    }

    fn in_bundles(&self, kind: Kind) -> Vec<Known> {
        let mut known = Vec::new();
        let bundles = self.takes_from_bundles.then(|| self.context.sources.bundles.ours());
        for (_, bundle) in bundles.into_iter().flatten() {
            let platform = Arc::new(bundle.manifest().platform.clone());
            let scope = if kind == Kind::TUNING { Scope::Model } else { Scope::Cards };
            for entry in bundle.entries(kind) {
                let scope = scope(platform.clone(), entry.cards);
                known.extend(bundle.tuning(&entry).ok().map(|tuning| Known(scope, tuning)));
            }
        }
        known
    }

    fn fill(&self, place: &Place, out: &mut [u8]) -> Option<()> {
        let ((table, subject), Context { cubecl, routes, tally, .. }) =
            (place.clone(), &*self.context);
        if cubecl.holds_throughputs(&table) {
            tally.counts().asked_for_throughput(&table);
        } else if let Some(backend) = self.backend_of(&table)
            && !tally.counts().has_launched
        {
            routes.tables.beside_a_locked_table(|| self.supply(&**backend));
        }
        let offered = lock(&self.offered).get(place)?.clone();
        let device = self.measured_on(&table)?;
        let ranked = offered.into_iter().filter_map(|it| Some((it.0.rank(&device)?, it)));
        let (_, (scope, verdict)) = ranked.min_by_key(|(rank, _)| *rank)?;
        cubecl.write_tuning(&verdict, out)?;
        let tuning = Tuning { table, subject, verdict };
        let mut counts = tally.counts();
        counts.tuning.reused += 1;
        counts.reused.insert(tuning.key());
        drop(counts);
        if let Some(profiler) = &self.context.observers.profiler
            && !matches!(scope, Scope::Cards(..))
        {
            profiler.reused(&device, &tuning);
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
        let candidates = named.unwrap_or_else(|| self.devices_in_use(&namespaces));
        let [device] = candidates.try_into().ok()?;
        Some(device)
    }

    /// A race can come before the first launch, when the store has not been listed since a device opened.
    fn devices_in_use(&self, namespaces: &[String]) -> Vec<Device> {
        let routes = &self.context.routes;
        match routes.devices_behind(namespaces) {
            none if none.is_empty() => {
                routes.backends.iter().flat_map(|it| it.started_devices()).collect()
            }
            devices => devices,
        }
    }

    /// Passes a result that CubeCL has just measured on to the profile and to like devices. Returns it
    /// as the disk cache takes it, if it is worth keeping.
    pub fn measured(
        self: &Arc<Self>,
        tuning: Tuning,
        winners_name: Option<String>,
    ) -> Option<(Manifest, Tuning)> {
        let device = self.measured_on(&tuning.table)?;
        if let Some(profiler) = &self.context.observers.profiler {
            profiler.measured(&device, &tuning, winners_name);
        }
        let is_made_up = self.context.routes.backends.iter().any(|b| b.makes_up_timings(&device));
        if is_made_up && !self.keeps_made_up_timings {
            return None;
        }
        for other in self.at_every_ordinal(&tuning.table) {
            if other != tuning.table {
                let scope = Scope::Exactly(device.platform());
                self.offer((other, tuning.subject.clone()), scope, tuning.verdict.clone());
            }
        }
        Some((self.context.sources.manifest(&device), tuning))
    }
}
