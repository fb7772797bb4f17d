//! The operator's report file: one document for a process and its descendants, kept current.
//!
//! The file holds sums. Each process takes out what it put in last, and puts in what it has now.

use super::stream;
use crate::system::{lock, process, warn};
use frozen_kernels_host::report::Report;
use frozen_kernels_host::shared_file::{Durability, Turn};
use frozen_kernels_host::size_limit;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// How long a write waits for those of other processes.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(400);
/// A larger file is not one of our reports.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Document {
    #[serde(flatten)]
    report: Report,
    /// How many have added to it.
    processes: u64,
    /// The process that the others descend from.
    root: String,
    /// Tells this document from one that was begun after it was deleted.
    begun: SystemTime,
}

pub struct ReportFile {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Known from the first write on. Forks inherit it, and so keep it after their parent's exit.
    root: Option<String>,
    share: Option<Share>,
    is_final: bool,
}

/// What a process has put into a document.
struct Share {
    pid: u32,
    begun: SystemTime,
    report: Report,
}

impl ReportFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: Mutex::default() }
    }

    /// Updates a plain file. A stream gets the last report alone.
    pub fn update(&self, report: Report) {
        let mut state = lock(&self.state);
        let is_known = state.share.as_ref().is_some_and(|share| share.report == report);
        if !state.is_final && !is_known && !stream::is_one(&self.path) {
            // The last write says what is wrong.
            let _ = self.add(&mut state, report);
        }
    }

    pub fn finish(&self, report: Report) {
        let mut state = lock(&self.state);
        state.is_final = true;
        let written = match stream::is_one(&self.path) {
            true => pretty(&report).and_then(|json| stream::add(&self.path, json)),
            false => self.add(&mut state, report),
        };
        if let Err(error) = written {
            let error = size_limit::explained(&error);
            warn::once(&format!("cannot write the report to {}: {error}", self.path.display()));
        }
    }

    fn add(&self, state: &mut State, report: Report) -> io::Result<()> {
        let turn = Turn::take(&self.path, MAX_LOCK_WAIT)?;
        let found = self.read();
        let root = state.root.get_or_insert_with(|| {
            let theirs = found.as_ref().map(|document| document.root.clone());
            let is_ours = |root: &String| process::lineage().any(|ancestor| ancestor == *root);
            let own = || process::lineage().next().unwrap_or(std::process::id().to_string());
            theirs.filter(is_ours).unwrap_or_else(own)
        });
        let is_idle = report.bundle + report.disk + report.jit == 0;
        let is_in_use = |other: &Document| other.root != *root && process::is_alive(&other.root);
        if is_idle && found.as_ref().is_some_and(is_in_use) {
            return Ok(());
        }
        let mut document = found.filter(|document| document.root == *root).unwrap_or_else(|| {
            let (root, begun) = (root.clone(), SystemTime::now());
            Document { report: Report::default(), processes: 0, root, begun }
        });

        let (pid, begun) = (std::process::id(), document.begun);
        match state.share.as_ref().filter(|share| (share.pid, share.begun) == (pid, begun)) {
            Some(_) if document.processes == 1 => document.report = report.clone(),
            Some(earlier) => document.report.exchange(&earlier.report, &report),
            None => {
                document.processes += 1;
                document.report.exchange(&Report::default(), &report);
            }
        }
        let json = pretty(&document)?;
        match turn.replace(&json, Durability::Loose) {
            // A file that is mounted by itself, or lies in a closed folder, can only be written over.
            Err(error) if error.kind() != io::ErrorKind::FileTooLarge => {
                size_limit::without_signal(|| fs::write(&self.path, json))?;
            }
            replaced => replaced?,
        }
        state.share = Some(Share { pid, begun, report });
        Ok(())
    }

    fn read(&self) -> Option<Document> {
        self.path.metadata().ok().filter(|file| file.len() <= MAX_BYTES)?;
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }
}

fn pretty(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}
