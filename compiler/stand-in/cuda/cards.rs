//! The cards that the stand-in answers as.

use crate::protocol::CardSettings;
use frozen_kernels_bundle::cuda::{Arch, Card};
use frozen_kernels_bundle::profile::Model;
use frozen_kernels_bundle::{CardProperty, DriverVersion, Reads, limits};
use serde::Serialize;

/// Cards of one architecture that share a bundle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cards {
    /// The bundle's name.
    pub name: String,
    /// The cards, of which there is at least one.
    pub cards: Vec<CardSpec>,
    /// Whether the bundle should also serve the architecture's other cards.
    pub is_architecture: bool,
    /// The version that the user chose for the stand-in.
    pub driver: Option<DriverVersion>,
}

/// All that the stand-in needs to answer as a card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CardSpec {
    /// The name that the card's driver gives.
    pub name: String,
    pub arch: Arch,
    pub sms: u32,
    pub memory_mib: u64,
    /// The size of the L2 cache in bytes, if that is known.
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
    pub fn real_card(&self) -> Card {
        Card { l2_cache: self.l2_cache, ..Card::new(&self.name, self.sms) }
    }

    /// Whether the stand-in shows a kernel that has `reads` the same as both cards.
    pub fn looks_like(&self, other: &Self, reads: &Reads) -> bool {
        self == other || self.card().differences(&other.card(), reads).is_empty()
    }

    pub fn settings(&self) -> CardSettings {
        let Self { memory_mib, shared_memory, .. } = *self;
        let (arch, l2_cache, name) =
            (self.arch.number(), self.l2_cache.unwrap_or(0), self.name.clone());
        CardSettings { arch, sm_count: self.sms, memory_mib, shared_memory, l2_cache, name }
    }

    pub fn model(&self) -> Model {
        Model::Cuda { name: self.name.clone(), arch: self.arch, sm_count: self.sms }
    }

    /// CubeCL takes an sm_75 card named GTX to have no tensor cores, and compiles accordingly.
    pub fn is_gtx(&self) -> bool {
        self.card().lacks_tensor_cores(self.arch)
    }
}

impl Cards {
    pub fn architecture(&self) -> String {
        self.cards[0].arch.to_string()
    }

    /// Has the stand-in answer as this version, or says why it cannot.
    pub fn choose_driver(&mut self, wanted: DriverVersion) -> Result<(), String> {
        let CardSpec { arch, oldest_driver: oldest, .. } = self.cards[0];
        if wanted < oldest {
            return Err(format!(
                "no CUDA {wanted} driver is served on {arch}. Pass --driver {oldest} or later"
            ));
        }
        self.driver = Some(wanted);
        Ok(())
    }

    /// Adds a model to an architecture that it belongs to, if a bundle has room for one more.
    pub fn include(&mut self, model: &Model) {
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

    /// The first of `cards` of each kind, where kinds differ in their SM count or in one of `reads`.
    pub fn distinct(&self, cards: impl IntoIterator<Item = usize>, reads: &Reads) -> Vec<usize> {
        let reads = Reads::from_iter(reads.iter().chain([CardProperty::SmCount]));
        let mut kinds = Vec::<usize>::new();
        for card in cards {
            if !kinds.iter().any(|&kind| self.cards[kind].looks_like(&self.cards[card], &reads)) {
                kinds.push(card);
            }
        }
        kinds
    }
}
