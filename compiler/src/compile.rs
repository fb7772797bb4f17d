//! Compiling: turning recorded portable code into what is shipped, each distinct module once.

use crate::backend::{Finished, Toolchains};
use crate::spool::Stock;
use crate::{Error, Progress};
use frozen_kernels_bundle::{Digest, Kernel, Key, Manifest};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Mutex;

/// A module that waits.
pub struct Job {
    manifest: Manifest,
    kernel: Kernel,
    len: u32,
}

#[derive(Default)]
struct Queue {
    /// For each shelf, the entries that have been looked at.
    visited: HashMap<PathBuf, HashSet<Key>>,
    modules: HashSet<Digest>,
    taken_over: HashSet<Digest>,
    /// In order of size, so that the slowest does not start last.
    waiting: Vec<Job>,
}

impl Queue {
    fn add_new(&mut self, stock: &Stock) {
        let visited = self.visited.entry(stock.shelf.dir().to_owned()).or_default();
        for key in stock.keys().filter(|&key| visited.insert(key)) {
            let Some(kernel) = stock.kernel(key) else { continue };
            let digest = kernel.portable.blob.digest();
            if !self.taken_over.contains(&digest) && self.modules.insert(digest) {
                let len = stock.shelf.record(key).map_or(0, |record| record.portable.blob.len);
                self.waiting.push(Job { manifest: stock.shelf.manifest.clone(), kernel, len });
            }
        }
    }
}

/// The distinct modules of a freeze, shared by all threads that compile.
pub struct Modules<'a> {
    pub toolchains: &'a Toolchains<'a>,
    progress: &'a (dyn Fn(Progress) + Sync),
    queue: Mutex<Queue>,
    done: Mutex<HashMap<Digest, Finished>>,
}

impl<'a> Modules<'a> {
    pub fn new(toolchains: &'a Toolchains<'a>, progress: &'a (dyn Fn(Progress) + Sync)) -> Self {
        Self { toolchains, progress, queue: Mutex::default(), done: Mutex::default() }
    }

    /// The largest module that waits, after a look for new ones in what `find` lists.
    pub fn next<'c>(&self, find: impl FnOnce() -> Vec<Stock<'c>>) -> Option<Job> {
        let mut queue = self.queue.lock().unwrap();
        if queue.waiting.is_empty() {
            find().iter().for_each(|stock| queue.add_new(stock));
            queue.waiting.sort_by_key(|job| job.len);
            (self.progress)(Progress::Found(queue.modules.len() as u64));
        }
        queue.waiting.pop()
    }

    pub fn compile(&self, Job { manifest, kernel, .. }: Job) -> Result<(), Error> {
        let finished = self.toolchains.of(&manifest.platform).finish(&manifest, &kernel)?;
        self.done.lock().unwrap().insert(kernel.portable.blob.digest(), finished);
        (self.progress)(Progress::Compiled(kernel.name));
        Ok(())
    }

    pub fn warn(&self, warning: String) {
        (self.progress)(Progress::Warning(warning));
    }

    /// Takes a module that an earlier freeze has compiled.
    pub fn take_over(&self, finished: Finished) {
        let digest = finished.portable.digest();
        self.queue.lock().unwrap().taken_over.insert(digest);
        self.done.lock().unwrap().insert(digest, finished);
    }

    /// The shipped form of a recorded kernel, once its module has been compiled.
    pub fn result(&self, recorded: &Kernel) -> Option<Finished> {
        self.done.lock().unwrap().get(&recorded.portable.blob.digest()).cloned()
    }
}
