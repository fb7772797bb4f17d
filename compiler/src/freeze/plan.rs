//! Which devices a freeze records as.
//!
//! A target is first recorded as one card for each SM count, and an architecture as its first card.
//! A card that a profile has winners for gets a lane of its own. Those recordings show what each kernel
//! reads of its card, and every kind of card that a kernel can tell apart is then recorded too.
//!
//! A program can also choose its kernels by the number of SMs. So an architecture is next recorded as
//! two witnesses, with far fewer and far more SMs than any real card. If they launch nothing new, the
//! first card stands for all. A mistake in that inference costs a miss, and never gives wrong code.

use super::comparison;
use crate::backend::Venue;
use crate::backend::cuda::name_cards;
use crate::backend::vulkan::mesa::Mesa;
use crate::backend::vulkan::radeon::Radeon;
use crate::lane::{Lane, Role};
use crate::profile::targets::tuned_cards;
use crate::target::{CardSpec, Simulated};
use crate::{Error, FreezeOptions, Target};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{Key, Reads};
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
        let untuned = untuned.distinct_cards(&Reads::default());
        for (cards, role) in [(untuned, Role::Untuned), (tuned, Role::Tuned)] {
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

    /// Adds the lanes that those recorded so far show to be needed. Each starts with the kernels that
    /// read nothing of their card.
    pub fn add_next_lanes(&mut self) -> Result<(), Error> {
        let recorded = self.lanes.len();
        for (position, target) in self.targets.iter().enumerate() {
            let Target::Simulated(target) = target else { continue };
            let mut lanes = self.lanes_of[position].clone();
            lanes.retain(|&lane| lane < recorded && self.lanes[lane].role != Role::Tuned);
            let Some(&first) = lanes.first() else { continue };
            let lanes = Vec::from_iter(lanes.iter().map(|&lane| &self.lanes[lane]));
            let (mut cards, role) = next_cards(target, &lanes);
            let known = self.lanes_of(position);
            let stands_for_it = |lane: &Lane| !target.is_architecture || lane.role != Role::Tuned;
            cards.retain(|card| {
                !known.iter().any(|it| it.card() == Some(card) && stands_for_it(it))
            });
            for card in cards {
                let before = self.lanes.len();
                self.add_card(position, &card, role)?;
                if let (earlier, [new]) = self.lanes.split_at_mut(before) {
                    hand_down(&earlier[first], new, &card)?;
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

/// The cards that `target` needs to be recorded as, going by its `lanes` so far.
fn next_cards(target: &Simulated, lanes: &[&Lane]) -> (Vec<CardSpec>, Role) {
    let (witnesses, cards): (Vec<&Lane>, Vec<&Lane>) =
        lanes.iter().partition(|lane| lane.role == Role::Witness);
    let reads = comparison::reads_to_record_for(&cards);
    if target.is_architecture && reads.is_empty() && cards.len() == 1 {
        if witnesses.is_empty() {
            return (target.witnesses(), Role::Witness);
        }
        if comparison::launch_alike(cards[0], &witnesses) {
            return (Vec::new(), Role::Untuned);
        }
    }
    (target.distinct_cards(&reads), Role::Untuned)
}

/// Copies the kernels that read nothing of their card into the spool of `card`.
fn hand_down(from: &Lane, to: &mut Lane, card: &CardSpec) -> Result<(), Error> {
    for (build, recorded) in from.recording.get().into_iter().flatten() {
        let Some(source) = from.spool.of(build).pop() else { continue };
        let mut manifest = source.shelf.manifest.clone();
        name_cards(&mut manifest.platform, [card.card()]);
        let given = to.given.entry(build.clone()).or_default();
        let kernels = source.kernels(recorded.loaded.iter().copied());
        let shared = kernels.filter(|(key, kernel)| kernel.reads.is_empty() && given.insert(*key));
        to.spool.copy_in(manifest, shared)?;
    }
    Ok(())
}
