//! What a bundle gives a device. The runtime acts on these answers, and `doctor` foretells them.

use crate::{
    BlobRef, Bundle, CardProperty, CardSet, Device, Entry, Error, Kernel, Key, Kind, Mismatch,
    Reads,
};

/// A bundle that is for a device's kind.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    pub bundle: &'a Bundle,
    device: &'a Device,
    /// The bundle's cards that the device counts as.
    cards: CardSet,
}

/// Why a bundle that fits a device gives it no code for a kernel.
#[derive(Debug)]
pub enum Absence {
    NotListed,
    /// The kernel read these properties of its card, in which the device may differ.
    OtherCard(Reads),
    /// The assembler refused its code.
    Unassembled,
    Unreadable(Error),
}

/// Why a device that a bundle fits may need kernels that the bundle lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gap {
    /// It is for the device's architecture, but the program's kernels depend on the number of SMs.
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

    /// Whether an entry of the bundle is for cards like the device. For a kernel, [`Self::kernel`]
    /// has the last word.
    pub fn serves(&self, entry: &Entry) -> bool {
        entry.cards.meets(self.cards)
    }

    /// The device's entry of that kind and key.
    pub fn entry(&self, kind: Kind, key: Key) -> Option<Entry> {
        self.bundle.select(kind, key, self.cards)
    }

    /// The record of the code that JIT would give the device for `key`.
    pub fn kernel(&self, key: Key) -> Result<Kernel<BlobRef>, Absence> {
        self.choose(key).map(|(_, kernel)| kernel)
    }

    /// The same kernel with its images.
    pub fn whole_kernel(&self, key: Key) -> Option<Kernel> {
        self.bundle.whole_kernel(&self.choose(key).ok()?.0).ok()
    }

    fn choose(&self, key: Key) -> Result<(Entry, Kernel<BlobRef>), Absence> {
        let mut entries = Vec::from_iter(self.bundle.find(Kind::KERNEL, key));
        entries.sort_by_key(|entry| (!entry.cards.meets(self.cards.named()), !self.serves(entry)));
        let mut absence = None;
        for entry in entries {
            let kernel = match self.bundle.kernel(&entry) {
                Ok(kernel) => kernel,
                Err(error) if self.serves(&entry) => return Err(Absence::Unreadable(error)),
                Err(_) => continue,
            };
            let differences = self.differences(&entry, &kernel.reads);
            if differences.is_empty() && self.serves(&entry) {
                return Ok((entry, kernel));
            }
            // For another number of SMs, `gap` has the better explanation.
            if !differences.is_empty() && !differences.contains(CardProperty::SmCount) {
                absence.get_or_insert(Absence::OtherCard(differences));
            }
        }
        let unassembled = || self.entry(Kind::UNASSEMBLED, key).map(|_| Absence::Unassembled);
        Err(absence.or_else(unassembled).unwrap_or(Absence::NotListed))
    }

    /// Those of `reads` in which the device differs from the most similar of the entry's cards.
    fn differences(&self, entry: &Entry, reads: &Reads) -> Reads {
        let platform = &self.bundle.manifest().platform;
        let of_card = |index| platform.differences(index, self.device, reads);
        let distance = |it: &Reads| (it.contains(CardProperty::SmCount), it.iter().count());
        entry.cards.indices().map(of_card).min_by_key(distance).unwrap_or_else(|| reads.clone())
    }

    /// Whether the bundle was recorded as a card like the device.
    pub fn is_named(&self) -> bool {
        self.cards.named() != CardSet::NONE
    }

    /// What the device lacks, judged by the bundle's first `sample` kernels.
    pub fn gap(&self, sample: usize) -> Option<Gap> {
        let mut kernels = self.bundle.entries(Kind::KERNEL).take(sample);
        let is_for_all = |entry: Entry| self.serves(&entry) && self.bundle.is_for_all_named(&entry);
        if self.is_named() || kernels.all(is_for_all) {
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
