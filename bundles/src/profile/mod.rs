//! Profiles: what real cards measured and missed, in a form that outlives the build.

mod facts;
mod json;
mod text;

pub use crate::backend::Model;
pub use facts::{Facts, Missed, Probe, ProfileKey, Race, Winner};
pub use json::Json;
pub use text::{MAX_BYTES, Mistake};

use crate::{Bundle, Error, Kind};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Profile {
    pub cards: BTreeMap<ProfileKey, Facts>,
}

impl Profile {
    pub fn is_empty(&self) -> bool {
        self.cards.is_empty()
    }

    /// What is known of `card`, to be added to.
    pub fn about(&mut self, card: ProfileKey) -> &mut Facts {
        self.cards.entry(card).or_default()
    }

    /// What is known of `model`, under each version of CubeCL.
    pub fn of_model<'a>(
        &'a self,
        model: &'a Model,
    ) -> impl Iterator<Item = (&'a ProfileKey, &'a Facts)> {
        self.cards.iter().filter(move |(card, _)| card.model == *model)
    }

    /// Adds a later profile.
    pub fn merge(&mut self, later: Self) {
        for (card, facts) in later.cards {
            self.about(card).merge(facts);
        }
    }

    /// The tuning results that a bundle holds.
    pub fn of_bundle(bundle: &Bundle) -> Result<Self, Error> {
        let (mut profile, cards) = (Self::default(), ProfileKey::all_of(bundle.manifest()));
        for entry in bundle.entries(Kind::TUNING) {
            let tuning = bundle.tuning(&entry)?;
            for card in entry.cards.indices().filter_map(|index| cards.get(index)) {
                profile.about(card.clone()).add_tuning(&tuning, None);
            }
        }
        Ok(profile)
    }
}
