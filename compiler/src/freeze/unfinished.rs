//! The folder that holds a freeze's spools, and outlasts it if it ends midway.
//!
//! ```text
//! <assembly cache>/unfinished/<key>/lock
//!                                   <lane>/      a spool, and the findings of its runs
//! ```
//!
//! The key is a hash of all that the freeze was asked for, and of the tool itself. So only the same
//! command finds the folder again, and no other release ever reads it.

use crate::backend::vulkan::mesa::Mesa;
use crate::executable::Build;
use crate::run::{Input, Runner, Workload};
use crate::{Error, FreezeOptions, Target};
use frozen_kernels_bundle::{Digest, Key};
use frozen_kernels_host::age;
use frozen_kernels_host::lock::{self, Lock};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const FOLDER: &str = "unfinished";
const LOCK: &str = "lock";
/// What has not been resumed for this long is removed.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The lock of a freeze that was just killed may outlast it by a moment.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct Unfinished {
    dir: PathBuf,
    /// Whether an earlier freeze has left work in it.
    pub is_resumed: bool,
    /// `None` for a folder among the runner's temporary files.
    lock: Option<File>,
}

impl Unfinished {
    /// The folder is a temporary one if there is no cache to write to, or the same freeze is running.
    pub fn open(
        runner: &Runner,
        targets: &[Target],
        workloads: &[Workload],
        options: &FreezeOptions,
    ) -> Result<Self, Error> {
        let parent = options
            .assembly_cache
            .as_ref()
            .and_then(|cache| std::path::absolute(cache.join(FOLDER)).ok());
        let lasting = parent.and_then(|parent| {
            sweep(&parent);
            Self::lasting(
                parent.join(key_of(runner, targets, workloads, options).to_string()),
                options.fresh,
            )
        });
        match lasting {
            Some(lasting) => Ok(lasting),
            None => Ok(Self { dir: runner.new_dir()?.keep(), is_resumed: false, lock: None }),
        }
    }

    fn lasting(dir: PathBuf, is_fresh: bool) -> Option<Self> {
        fs::create_dir_all(dir.parent()?).ok()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).ok()?;
        let lock = File::create(dir.join(LOCK)).ok()?;
        // Its holder may have removed the folder before it let go.
        if lock::within(&lock, PATIENCE) != Lock::Held || !dir.join(LOCK).exists() {
            return None;
        }
        let lanes = || folders_in(&dir);
        if is_fresh {
            lanes().try_for_each(fs::remove_dir_all).ok()?;
        }
        Some(Self { is_resumed: lanes().next().is_some(), lock: Some(lock), dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Removes the work, unless the same command may still succeed with it.
    pub fn close<T>(self, result: &Result<T, Error>, has_finished_a_run: bool) {
        let is_wanted = match result {
            Ok(_) => false,
            Err(Error::Interrupted) => true,
            Err(Error::Failed { .. } | Error::Server { .. } | Error::TimedOut { .. }) => {
                has_finished_a_run || self.is_resumed
            }
            Err(_) => self.is_resumed,
        };
        if self.lock.is_none() || !is_wanted {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

fn folders_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

fn sweep(parent: &Path) {
    for dir in folders_in(parent) {
        let Ok(lock) = File::options().write(true).open(dir.join(LOCK)) else { continue };
        let age = lock.metadata().ok().as_ref().map(age::of);
        if age > Some(SHELF_LIFE) && lock::within(&lock, Duration::ZERO) == Lock::Held {
            let _ = fs::remove_dir_all(dir);
        }
    }
}

fn stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// A file keeps its contents in a new checkout, and not its time. Only a large one goes by that.
fn identity(file: &Path) -> Option<Key> {
    const LARGE: u64 = 16 << 20;
    let stamp @ (len, _) = stamp(file)?;
    Some(match Build::of(file) {
        Ok(Build { id, code }) => Key::of(&(id, code)),
        Err(_) if len < LARGE => Key::of(&Digest::of(&[&fs::read(file).ok()?])),
        Err(_) => Key::of(&stamp),
    })
}

fn key_of(
    runner: &Runner,
    targets: &[Target],
    workloads: &[Workload],
    options: &FreezeOptions,
) -> Key {
    let mut files = Vec::from_iter(std::env::current_exe());
    files.extend(options.profiles.iter().cloned());
    if targets.iter().any(|target| target.radeon().is_some()) {
        files.extend(Mesa::find().map(|mesa| mesa.driver));
    }
    for workload in workloads {
        let dir = workload.dir.clone().unwrap_or_default();
        files.push(workload.program.clone());
        // The client, or its interpreter and script. Later words may name what it writes.
        files.extend(workload.client.iter().take(2).map(|word| dir.join(word)));
        if let Input::File(input) = &workload.input {
            files.push(input.clone());
        }
    }
    let files = Vec::from_iter(files.iter().map(|file| identity(file)));
    let options = FreezeOptions { jobs: None, fresh: false, ..options.clone() };
    let asked = (targets, workloads, options, runner.execute, std::env::current_dir().ok());
    Key::of(&(format!("{asked:?}"), files))
}
