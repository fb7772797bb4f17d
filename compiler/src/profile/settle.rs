//! Settling a recording's races with the winners of a profile.
//!
//! A race is first run as without a profile. That shows that this build has it, with the same
//! candidates, and that the winner can run. Only then does the winner go into the spool and the
//! bundle: CubeCL panics at a stored winner that cannot run.

use super::coverage::{Coverage, Fate};
use crate::Error;
use crate::spool::Spool;
use frozen_kernels_bundle::profile::{Card, Profile, Race};
use frozen_kernels_bundle::{BuildId, Key, Manifest, Tuning, Verdict};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// The profile has no winner for it.
    Open,
    WinnerCannotRun,
    Settled,
}

/// The races that one build has met in a lane.
#[derive(Default)]
pub struct Races {
    pub met: BTreeMap<Card, BTreeMap<Race, Standing>>,
    /// The winners that were taken from the profile, as this build files them.
    settled: Vec<(Manifest, Tuning)>,
    /// Their keys. A program may run a race again although its result is stored.
    keys: BTreeSet<Key>,
}

impl Races {
    /// Judges the races in the spool, and says whether the profile settles any more of them.
    pub fn settle(&mut self, profile: &Profile, spool: &Spool, build: &BuildId) -> bool {
        self.meet(spool, build, []);
        let before = self.settled.len();
        for (manifest, tuning) in spool.tunings(build) {
            self.judge(profile, manifest, tuning);
        }
        self.settled.len() > before
    }

    /// Notes the spool's cards, and races that were run with every known winner in place.
    pub fn meet<'a>(
        &mut self,
        spool: &Spool,
        build: &BuildId,
        tunings: impl IntoIterator<Item = &'a (Manifest, Tuning)>,
    ) {
        for card in spool.of(build).iter().flat_map(|stock| Card::all_of(&stock.shelf.manifest)) {
            self.met.entry(card).or_default();
        }
        for (card, race) in tunings.into_iter().filter_map(|(manifest, it)| name(manifest, it)) {
            self.met.entry(card).or_default().entry(race).or_insert(Standing::Open);
        }
    }

    /// Settles one race if the profile can, and says whether it just has. A winner that could not
    /// run for one shape is not taken for another, since production would use it for both.
    pub fn settle_one(&mut self, profile: &Profile, manifest: &Manifest, tuning: &Tuning) -> bool {
        let Some((card, race)) = name(manifest, tuning) else { return false };
        let has_winner =
            profile.cards.get(&card).is_some_and(|facts| facts.winners.contains_key(&race));
        let standing = self.met.get(&card).and_then(|races| races.get(&race));
        let before = self.settled.len();
        if has_winner && standing != Some(&Standing::WinnerCannotRun) {
            self.judge(profile, manifest.clone(), tuning.clone());
        }
        self.settled.len() > before
    }

    /// Settles a race by a bundle of this build, if its winner is still the profile's.
    pub fn take_over(&mut self, profile: &Profile, manifest: &Manifest, shipped: &Tuning) -> bool {
        let Verdict::Race { winner, .. } = shipped.verdict else { return false };
        let verdict = Verdict::Race { winner, viable: vec![winner] };
        let known = name(manifest, shipped)
            .and_then(|(card, race)| profile.cards.get(&card)?.winners.get(&race));
        known.is_some_and(|known| known.index == winner)
            && self.settle_one(profile, manifest, &Tuning { verdict, ..shipped.clone() })
    }

    pub fn settled(&self) -> &[(Manifest, Tuning)] {
        &self.settled
    }

    fn judge(&mut self, profile: &Profile, manifest: Manifest, tuning: Tuning) -> Option<()> {
        let Verdict::Race { viable, .. } = &tuning.verdict else { return None };
        let (card, race) = name(&manifest, &tuning)?;
        let winner = profile.cards.get(&card).and_then(|facts| facts.winners.get(&race));
        let standing = self.met.entry(card).or_default().entry(race).or_insert(Standing::Open);
        let winner = winner?.index;
        if viable.contains(&winner) && self.keys.insert(tuning.key()) {
            // With no viable candidate listed, a replay leaves the winner alone.
            let verdict = Verdict::Race { winner, viable: Vec::new() };
            self.settled.push((manifest, Tuning { verdict, ..tuning }));
            *standing = Standing::Settled;
        } else if *standing != Standing::Settled {
            *standing = Standing::WinnerCannotRun;
        }
        Some(())
    }

    pub fn has_settled_any(&self) -> bool {
        !self.settled.is_empty()
    }

    /// Has the next run start as production will: with the profile's winners, and no made-up result.
    pub fn restart(
        &mut self,
        spool: &Spool,
        build: &BuildId,
        is_made_up: bool,
    ) -> Result<(), Error> {
        if is_made_up {
            spool.forget_tunings(build);
            for races in self.met.values_mut() {
                races.retain(|_, standing| *standing != Standing::Open);
            }
        }
        self.settled.iter().try_for_each(|(manifest, tuning)| spool.put_tuning(manifest, tuning))
    }

    /// What a bundle gets: the settled races, and the throughputs that the other races ask for.
    pub fn to_ship(&self, profile: &Profile) -> Vec<Tuning> {
        let facts = self.met.keys().filter_map(|card| profile.cards.get(card));
        let winners = self.settled.iter().map(|(_, tuning)| tuning.clone());
        winners.chain(facts.flat_map(|facts| facts.throughput_tunings())).collect()
    }
}

/// What a profile calls the race. `None` for another kind of result.
fn name(manifest: &Manifest, tuning: &Tuning) -> Option<(Card, Race)> {
    let Verdict::Race { .. } = tuning.verdict else { return None };
    Some((Card::all_of(manifest).pop()?, Race::of(tuning)?))
}

/// What the spool has of each kernel that the profile missed on its cards.
pub fn misses(profile: &Profile, spool: &Spool, build: &BuildId) -> Vec<Fate> {
    let mut fates = Vec::new();
    for stock in spool.of(build) {
        let coverage = Coverage::of_stock(&stock);
        for card in Card::all_of(&stock.shelf.manifest) {
            let misses = profile.cards.get(&card).into_iter().flat_map(|facts| &facts.misses);
            fates.extend(misses.map(|missed| coverage.fate(&card, missed)));
        }
    }
    fates
}
