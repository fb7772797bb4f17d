//! What a bundle gives a device. The runtime acts on these answers, and `doctor` foretells them.

use crate::{Bundle, CardSet, Device, Entry, Kernel, Key, Kind, Mismatch};

/// A bundle that is for a device's kind.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    pub bundle: &'a Bundle,
    device: &'a Device,
    /// The bundle's cards that the device counts as.
    cards: CardSet,
}

/// Why a bundle has kernels that are not for a device which it fits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// It is for the device's architecture, but those kernels depend on the number of SMs.
    SmCount,
    /// It was recorded as other cards.
    OtherCards,
}

/// The best of a kernel's images that a driver loads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Best {
    Machine,
    Portable,
    Neither,
}

impl Best {
    pub fn of<B>(kernel: &Kernel<B>, device: &Device) -> Self {
        match &kernel.machine {
            Some(code) if device.loads(code) => Self::Machine,
            _ if device.loads(&kernel.portable) => Self::Portable,
            _ => Self::Neither,
        }
    }
}

impl<'a> Fit<'a> {
    pub fn of(bundle: &'a Bundle, device: &'a Device) -> Result<Self, Mismatch> {
        Ok(Self { bundle, device, cards: bundle.manifest().platform.fit(device)? })
    }

    /// Whether an entry of the bundle is for the device.
    pub fn serves(&self, entry: &Entry) -> bool {
        entry.cards.meets(self.cards)
    }

    /// The device's entry of that kind and key.
    pub fn entry(&self, kind: Kind, key: Key) -> Option<Entry> {
        self.bundle.select(kind, key, self.cards)
    }

    /// Whether the bundle was recorded as a card like the device.
    pub fn is_named(&self) -> bool {
        self.cards.named() != CardSet::NONE
    }

    /// What the device lacks, judged by the bundle's first `sample` kernels.
    pub fn gap(&self, sample: usize) -> Option<Gap> {
        let mut kernels = self.bundle.entries(Kind::KERNEL).take(sample);
        if self.is_named() || kernels.all(|entry| self.serves(&entry)) {
            return None;
        }
        let is_architecture = self.bundle.manifest().target.starts_with(&self.device.target());
        let serves_others = is_architecture && self.cards.meets(CardSet::OTHERS);
        Some(if serves_others { Gap::SmCount } else { Gap::OtherCards })
    }
}

impl Gap {
    /// What closes the gap for `device`.
    pub fn advice(self, device: &Device) -> String {
        let own_file = "the target file that `freeze-kernels targets --attached` prints here";
        match self {
            Self::SmCount => format!("Freeze with {own_file} too"),
            Self::OtherCards => format!(
                "Freeze with --target {}, or, to cover this very card, with {own_file}",
                device.target()
            ),
        }
    }
}
