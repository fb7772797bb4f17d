//! Where a program runs.

use super::cuda::cards::CardSpec;
use super::cuda::stand_in::Machine;
use super::vulkan::radeon::Radeon;
use crate::Error;
use frozen_kernels_bundle::Device;
use frozen_kernels_bundle::cuda::DriverVersion;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Venue {
    Attached,
    StandIn(Machine),
    /// RADV on Mesa's no-op shim.
    Shim(Radeon),
}

impl Venue {
    /// The stand-in with one card, under the `driver` that was chosen or else the card's oldest.
    pub fn as_card(card: &CardSpec, driver: Option<DriverVersion>) -> Result<Self, Error> {
        Ok(Self::StandIn(Machine {
            cards: vec![card.clone()],
            driver: card.driver(driver)?,
            seed: 0,
        }))
    }

    /// Whether kernels run on a device, and their timings count.
    pub fn is_real(&self) -> bool {
        *self == Self::Attached
    }

    /// What the stand-in answers as.
    pub fn machine(&self) -> Option<&Machine> {
        if let Self::StandIn(machine) = self { Some(machine) } else { None }
    }

    /// The card that it pretends to be.
    pub fn card_name(&self) -> Option<&str> {
        match self {
            Self::Attached => None,
            Self::StandIn(machine) => machine.cards.first().map(|card| &*card.name),
            Self::Shim(radeon) => Some(&radeon.name),
        }
    }

    /// The same with other made-up timings. The shim's come from the wall clock.
    pub fn with_seed(&self, seed: u64) -> Self {
        match self {
            Self::StandIn(machine) => Self::StandIn(Machine { seed, ..machine.clone() }),
            other => other.clone(),
        }
    }

    /// Whether a program that met `device` ran here.
    pub fn has(&self, device: &Device) -> bool {
        match self {
            Self::Attached => true,
            Self::StandIn(machine) => machine.has(device),
            Self::Shim(radeon) => radeon.is(device),
        }
    }
}
