//! Compressed, checksummed runs of bytes: the unit that a reader touches.

use crate::{Error, limits};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::sync::{Arc, Mutex};
use zstd::bulk::Decompressor;

/// A SHA-256 checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub(crate) [u8; 32]);

impl Digest {
    /// The checksum of `parts`, one after another.
    pub fn of(parts: &[&[u8]]) -> Self {
        let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
        Self(hasher.finalize().into())
    }
}

/// How hard to compress.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For what a running program writes.
    Fast,
    /// For what is shipped.
    Best,
}

/// Compressed bytes in memory. They move between bundles without being compressed again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub(crate) stored: Arc<[u8]>,
    pub(crate) len: u32,
    pub(crate) digest: Digest,
}

impl Blob {
    /// Compresses `bytes` into one zstd frame.
    pub fn compress(bytes: &[u8], effort: Effort) -> Result<Self, Error> {
        limits::IMAGE.check(bytes.len() as u64)?;
        let level = match effort {
            Effort::Fast => 1,
            Effort::Best => 19,
        };
        let stored = zstd::bulk::compress(bytes, level)?;
        Ok(Self { digest: Digest::of(&[&stored]), stored: stored.into(), len: bytes.len() as u32 })
    }

    /// The original bytes. A frame that expands past its stated size is refused at that size.
    pub fn decompress(&self) -> Result<Vec<u8>, Error> {
        let malformed = |detail: String| Error::malformed("a compressed part", detail);
        let mut bytes = Vec::with_capacity(self.len as usize);
        // Making a decompressor runs `cpuid`, which in a virtual machine costs more than a small kernel.
        static SPARE: Mutex<Option<Decompressor>> = Mutex::new(None);
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.take());
        let mut decompressor = spare.map_or_else(Decompressor::new, Ok)?;
        decompressor
            .decompress_to_buffer(&self.stored, &mut bytes)
            .map_err(|error| malformed(error.to_string()))?;
        if let Ok(mut spare) = SPARE.try_lock() {
            *spare = Some(decompressor);
        }
        if bytes.len() != self.len as usize {
            return Err(malformed(format!("{} bytes where {} are stated", bytes.len(), self.len)));
        }
        Ok(bytes)
    }

    /// The checksum of the compressed bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// A blob for another container than a bundle, which must guard it against damage.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    #[serde(with = "serde_bytes")]
    stored: Vec<u8>,
    len: u32,
}

impl Parcel {
    pub fn pack(blob: &Blob) -> Self {
        Self { stored: blob.stored.to_vec(), len: blob.len }
    }

    pub fn unpack(self) -> Blob {
        Blob { digest: Digest::of(&[&self.stored]), stored: self.stored.into(), len: self.len }
    }
}

/// Where a blob lies in a bundle, and what it must hash to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BlobRef {
    /// Bytes from the start of the data section.
    pub offset: u64,
    /// Compressed size.
    pub stored: u32,
    /// Decompressed size.
    pub len: u32,
    /// Checksum of the compressed bytes.
    pub sha256: Digest,
}
