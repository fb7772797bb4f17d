//! Which cards of a target a profile is about.

use crate::Target;
use crate::target::{CardSpec, Simulated};
use frozen_kernels_bundle::CardProperty;
use frozen_kernels_bundle::profile::Profile;

/// `targets`, in which each architecture also has the profile's cards that are not built in.
pub fn widened(targets: &[Target], profile: &Profile) -> Vec<Target> {
    let mut targets = targets.to_vec();
    for target in &mut targets {
        if let Target::Simulated(target) = target {
            profile.cards.keys().for_each(|card| target.include(&card.model));
        }
    }
    targets
}

/// The cards of `target` that `profile` has winners for.
pub fn tuned_cards(target: &Simulated, profile: &Profile) -> Vec<CardSpec> {
    let has_winners = |card: &&CardSpec| {
        profile.of_model(&card.model()).any(|(_, facts)| !facts.winners.is_empty())
    };
    target.cards.iter().filter(has_winners).cloned().collect()
}

/// One card for each SM count and size of L2 cache, and each that `profile` is about.
pub fn telling_cards(target: &Simulated, profile: &Profile) -> Vec<CardSpec> {
    let distinct = target.distinct_cards(&[CardProperty::L2Cache].into_iter().collect());
    let is_telling = |card: &&CardSpec| {
        distinct.contains(card) || profile.of_model(&card.model()).next().is_some()
    };
    target.cards.iter().filter(is_telling).cloned().collect()
}
