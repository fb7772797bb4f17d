//! The architectures and cards that are known by name.

use super::cards::{CardSpec, Simulated};
use frozen_kernels_bundle::cuda::{Arch, DriverVersion};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// The memory of a card for which none is stated.
pub(super) const DEFAULT_MEMORY_MIB: u64 = 24 << 10;

/// The contents of `catalog.toml`.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "catalog.toml documents the fields")]
pub struct Catalog {
    pub architectures: Vec<Architecture>,
    pub cards: Vec<KnownCard>,
}

/// What all cards of one compute capability share.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "catalog.toml documents the fields")]
pub struct Architecture {
    pub arch: Arch,
    pub shared_memory: u32,
    pub oldest_driver: DriverVersion,
    /// Always `None`: every architecture has a card.
    pub default_sms: Option<u32>,
}

/// A model of card.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "catalog.toml documents the fields")]
pub struct KnownCard {
    pub name: String,
    pub arch: Arch,
    pub sms: u32,
    pub memory_mib: u64,
    pub l2_cache: Option<u32>,
    pub aliases: Vec<String>,
}

/// The built-in catalog.
pub static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| toml::from_str(include_str!("catalog.toml")).expect("the catalog is valid"));

/// `NVIDIA GeForce RTX 3090`, `rtx-3090` and `3090` all become `3090`.
fn plain(name: &str) -> String {
    let letters: String = name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    ["nvidia", "geforce", "tesla", "rtx"]
        .iter()
        .fold(letters, |name, brand| name.replace(brand, ""))
}

impl Catalog {
    /// The entry of an architecture.
    pub fn architecture(&self, arch: Arch) -> Option<&Architecture> {
        self.architectures.iter().find(|known| known.arch == arch)
    }

    /// Every name that `--target` takes from the catalog.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let archs = self.architectures.iter().map(|known| known.arch.to_string());
        archs.chain(self.cards.iter().flat_map(|card| card.aliases.clone()))
    }

    fn cards_where(&self, wanted: impl Fn(&KnownCard) -> bool) -> Vec<CardSpec> {
        let spec = |card: &KnownCard| {
            let known = self.architecture(card.arch).expect("each card's architecture is listed");
            known.card(card)
        };
        self.cards.iter().filter(|card| wanted(card)).map(spec).collect()
    }

    /// The cards of an architecture, but for [`Self::gtx_cards`].
    pub(crate) fn whole_architecture(&self, arch: Arch) -> Option<Simulated> {
        let mut cards = self.cards_where(|card| card.arch == arch);
        cards.retain(|card| !card.is_gtx());
        (!cards.is_empty()).then(|| Simulated {
            name: arch.to_string(),
            cards,
            is_architecture: true,
        })
    }

    /// The cards that share no code with the rest of their architecture, and so need their own bundle.
    pub(crate) fn gtx_cards(&self) -> Option<Simulated> {
        let mut cards = self.cards_where(|_| true);
        cards.retain(CardSpec::is_gtx);
        Some(Simulated {
            name: format!("{}-gtx", cards.first()?.arch),
            cards,
            is_architecture: true,
        })
    }

    pub(crate) fn named_cards(&self, text: &str) -> Option<Simulated> {
        let wanted = plain(text);
        let by_alias =
            self.cards.iter().flat_map(|card| &card.aliases).find(|alias| plain(alias) == wanted);
        let by_name =
            || self.cards.iter().find(|card| plain(&card.name) == wanted)?.aliases.first();
        let alias = by_alias.or_else(by_name)?;
        let cards = self.cards_where(|card| card.aliases.contains(alias));
        Some(Simulated { name: alias.clone(), cards, is_architecture: false })
    }
}

impl Architecture {
    fn card(&self, card: &KnownCard) -> CardSpec {
        let KnownCard { ref name, sms, memory_mib, l2_cache, .. } = *card;
        let Self { arch, shared_memory, oldest_driver, default_sms: _ } = *self;
        CardSpec {
            name: name.clone(),
            arch,
            sms,
            memory_mib,
            l2_cache,
            shared_memory,
            oldest_driver,
        }
    }
}
