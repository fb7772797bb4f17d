//! What a kernel read of its card while it compiled.
//!
//! CubeCL shows a kernel every property of its device, and files the code under a key that holds
//! none of them. So code is good for another card only if that card is equal in all that was read.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// A property in which two cards of one architecture can differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardProperty {
    /// The number of streaming multiprocessors.
    SmCount,
    /// The name that the driver gives.
    Name,
    /// The size of the memory.
    Memory,
    /// The size of the L2 cache.
    L2Cache,
    /// The card's place in its machine, in which no two cards count as equal. A property that this
    /// release does not know is read as this one.
    #[serde(other)]
    PciAddress,
}

impl fmt::Display for CardProperty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SmCount => "number of SMs",
            Self::Name => "name",
            Self::Memory => "memory size",
            Self::L2Cache => "L2 cache size",
            Self::PciAddress => "PCI address",
        })
    }
}

/// The properties that a kernel's code may depend on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reads(BTreeSet<CardProperty>);

impl Reads {
    /// What is assumed of a kernel that nobody watched while it compiled.
    pub fn unwatched() -> Self {
        use CardProperty::*;
        [SmCount, Name, Memory, L2Cache].into_iter().collect()
    }

    /// Whether the code is the same on every card of its architecture.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `property` is among them.
    pub fn contains(&self, property: CardProperty) -> bool {
        self.0.contains(&property)
    }

    /// The properties, in a fixed order.
    pub fn iter(&self) -> impl Iterator<Item = CardProperty> {
        self.0.iter().copied()
    }

    /// Those of the properties for which `is_equal` is false.
    pub(crate) fn unequal(&self, is_equal: impl Fn(CardProperty) -> bool) -> Self {
        self.iter().filter(|&property| !is_equal(property)).collect()
    }
}

impl FromIterator<CardProperty> for Reads {
    fn from_iter<I: IntoIterator<Item = CardProperty>>(properties: I) -> Self {
        Self(properties.into_iter().collect())
    }
}

impl fmt::Display for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(|it| it.to_string())).join(" and "))
    }
}

/// Whether two sizes are both known, and equal.
pub(crate) fn are_known_equal<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.is_some() && a == b
}
