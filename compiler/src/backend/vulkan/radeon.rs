//! Radeons as targets.

use frozen_kernels_bundle::Device;
use frozen_kernels_bundle::profile::{Model, Profile};
use frozen_kernels_bundle::radeon::{Card, FAMILIES, Family};
use std::collections::BTreeSet;

const AMD: u32 = 0x1002;

/// The card that RADV answers as.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Radeon {
    pub family: &'static Family,
    pub name: String,
    pub id: u32,
}

/// Every `--target`, with its card. A family answers as its first.
pub fn all() -> impl Iterator<Item = (&'static str, Radeon)> {
    FAMILIES.iter().flat_map(|family| {
        let radeon = |card: &Card| Radeon { family, name: card.name.into(), id: card.id };
        let by_family = family.names.iter().map(move |name| (*name, radeon(&family.cards[0])));
        by_family.chain(family.cards.iter().map(move |card| (card.alias, radeon(card))))
    })
}

/// Without what people may or may not type.
fn plain(name: &str) -> String {
    let letters: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    ["amd", "radeon", "pro", "rx"].iter().fold(letters, |name, word| name.replace(word, ""))
}

/// The `--target` that `text` means. A bare number would be a riddle, since NVIDIA has them too.
pub fn target_for(text: &str) -> Option<&'static str> {
    let mut names = all().map(|(name, _)| name).filter(|_| text.contains(char::is_alphabetic));
    names.find(|name| plain(name) == plain(text))
}

/// Whether `text` looks like a Radeon, known or not.
pub fn is_meant(text: &str) -> bool {
    let text = text.to_lowercase();
    ["rx", "radeon", "amd", "navi", "gfx"].iter().any(|start| text.starts_with(start))
}

impl Radeon {
    pub fn of_target(target: &str) -> Option<Self> {
        all().find(|(name, _)| *name == target).map(|(_, radeon)| radeon)
    }

    /// The cards of its family that `profile` is about.
    pub fn kin_in(&self, profile: &Profile) -> Vec<Self> {
        let models = BTreeSet::from_iter(profile.cards.keys().map(|card| &card.model));
        let kin = |model: &Model| match model {
            Model::Vulkan { name, vendor: AMD, id }
                if self.family.cards.iter().any(|it| it.id == *id) =>
            {
                Some(Self { family: self.family, name: name.clone(), id: *id })
            }
            _ => None,
        };
        models.into_iter().filter_map(kin).collect()
    }

    /// Whether a program that met `device` met this card.
    pub fn is(&self, device: &Device) -> bool {
        let Device::Vulkan(device) = device else { return false };
        device.id == self.id && device.chip().and_then(Family::of_chip) == Some(self.family)
    }
}
