//! Settling a recording's races with the winners of a profile.
//!
//! A race is first run as without a profile. That shows that this build has it, with the same
//! candidates, and that the winner can run. Only then do later runs and the bundle get the winner:
//! CubeCL panics at a stored winner that cannot run.

use crate::launch::Tunings;
use frozen_kernels_bundle::profile::{Profile, ProfileKey, Race};
use frozen_kernels_bundle::{Manifest, Tuning, Verdict};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// The profile has no winner for the race.
    Open,
    WinnerCannotRun,
    Settled,
}

/// The races that a recording has met, as a profile sees them.
#[derive(Default)]
pub struct Races {
    pub met: BTreeMap<ProfileKey, BTreeMap<Race, Standing>>,
    /// The winners that were taken from the profile, as this build files them.
    pub settled: Tunings,
}

impl Races {
    /// Notes that the recording ran on the device of `manifest`.
    pub fn meet_device(&mut self, manifest: &Manifest) {
        for key in ProfileKey::all_of(manifest) {
            self.met.entry(key).or_default();
        }
    }

    /// Notes a race that a start will run, unless the profile has had its say on it.
    pub fn leave_open(&mut self, manifest: &Manifest, tuning: &Tuning) {
        if let Some((key, race)) = name(manifest, tuning) {
            self.met.entry(key).or_default().entry(race).or_insert(Standing::Open);
        }
    }

    /// Settles a race that was just run, if the profile's winner ran in it. A winner that could not
    /// run for the first shape is not taken for a later one, since production would use it for both.
    pub fn settle(&mut self, profile: &Profile, manifest: &Manifest, tuning: &Tuning) {
        let Verdict::Race { viable, .. } = &tuning.verdict else { return };
        let Some((key, race)) = name(manifest, tuning) else { return };
        let Some(winner) = winner_in(profile, &key, &race) else { return };
        let can_run = viable.contains(&winner);
        let standing = if can_run { Standing::Settled } else { Standing::WinnerCannotRun };
        let standing = *self.met.entry(key).or_default().entry(race).or_insert(standing);
        if can_run && standing == Standing::Settled {
            let verdict = Verdict::Race { winner, viable: Vec::new() };
            let settled = (manifest.clone(), Tuning { verdict, ..tuning.clone() });
            self.settled.insert((manifest.build.clone(), tuning.key()), settled);
        }
    }

    /// Settles a race by a bundle of this build, whose freeze has seen the winner run, if that
    /// winner is still the profile's.
    pub fn take_over(&mut self, profile: &Profile, manifest: &Manifest, shipped: &Tuning) {
        if let Verdict::Race { winner, .. } = shipped.verdict
            && let Some((key, race)) = name(manifest, shipped)
            && winner_in(profile, &key, &race) == Some(winner)
        {
            let verdict = Verdict::Race { winner, viable: vec![winner] };
            self.settle(profile, manifest, &Tuning { verdict, ..shipped.clone() });
        }
    }

    /// The profile's throughputs for the devices that were met.
    pub fn throughputs(&self, profile: &Profile) -> Vec<Tuning> {
        let facts = self.met.keys().filter_map(|key| profile.cards.get(key));
        facts.flat_map(|facts| facts.throughput_tunings()).collect()
    }
}

fn winner_in(profile: &Profile, key: &ProfileKey, race: &Race) -> Option<u32> {
    Some(profile.cards.get(key)?.winners.get(race)?.index)
}

/// What a profile calls the race. `None` for another kind of result.
fn name(manifest: &Manifest, tuning: &Tuning) -> Option<(ProfileKey, Race)> {
    let Verdict::Race { .. } = tuning.verdict else { return None };
    Some((ProfileKey::all_of(manifest).pop()?, Race::of(tuning)?))
}
