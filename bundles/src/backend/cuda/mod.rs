//! CUDA cards, and which of them share code.

mod version;

pub use version::{Arch, PtxVersion, PtxasVersion};

use crate::reads::are_known_equal;
use crate::{CardProperty, CardSet, DriverVersion, Error, Reads, limits};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A model of card.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Card {
    /// Its name, as the driver gives it.
    pub name: String,
    /// Its streaming multiprocessors. A kernel can read this number while it is compiled.
    pub sm_count: u32,
    /// Its memory in bytes. Hosts of one model differ in it, so only an attached card's is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// Its L2 cache in bytes, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub l2_cache: Option<u32>,
}

impl Card {
    /// A card whose sizes are not known.
    pub fn new(name: impl Into<String>, sm_count: u32) -> Self {
        Self { name: name.into(), sm_count, memory: None, l2_cache: None }
    }

    /// Those of `reads` in which `other` is not known to equal this card.
    pub fn differences(&self, other: &Self, reads: &Reads) -> Reads {
        let Self { name, sm_count, memory, l2_cache } = self;
        reads.unequal(|property| match property {
            CardProperty::SmCount => *sm_count == other.sm_count,
            CardProperty::Name => *name == other.name,
            CardProperty::Memory => are_known_equal(*memory, other.memory),
            CardProperty::L2Cache => are_known_equal(*l2_cache, other.l2_cache),
            CardProperty::PciAddress => false,
        })
    }

    /// CubeCL takes an sm_75 card named GTX to have no tensor cores, and compiles accordingly.
    pub fn lacks_tensor_cores(&self, arch: Arch) -> bool {
        arch.number() == 75 && self.name.to_uppercase().contains("GTX")
    }
}

/// Which of CubeCL's two CUDA compilers the program was built with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compiler {
    /// The default.
    Llvm,
    /// NVRTC, with the `cuda-cpp` feature.
    Cpp,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Llvm => "llvm",
            Self::Cpp => "cpp",
        })
    }
}

/// A card under a driver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// Its compute capability.
    pub arch: Arch,
    /// Its model.
    pub card: Card,
    /// The compiler that the program uses for it.
    pub compiler: Compiler,
    /// The CUDA version of its driver.
    pub driver: DriverVersion,
}

impl Device {
    pub(crate) fn platform(&self) -> Platform {
        let Self { arch, card, compiler, driver } = self.clone();
        Platform { arch, compiler, cards: vec![card], ptxas: None, oldest_driver: driver }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arch, card: Card { name, sm_count, .. }, driver, .. } = self;
        write!(f, "{arch} ({name}, {sm_count} SMs, CUDA {driver})")
    }
}

/// The cards that a bundle was recorded as.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// Their compute capability. It must match exactly: kernels depend on the device's features.
    pub arch: Arch,
    /// The compiler that made the PTX.
    pub compiler: Compiler,
    /// The cards.
    pub cards: Vec<Card>,
    /// The assembler that made the cubins, if there are any.
    pub ptxas: Option<PtxasVersion>,
    /// The oldest driver that is known to load the best image of every kernel. Until a bundle has
    /// kernels, that is the driver of the device that it was made on.
    pub oldest_driver: DriverVersion,
}

impl Platform {
    pub(crate) fn fit(&self, device: &Device) -> Option<CardSet> {
        if (self.arch, self.compiler) != (device.arch, device.compiler) {
            return None;
        }
        let kin = |card: &Card| {
            card.lacks_tensor_cores(self.arch) == device.card.lacks_tensor_cores(self.arch)
        };
        let twins: CardSet = (self.cards.iter().enumerate())
            .filter(|(_, card)| kin(card) && card.sm_count == device.card.sm_count)
            .map(|(index, _)| index)
            .collect();
        Some(if self.cards.iter().all(kin) { twins | CardSet::OTHERS } else { twins })
    }

    pub(crate) fn unite(&mut self, other: &Self) -> Result<Vec<usize>, Error> {
        let Self { arch, compiler, cards, ptxas, oldest_driver } = other;
        Error::unless_same("architecture", self.arch, *arch)?;
        Error::unless_same("CUDA compiler", self.compiler, *compiler)?;
        self.ptxas = self.ptxas.max(*ptxas);
        self.oldest_driver = self.oldest_driver.max(*oldest_driver);
        let places = cards.iter().map(|card| {
            self.cards.iter().position(|ours| ours == card).unwrap_or_else(|| {
                self.cards.push(card.clone());
                self.cards.len() - 1
            })
        });
        let places = places.collect();
        limits::CARDS.check(self.cards.len() as u64)?;
        Ok(places)
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let names: Vec<_> = self.cards.iter().take(SHOWN).map(|card| &*card.name).collect();
        write!(f, "{} ({}", self.arch, names.join(", "))?;
        match self.cards.len().saturating_sub(SHOWN) {
            0 => write!(f, ")"),
            more => write!(f, " and {more} more)"),
        }
    }
}
