//! The running total of what the cache holds, which spares every process a walk over it.

use super::usage::Usage;
use crate::size_limit;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

const FILE: &str = "ledger";
/// The JSON is padded to this length, so that one write replaces it.
const LEN: usize = 80;

/// The total, held under a lock that the system releases when its holder dies. Where the lock cannot
/// be had, work goes on without it. The total may then drift, until the next eviction counts again.
pub(super) struct Ledger {
    file: File,
    pub usage: Usage,
    /// Whether the total has just been counted, with all that is there.
    pub is_recounted: bool,
}

fn read(file: &File) -> Option<Usage> {
    serde_json::from_reader(io::BufReader::new(file.take(LEN as u64))).ok()
}

impl Ledger {
    pub fn path(root: &Path) -> PathBuf {
        root.join(FILE)
    }

    /// The total, without waiting for anyone.
    pub fn glance(root: &Path) -> Usage {
        File::open(Self::path(root)).ok().and_then(|file| read(&file)).unwrap_or_default()
    }

    /// A total that has been lost is counted again.
    pub fn in_file(file: File, count: impl FnOnce() -> Usage) -> Self {
        let stored = read(&file);
        Self { usage: stored.unwrap_or_else(count), is_recounted: stored.is_none(), file }
    }

    pub fn set(&mut self, usage: Usage) -> io::Result<()> {
        self.usage = usage;
        self.file.rewind()?;
        let text = format!("{:LEN$}", serde_json::to_string(&usage)?);
        size_limit::without_signal(|| self.file.write_all(text.as_bytes()))
    }
}
