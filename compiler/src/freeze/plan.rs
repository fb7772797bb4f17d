//! Which devices a freeze records as.
//!
//! An architecture is first recorded as one of its cards and as two witnesses, with far fewer and
//! far more SMs than any real one. If all three give the same kernels, those serve every card.
//! Otherwise each SM count among its cards is recorded too. A card that a profile has winners for
//! gets a lane of its own.

use crate::backend::Venue;
use crate::backend::cuda::name_cards;
use crate::backend::vulkan::mesa::Mesa;
use crate::backend::vulkan::radeon::Radeon;
use crate::lane::{Lane, Role};
use crate::profile::targets::tuned_cards;
use crate::target::{CardSpec, Simulated};
use crate::{Error, FreezeOptions, Target};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{BuildId, Digest, Key};
use std::collections::BTreeSet;
use std::path::Path;

/// The lanes to record. Targets share those of equal cards.
pub struct Plan<'a> {
    /// The folder of their spools.
    dir: &'a Path,
    targets: &'a [Target],
    options: &'a FreezeOptions,
    pub lanes: Vec<Lane>,
    /// The positions of each target's lanes.
    lanes_of: Vec<Vec<usize>>,
}

/// A kernel that a lane met, and its code and launch data unless it did not compile.
type Sighting = (BuildId, Key, Option<(Digest, Vec<u8>)>);

fn sightings(lane: &Lane) -> BTreeSet<Sighting> {
    let mut sightings = BTreeSet::new();
    for (build, recorded) in lane.recording.get().into_iter().flatten() {
        sightings.extend(recorded.rejected.iter().map(|&key| (build.clone(), key, None)));
        for stock in lane.spool.of(build) {
            let sighting = |key| {
                let kernel = stock.kernel(key)?;
                Some((build.clone(), key, Some((kernel.portable.blob.digest(), kernel.launch))))
            };
            sightings.extend(stock.shelf.keys().filter_map(sighting));
        }
    }
    sightings
}

fn wanders(lane: &Lane) -> bool {
    lane.recording.get().into_iter().flatten().any(|(_, recorded)| recorded.wanders)
}

/// Whether one key gave different code in different lanes.
fn has_rival_code(lanes: &[BTreeSet<Sighting>]) -> bool {
    let compiled: BTreeSet<_> =
        lanes.iter().flatten().filter(|(.., code)| code.is_some()).collect();
    let keys: BTreeSet<_> = compiled.iter().map(|(build, key, _)| (build, key)).collect();
    keys.len() < compiled.len()
}

impl<'a> Plan<'a> {
    pub fn new(
        dir: &'a Path,
        targets: &'a [Target],
        options: &'a FreezeOptions,
        profile: &Profile,
    ) -> Result<Self, Error> {
        let is_simulated =
            targets.iter().any(|it| matches!(it, Target::Simulated(_)) || it.radeon().is_some());
        if options.prune && is_simulated && options.profiles.is_empty() {
            let why = "--prune needs real winners. Add --profile-use, or freeze with --target cuda \
                       or --target vulkan";
            return Err(Error::Usage(why.into()));
        }
        let lanes_of = vec![Vec::new(); targets.len()];
        let mut plan = Self { dir, targets, options, lanes: Vec::new(), lanes_of };
        for (position, target) in targets.iter().enumerate() {
            match target {
                _ if let Some(radeon) = target.radeon() => {
                    plan.add_radeons(position, radeon, profile)?
                }
                Target::Attached(backend) if backend.attached().is_empty() => {
                    return Err(Error::NoDevice(backend.without_device()));
                }
                Target::Attached(_) => plan.add(position, Venue::Attached, Role::Tuned),
                Target::Simulated(target) => plan.add_first_cards(position, target, profile)?,
            }
        }
        Ok(plan)
    }

    fn add_first_cards(
        &mut self,
        position: usize,
        target: &Simulated,
        profile: &Profile,
    ) -> Result<(), Error> {
        let tuned = tuned_cards(target, profile);
        let mut untuned = target.clone();
        if target.is_architecture {
            untuned.cards.truncate(1);
        } else {
            untuned.cards.retain(|card| !tuned.contains(card));
        }
        for (cards, role) in [
            (untuned.distinct_cards(), Role::Untuned),
            (target.witnesses(), Role::Witness),
            (tuned, Role::Tuned),
        ] {
            cards.iter().try_for_each(|card| self.add_card(position, card, role))?;
        }
        Ok(())
    }

