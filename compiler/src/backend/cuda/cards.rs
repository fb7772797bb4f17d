//! The cards that the stand-in answers as.

use crate::Error;
use frozen_kernels_bundle::cuda::{Arch, Card, DriverVersion};
use frozen_kernels_bundle::profile::Model;
use frozen_kernels_bundle::{CardProperty, Platform, Reads, limits};
use serde::Serialize;

/// The witnesses' numbers of SMs, which also differ in what divides them.
pub const WITNESS_SMS: [u32; 2] = [3, 640];

/// Cards of one architecture that share a bundle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Simulated {
    /// The bundle's name.
    pub name: String,
    /// The cards. There is at least one.
    pub cards: Vec<CardSpec>,
    /// Whether the bundle should also serve the architecture's other cards.
    pub is_architecture: bool,
}

/// All that the stand-in needs to answer as a card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CardSpec {
    /// Its name, as its driver gives it.
    pub name: String,
    /// Its compute capability.
    pub arch: Arch,
    /// Its streaming multiprocessors.
    pub sms: u32,
    /// Its memory.
    pub memory_mib: u64,
    /// Its L2 cache in bytes, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub l2_cache: Option<u32>,
    /// The shared memory that a block can opt in to, in bytes.
    pub shared_memory: u32,
    /// The oldest driver that its bundles serve.
    pub oldest_driver: DriverVersion,
}

impl CardSpec {
    /// The card as a program meets it on the stand-in.
    pub fn card(&self) -> Card {
        let (memory, l2_cache) = (Some(self.memory_mib << 20), Some(self.l2_cache.unwrap_or(0)));
        Card { memory, l2_cache, ..Card::new(&self.name, self.sms) }
    }

    /// The card as a bundle names it, with only what also holds for the real one.
    pub(crate) fn real_card(&self) -> Card {
        Card { l2_cache: self.l2_cache, ..Card::new(&self.name, self.sms) }
    }

    /// Whether the stand-in shows a kernel that has `reads` the same as both cards.
    pub(crate) fn looks_like(&self, other: &Self, reads: &Reads) -> bool {
        self == other || self.card().differences(&other.card(), reads).is_empty()
    }

    pub(crate) fn model(&self) -> Model {
        Model::Cuda { name: self.name.clone(), arch: self.arch, sm_count: self.sms }
    }

    /// CubeCL takes an sm_75 card named GTX to have no tensor cores, and compiles accordingly.
    pub(crate) fn is_gtx(&self) -> bool {
        self.card().lacks_tensor_cores(self.arch)
    }

    /// The driver to answer as: the one asked for, or else the oldest.
    pub fn driver(&self, wanted: Option<DriverVersion>) -> Result<DriverVersion, Error> {
        match wanted {
            Some(wanted) if wanted < self.oldest_driver => {
                Err(Error::DriverTooOld { wanted, arch: self.arch, oldest: self.oldest_driver })
            }
            _ => Ok(wanted.unwrap_or(self.oldest_driver)),
        }
    }
}

impl Simulated {
    /// Made-up cards with far fewer and far more SMs than any real one. Recording as them shows
    /// whether the program chooses its kernels by that count.
    pub(crate) fn witnesses(&self) -> Vec<CardSpec> {
        let first = &self.cards[0];
        let kind = if first.is_gtx() { "GTX" } else { "card" };
        let witness = |sms| CardSpec {
            name: format!("an {} {kind} with {sms} SMs", first.arch),
            sms,
            ..first.clone()
        };
        WITNESS_SMS.into_iter().filter(|_| self.is_architecture).map(witness).collect()
    }

    /// Adds a model to an architecture that it belongs to, if a bundle has room for one more.
    pub(crate) fn include(&mut self, model: &Model) {
        let Model::Cuda { name, arch, sm_count } = model.clone() else { return };
        let first = &self.cards[0];
        let card = CardSpec { name, sms: sm_count, l2_cache: None, ..first.clone() };
        let belongs = self.is_architecture && arch == first.arch && card.is_gtx() == first.is_gtx();
        let is_new = self.cards.iter().all(|known| known.model() != *model);
        let has_room = self.cards.len() < limits::CARDS.max as usize;
        if belongs && is_new && has_room && sm_count > 0 && !card.name.contains(char::is_control) {
            self.cards.push(card);
        }
    }

    /// The first card of each kind, where kinds differ in their number of SMs or in one of `reads`.
    pub(crate) fn distinct_cards(&self, reads: &Reads) -> Vec<CardSpec> {
        let reads = Reads::from_iter(reads.iter().chain([CardProperty::SmCount]));
        let mut kinds = Vec::<CardSpec>::new();
        for card in &self.cards {
            if !kinds.iter().any(|kind| kind.looks_like(card, &reads)) {
                kinds.push(card.clone());
            }
        }
        kinds
    }
}

/// Makes these the cards of a platform that was recorded on the stand-in.
pub fn name_cards(platform: &mut Platform, cards: impl IntoIterator<Item = Card>) {
    if let Platform::Cuda(platform) = platform {
        platform.cards = cards.into_iter().collect();
    }
}
