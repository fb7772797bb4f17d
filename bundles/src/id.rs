//! The identities that entries are filed under.

use crate::Digest;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The identity that the linker gave an executable or library. It changes with every rebuild.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BuildId(#[serde(with = "hex")] Vec<u8>);

impl BuildId {
    /// Wraps the bytes of a build id note.
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

/// What an entry is looked up by. For a kernel: the hash of its type and compile-time values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "hex")] pub(crate) [u8; 16]);

impl Key {
    /// The key of a value that has no hash of its own.
    pub fn of(value: &impl Serialize) -> Self {
        let digest = Digest::of(&[&crate::cbor::encode(value)]);
        Self(std::array::from_fn(|i| digest.0[i]))
    }
}

impl From<u128> for Key {
    fn from(hash: u128) -> Self {
        Self(hash.to_be_bytes())
    }
}

impl From<Key> for u128 {
    fn from(key: Key) -> Self {
        Self::from_be_bytes(key.0)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for Key {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// The devices that an entry holds for: bit `i` is card `i` of the manifest, and the top bit
/// stands for the cards that the manifest does not name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CardSet(pub(crate) u32);

impl CardSet {
    /// No card.
    pub const NONE: Self = Self(0);
    /// The cards of the architecture that the manifest does not name.
    pub const OTHERS: Self = Self(1 << 31);

    /// The manifest's card `index` alone. Empty past [`limits::CARDS`](crate::limits::CARDS).
    pub fn only(index: usize) -> Self {
        Self(if index < 31 { 1 << index } else { 0 })
    }

    /// The manifest's first `count` cards.
    pub fn first(count: usize) -> Self {
        (0..count).collect()
    }

    /// Whether the sets share a card.
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The set without [`Self::OTHERS`].
    pub fn named(self) -> Self {
        Self(self.0 & !Self::OTHERS.0)
    }

    /// The indices of the named cards in the set.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        (0..31).filter(move |&index| self.meets(Self::only(index)))
    }
}

impl std::ops::BitOr for CardSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<usize> for CardSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        indices.into_iter().fold(Self::NONE, |set, index| set | Self::only(index))
    }
}