    /// One lane serves the whole family. With pruning, the profile's cards take its place.
    fn add_radeons(
        &mut self,
        position: usize,
        radeon: Radeon,
        profile: &Profile,
    ) -> Result<(), Error> {
        Mesa::find()?.name_for(radeon.family)?;
        let tuned = radeon.kin_in(profile);
        if tuned.is_empty() || !self.options.prune {
            self.add(position, Venue::Shim(radeon), Role::Untuned);
        }
        tuned.into_iter().for_each(|card| self.add(position, Venue::Shim(card), Role::Tuned));
        Ok(())
    }

    pub fn lanes_of(&self, target: usize) -> Vec<&Lane> {
        self.lanes_of[target].iter().map(|&lane| &self.lanes[lane]).collect()
    }

    /// The lanes from `first` on that serve one target alone, each with that target.
    pub fn lanes_from(&mut self, first: usize) -> impl Iterator<Item = (&Target, &mut Lane)> {
        let Self { targets, lanes, lanes_of, .. } = self;
        lanes.iter_mut().enumerate().skip(first).filter_map(|(position, lane)| {
            let mut served =
                targets.iter().zip(&*lanes_of).filter(|(_, its)| its.contains(&position));
            let (target, _) = served.next()?;
            served.next().is_none().then_some((target, lane))
        })
    }

    /// Once the first lanes are recorded, adds the cards of each architecture whose kernels differed.
    /// They start with the kernels that did not, unless some kernel is seen to read the SM count.
    pub fn add_cards_that_may_differ(&mut self) -> Result<(), Error> {
        for (position, target) in self.targets.iter().enumerate() {
            let Target::Simulated(target) = target else { continue };
            if !target.is_architecture {
                continue;
            }
            let compared = self.lanes_of(position).into_iter().filter(|l| l.role != Role::Tuned);
            let seen: Vec<_> = compared.map(sightings).collect();
            let is_common = |sighting: &&Sighting| seen.iter().all(|s| s.contains(sighting));
            let mut common: Vec<_> = seen[0].iter().filter(is_common).collect();
            let without_more = seen.iter().filter(|lane| lane.len() == common.len()).count();
            // A tuner's detours add kernels to a lane, while an SM count also replaces some.
            let needed = if wanders(self.lanes_of(position)[0]) { 1 } else { seen.len() };
            if has_rival_code(&seen) {
                common.clear();
            } else if without_more >= needed && !common.is_empty() {
                continue;
            }
            for card in &target.distinct_cards()[1..] {
                let before = self.lanes.len();
                self.add_card(position, card, Role::Untuned)?;
                if let (earlier, [new]) = self.lanes.split_at_mut(before) {
                    hand_down(&earlier[self.lanes_of[position][0]], new, card, &common)?;
                }
            }
        }
        Ok(())
    }

    fn add_card(&mut self, target: usize, card: &CardSpec, role: Role) -> Result<(), Error> {
        self.add(target, Venue::as_card(card, self.options.driver)?, role);
        Ok(())
    }

    fn add(&mut self, target: usize, venue: Venue, role: Role) {
        let backend = self.targets[target].backend();
        let is_same = |lane: &Lane| {
            (&lane.venue, lane.role, lane.backend.name()) == (&venue, role, backend.name())
        };
        let position = self.lanes.iter().position(is_same).unwrap_or(self.lanes.len());
        if position == self.lanes.len() {
            let name = Key::of(&format!("{:?}", (&venue, role, backend.name())));
            let lane = Lane::new(backend, venue, role, self.dir.join(name.to_string()));
            // A resumed freeze keeps the kernels. Its races must be run to take the same course.
            lane.spool
                .all_tunings()
                .iter()
                .for_each(|(its, _)| lane.spool.forget_tunings(&its.build));
            self.lanes.push(lane);
        }
        self.lanes_of[target].push(position);
    }
}

/// Copies `kernels` into the spool of `card`, which then need not compile them.
fn hand_down(
    from: &Lane,
    to: &mut Lane,
    card: &CardSpec,
    kernels: &[&Sighting],
) -> Result<(), Error> {
    for of_build in kernels.chunk_by(|a, b| a.0 == b.0) {
        let Some(source) = from.spool.of(&of_build[0].0).pop() else { continue };
        let mut manifest = source.shelf.manifest.clone();
        name_cards(&mut manifest.platform, std::slice::from_ref(card));
        let keys = of_build.iter().map(|(_, key, _)| *key);
        to.given.entry(manifest.build.clone()).or_default().extend(keys.clone());
        to.spool.copy_in(manifest, source.kernels(keys))?;
    }
    Ok(())
}
