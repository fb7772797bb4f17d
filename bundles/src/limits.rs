//! The limits of the format. A reader checks each before it allocates, a writer before it writes.

pub use crate::bounds::Limit;

use crate::Error;

const fn limit(what: &'static str, max: u64) -> Limit {
    Limit { what, max }
}

/// Entries in one bundle.
pub const ENTRIES: Limit = limit("entries", 500_000);
/// Bytes of the manifest.
pub const MANIFEST: Limit = limit("bytes of manifest", 64 << 10);
/// Bytes of one entry's record, decompressed.
pub const RECORD: Limit = limit("bytes in one record", 1 << 20);
/// Bytes of one image or driver file, decompressed.
pub const IMAGE: Limit = limit("bytes in one image", 64 << 20);
/// Bytes of one image or driver file as stored: zstd may grow what it cannot compress.
pub const STORED: Limit = limit("stored bytes in one image", 65 << 20);
/// Bytes of a whole bundle.
pub const FILE: Limit = limit("bytes in one bundle", 16 << 30);
/// Cards that one bundle names.
pub const CARDS: Limit = limit("cards", 31);

impl Limit {
    /// Refuses a value above the limit.
    pub fn check(self, found: u64) -> Result<(), Error> {
        if found > self.max {
            return Err(Error::TooLarge { limit: self, found });
        }
        Ok(())
    }
}
