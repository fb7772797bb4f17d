//! Tuning results: handed to CubeCL, and kept, only for the device that measured them.

use super::routes::Routes;
use super::sources::Sources;
use crate::adapter::{Cubecl, Placeholder, Stored};
use crate::report::Tally;
use frozen_kernels_bundle::{CardSet, Device, Key, Kind, Manifest, Platform, Tuning, Verdict};
use std::collections::HashMap;
use std::sync::Arc;

/// Enough for any result.
const ROOM: usize = 4096;

/// Decides which results count.
pub trait Referee: Send + Sync {
    /// What CubeCL is told of a known result. `None` has it measure again.
    fn rule(&self, _key: Key, verdict: Verdict) -> Option<Verdict> {
        Some(verdict)
    }

    /// Whether results from made-up timings are kept.
    fn admits_made_up_timings(&self) -> bool {
        false
    }
}

/// Lets every real result stand.
pub struct Fair;

impl Referee for Fair {}

/// The devices that a result holds for.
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

pub struct Tunings {
    pub cubecl: Arc<dyn Cubecl>,
    pub sources: Arc<Sources>,
    pub routes: Arc<Routes>,
    pub tally: Arc<Tally>,
    pub referee: Box<dyn Referee>,
}

impl Tunings {
    /// Offers every known result. A tuner may read its table before the first launch, so this
    /// happens at installation; which card is asking is found out when it reads.
    pub fn offer_known(self: &Arc<Self>) {
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for (scope, tuning) in self.known() {
            let key = tuning.key();
            let Tuning { table, subject, verdict } = tuning;
            if let Some(verdict) = self.referee.rule(key, verdict) {
                by_subject.entry((table, subject)).or_default().push((scope, verdict));
            }
        }
        for ((table, subject), verdicts) in by_subject {
            let (tunings, namespace) = (self.clone(), table.clone());
            let fill = move |out: &mut [u8]| tunings.fill(&namespace, &verdicts, out);
            self.routes.tables.to_fill(&table).offer(
                &table,
                &subject,
                Placeholder::new(ROOM, fill),
            );
        }
    }

    /// Those of bundles first, then those of the disk cache.
    fn known(&self) -> Vec<(Scope, Tuning)> {
        let mut known = Vec::new();
        for (_, bundle) in self.sources.bundles.ours() {
            let platform = Arc::new(bundle.manifest().platform.clone());
            for entry in bundle.entries(Kind::TUNING) {
                let scope = Scope::Model(platform.clone(), entry.cards);
                known.extend(bundle.tuning(&entry).ok().map(|tuning| (scope, tuning)));
            }
        }
        let cached =
            self.sources.cache.iter().flat_map(|cache| cache.tunings(self.sources.build()));
        known.extend(cached.map(|(manifest, tuning)| (Scope::Exactly(manifest.platform), tuning)));
        known
    }

    fn fill(&self, table: &str, verdicts: &[(Scope, Verdict)], out: &mut [u8]) -> Option<()> {
        let device = self.measured_on(table)?;
        let (_, verdict) = verdicts.iter().find(|(scope, _)| scope.covers(&device))?;
        self.tally.counts().tunings_reused += 1;
        self.cubecl.write_tuning(verdict, out)
    }

    /// The device that a table is about. With several kinds of device its name may leave that
    /// open, and then the table is neither filled nor kept.
    fn measured_on(&self, table: &str) -> Option<Device> {
        let namespaces = self.routes.tables.last_listed();
        let named = self.routes.backends.iter().find_map(|backend| {
            Some(backend.tuned_devices(&backend.codec().measured(table)?, &namespaces))
        });
        let candidates = named.unwrap_or_else(|| self.routes.devices_behind(&namespaces));
        let [device] = candidates.try_into().ok()?;
        Some(device)
    }

    /// A result that CubeCL has just measured, as the disk cache takes it.
    pub fn worth_keeping(&self, table: &str, stored: Stored) -> Option<(Manifest, Tuning)> {
        let device = self.measured_on(table)?;
        let is_made_up = self.routes.backends.iter().any(|b| b.makes_up_timings(&device));
        if is_made_up && !self.referee.admits_made_up_timings() {
            return None;
        }
        let verdict = self.cubecl.read_tuning(table, stored.value)?;
        let tuning = Tuning { table: table.to_owned(), subject: stored.key, verdict };
        Some((self.sources.manifest(&device), tuning))
    }
}
