//! The running total of what the cache holds, which spares every process a walk over it.

use super::usage::Usage;
use crate::size_limit;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const FILE: &str = "ledger";
/// The total is JSON that is padded to this length, so that one write replaces it.
const LEN: usize = 80;

/// How much of the total stands for a driver's files, by the name of their group.
///
/// Drivers write without telling anyone. With these shares in the ledger, whichever process looks
/// next enters only what no other has.
pub(super) type DriverShares = BTreeMap<String, Usage>;

/// The total, held under a lock that the system releases when its holder dies. Where the lock cannot
/// be had, work goes on without it. The total may then drift, until the next eviction counts again.
pub(super) struct Ledger {
    file: File,
    pub usage: Usage,
}

fn read(file: &File) -> Option<Usage> {
    serde_json::from_reader(io::BufReader::new(file.take(LEN as u64))).ok()
}

fn read_shares(mut file: &File) -> Option<DriverShares> {
    file.seek(SeekFrom::Start(LEN as u64)).ok()?;
    serde_json::from_reader(io::BufReader::new(file)).ok()
}

impl Ledger {
    pub fn path(root: &Path) -> PathBuf {
        root.join(FILE)
    }

    /// The total, without waiting for anyone.
    pub fn glance(root: &Path) -> Usage {
        File::open(Self::path(root)).ok().and_then(|file| read(&file)).unwrap_or_default()
    }

    /// The drivers' shares, without waiting for anyone.
    pub fn glance_at_shares(root: &Path) -> DriverShares {
        File::open(Self::path(root)).ok().and_then(|file| read_shares(&file)).unwrap_or_default()
    }

    /// A total that has been lost is counted again.
    pub fn in_file(file: File, count: impl FnOnce() -> (Usage, DriverShares)) -> Self {
        let stored = read(&file);
        let mut ledger = Self { usage: stored.unwrap_or_default(), file };
        if stored.is_none() {
            let (usage, shares) = count();
            // This fails on a full disk, where evicting must still work.
            let _ = ledger.set_with_shares(usage, &shares);
        }
        ledger
    }

    /// `None` if the ledger does not say.
    pub fn shares(&self) -> Option<DriverShares> {
        read_shares(&self.file)
    }

    pub fn set(&mut self, usage: Usage) -> io::Result<()> {
        self.write(usage, "")
    }

    pub fn set_with_shares(&mut self, usage: Usage, shares: &DriverShares) -> io::Result<()> {
        let shares = serde_json::to_string(shares)?;
        self.write(usage, &shares)?;
        self.file.set_len((LEN + shares.len()) as u64)
    }

    fn write(&mut self, usage: Usage, after_total: &str) -> io::Result<()> {
        self.usage = usage;
        self.file.rewind()?;
        let text = format!("{:LEN$}{after_total}", serde_json::to_string(&usage)?);
        size_limit::without_signal(|| self.file.write_all(text.as_bytes()))
    }
}
