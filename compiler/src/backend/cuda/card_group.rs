//! Which of a target's cards are recorded or checked, and which others each stands for.

use super::stand_in::StandIn;
use crate::backend::card_group::{CardGroup, RecordAs, Role};
use crate::backend::driver::Driver;
use freeze_kernels_stand_in::cuda::cards::{CardSpec, Cards};
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{CardProperty, CardSet, Platform, Reads};

/// The witnesses' numbers of SMs, which also differ in what divides them.
pub const WITNESS_SMS: [u32; 2] = [3, 640];

/// An architecture starts as its first card, and another target as one card for each SM count.
pub fn first_to_record(target: &Cards, profile: &Profile) -> Vec<RecordAs> {
    let has_winners = |&card: &usize| {
        profile.of_model(&target.cards[card].model()).any(|(_, facts)| !facts.winners.is_empty())
    };
    let (tuned, others): (Vec<_>, Vec<_>) = (0..target.cards.len()).partition(has_winners);
    let untuned = if target.is_architecture { vec![0] } else { others };
    let untuned = target.distinct(untuned, &Reads::default()).into_iter();
    let untuned = untuned.map(|card| record_as(target, card, Role::Untuned));
    untuned.chain(tuned.into_iter().map(|card| record_as(target, card, Role::Tuned))).collect()
}

/// An architecture is checked as one card for each SM count and size of L2 cache, and as each
/// that `profile` is about. Another target is checked as all of its cards.
pub fn drivers_to_check(target: &Cards, profile: &Profile) -> Vec<Box<dyn Driver>> {
    let distinct =
        target.distinct(0..target.cards.len(), &Reads::from_iter([CardProperty::L2Cache]));
    let is_checked = |&card: &usize| {
        let is_profiled = profile.of_model(&target.cards[card].model()).next().is_some();
        !target.is_architecture || distinct.contains(&card) || is_profiled
    };
    let checked = (0..target.cards.len()).filter(is_checked);
    checked.map(|card| record_as(target, card, Role::Untuned).driver).collect()
}

/// A stand-in with the first card of each target. `sm_75` is one card, though it is two targets.
pub fn driver_to_run(targets: &[&Cards]) -> Box<dyn Driver> {
    let has_sibling = |target: &Cards| {
        targets.iter().any(|other| Some(&*other.name) == target.name.strip_suffix("-gtx"))
    };
    let cards = targets.iter().filter(|it| !has_sibling(it)).map(|it| it.cards[0].clone());
    Box::new(StandIn { cards: cards.collect(), chosen_version: targets[0].driver })
}

fn record_as(target: &Cards, card: usize, role: Role) -> RecordAs {
    let stand_in =
        StandIn { cards: vec![target.cards[card].clone()], chosen_version: target.driver };
    RecordAs { driver: Box::new(stand_in), role, card }
}

impl CardGroup for Cards {
    fn is_architecture(&self) -> bool {
        self.is_architecture
    }

    fn witnesses(&self) -> Vec<RecordAs> {
        let first = &self.cards[0];
        let kind = if first.is_gtx() { "GTX" } else { "card" };
        let witness = |sms| {
            let name = format!("an {} {kind} with {sms} SMs", first.arch);
            let cards = vec![CardSpec { name, sms, ..first.clone() }];
            record_as(&Self { cards, ..self.clone() }, 0, Role::Witness)
        };
        WITNESS_SMS.map(witness).into()
    }

    fn distinct_cards(&self, reads: &Reads, left_out: Vec<usize>) -> Vec<RecordAs> {
        let cards = (0..self.cards.len()).filter(|card| !left_out.contains(card));
        self.distinct(cards, reads)
            .into_iter()
            .map(|card| record_as(self, card, Role::Untuned))
            .collect()
    }

    /// A card goes with the recording that is most like it among those with its SM count. In an
    /// architecture, the first recording takes the rest.
    fn nearest_to(&self, card: usize, recorded: &[usize]) -> CardSet {
        let nearest = |wanted: &CardSpec| {
            let distance = |&&other: &&usize| {
                let other = &self.cards[other];
                (other != wanted, other.name != wanted.name, other.l2_cache != wanted.l2_cache)
            };
            let twins = recorded.iter().filter(|&&other| self.cards[other].sms == wanted.sms);
            let fallback = if self.is_architecture { recorded.first() } else { None };
            twins.min_by_key(distance).or(fallback)
        };
        (0..self.cards.len()).filter(|&other| nearest(&self.cards[other]) == Some(&card)).collect()
    }

    fn look_alikes(&self, card: usize, among: CardSet, reads: &Reads) -> CardSet {
        let is_alike = |&other: &usize| self.cards[card].looks_like(&self.cards[other], reads);
        among.indices().filter(is_alike).collect()
    }

    fn name_in(&self, platform: &mut Platform) {
        if let Platform::Cuda(platform) = platform {
            platform.cards = self.cards.iter().map(CardSpec::real_card).collect();
        }
    }
}
