//! A recording: one driver that a target is recorded on, and what its runs have left.

use super::earlier::Earlier;
use super::findings::{Findings, Recorded};
use super::spool::{Spool, StoredKernels};
use crate::backend::{Driver, RecordAs, Role};
use crate::profile::coverage::{Coverage, Fate};
use frozen_kernels_bundle::profile::{Profile, ProfileKey};
use frozen_kernels_bundle::{BuildId, Key};
use std::path::Path;
use std::sync::OnceLock;

pub struct Recording<'a> {
    /// The place of its target among those of the freeze.
    pub target: usize,
    pub driver: Box<dyn Driver>,
    pub role: Role,
    /// The place of the driver's card among the target's.
    pub card: usize,
    pub spool: Spool,
    /// The bundle that is appended to, if the runs can take their kernels from it.
    pub earlier: Option<&'a Earlier>,
    /// Set once the runs have succeeded.
    pub findings: OnceLock<Findings>,
}

impl<'a> Recording<'a> {
    /// A recording whose spool lies below `dir`, where a resumed freeze finds it again.
    pub fn new(target: usize, how: RecordAs, earlier: Option<&'a Earlier>, dir: &Path) -> Self {
        let RecordAs { driver, role, card } = how;
        let name = Key::of(&format!("{:?}", (target, &driver, role)));
        let spool = Spool::new(dir.join(name.to_string()), driver.backend());
        let earlier = earlier.filter(|earlier| earlier.device_of(&*driver).is_some());
        Self { target, driver, role, card, spool, earlier, findings: OnceLock::new() }
    }

    pub fn builds(&self) -> impl Iterator<Item = (&BuildId, &Recorded)> {
        self.findings.get().into_iter().flat_map(|findings| &findings.builds)
    }

    pub fn recorded(&self, build: &BuildId) -> Option<&Recorded> {
        self.findings.get()?.builds.get(build)
    }

    /// The kernels of `build` that are to be shipped, for each device that it used.
    pub fn to_ship(&self, build: &BuildId) -> Vec<StoredKernels<'_>> {
        let kept = self.recorded(build).and_then(|recorded| recorded.kept.as_ref());
        self.spool.of(build).into_iter().map(|stored| StoredKernels { kept, ..stored }).collect()
    }

    /// What the recording has by now of each kernel that `profile` missed on its cards.
    pub fn fates_of_misses(&self, profile: &Profile) -> Vec<Fate> {
        let mut fates = Vec::new();
        for partition in self.spool.all().into_iter().map(|stored| stored.partition) {
            for key in ProfileKey::all_of(&partition.manifest) {
                let Some(facts) = profile.cards.get(&key).filter(|it| !it.misses.is_empty()) else {
                    continue;
                };
                let earlier = self.earlier.map(|earlier| std::slice::from_ref(&earlier.bundle));
                let mut coverage =
                    Coverage::of(&key.model, earlier.unwrap_or_default()).unwrap_or_default();
                coverage.add_partition(&partition);
                fates.extend(facts.misses.iter().map(|missed| coverage.fate(&key, missed)));
            }
        }
        fates
    }
}
