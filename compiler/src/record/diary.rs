//! The findings of a lane's finished runs, kept so that a resumed freeze need not repeat them.

use super::findings::Findings;
use crate::lane::Lane;
use frozen_kernels_bundle::Key;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;

/// What one start has shown.
#[derive(Serialize, Deserialize)]
pub struct Page {
    /// For each set of values that it took.
    pub findings: Vec<Findings>,
    /// What the user was to be told of it.
    pub warnings: Vec<String>,
}

pub struct Diary<'a> {
    lane: &'a Lane,
    dir: PathBuf,
}

impl<'a> Diary<'a> {
    pub fn of(lane: &'a Lane) -> Self {
        Self { lane, dir: lane.spool.dir().join("runs") }
    }

    /// `None` unless the page is whole, its programs are the same builds, and its kernels are there.
    pub fn read(&self, key: Key) -> Option<Page> {
        let page: Page =
            ciborium::from_reader(&*fs::read(self.dir.join(key.to_string())).ok()?).ok()?;
        let holds = page.findings.last()?.processes.iter().all(|process| {
            let stocks = self.lane.spool.of(&process.build);
            let is_kept = |&key: &Key| stocks.iter().any(|stock| stock.shelf.contains(key));
            crate::build_id_of(&process.object).is_ok_and(|build| build == process.build)
                && process.kernels.iter().all(is_kept)
        });
        holds.then_some(page)
    }

    /// A failure only means that a resumed freeze repeats the run.
    pub fn write(&self, key: Key, page: &Page) {
        let mut bytes = Vec::new();
        if ciborium::into_writer(page, &mut bytes).is_ok() && fs::create_dir_all(&self.dir).is_ok()
        {
            let _ = fs::write(self.dir.join(key.to_string()), bytes);
        }
    }

    pub fn discard(&self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
