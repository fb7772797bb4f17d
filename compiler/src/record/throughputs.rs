//! The results of CubeCL's throughput probes, which one value of a range leaves to the next.
//!
//! A probe samples by the wall clock, so it keeps each start waiting. Unlike a race, it
//! launches the same kernels whichever shape asks for it.

use super::findings::Findings;
use super::take::Take;
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{BuildId, Key, Manifest, Tuning, Verdict};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Throughputs(BTreeMap<(BuildId, Key), (Manifest, Tuning)>);

impl Throughputs {
    /// Takes in what a run has probed. Pruning may drop that run's kernels, so a probe is then
    /// spared only if the bundle gets its result from the profile.
    pub fn note(&mut self, findings: &Findings, take: &Take, pruned_by: Option<&Profile>) {
        for (manifest, tuning) in &findings.tunings {
            let is_shipped = |profile| {
                let recorded = take.recording.get(&manifest.build);
                let mut shipped = recorded.into_iter().flat_map(|it| it.races.to_ship(profile));
                shipped.any(|shipped| shipped.key() == tuning.key())
            };
            if matches!(tuning.verdict, Verdict::Value(_)) && pruned_by.is_none_or(is_shipped) {
                let result = || (manifest.clone(), tuning.clone());
                self.0.entry((manifest.build.clone(), tuning.key())).or_insert_with(result);
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &(Manifest, Tuning)> {
        self.0.values()
    }
}
