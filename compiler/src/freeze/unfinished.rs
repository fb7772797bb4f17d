//! The folder that holds a freeze's spools, and outlasts it if it ends midway.
//!
//! ```text
//! <assembly cache>/unfinished/<key>/lock
//!                                   <recording>/      a spool
//! ```
//!
//! A resumed freeze makes every run again, so a change in a program's input cannot go unseen. It takes
//! only compiled kernels from here. The key is a hash of what was asked for, and of the tool and all
//! files that go into those kernels.

use super::options::FreezeOptions;
use crate::Error;
use crate::backend::Target;
use crate::context::{Context, Progress};
use crate::executable::Build;
use crate::project::Workload;
use frozen_kernels_bundle::{Digest, Key};
use frozen_kernels_host::age;
use frozen_kernels_host::lock::{self, Lock};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const FOLDER: &str = "unfinished";
const LOCK: &str = "lock";
/// What has not been resumed for this long is removed.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The lock of a freeze that was just killed may outlast it by a moment.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(200);

pub struct Unfinished {
    pub dir: PathBuf,
    /// `None` for a folder among the command's temporary files.
    lock: Option<File>,
}

impl Unfinished {
    /// The folder is a temporary one if there is no cache to write to, or the same freeze is running.
    pub fn open(
        context: &Context,
        targets: &[Target],
        workloads: &[Workload],
        mut inputs: Vec<PathBuf>,
        options: &FreezeOptions,
    ) -> Result<Self, Error> {
        let cache = options.tools.assembly_cache();
        let parent = cache.and_then(|cache| std::path::absolute(cache.join(FOLDER)).ok());
        let lasting = parent.and_then(|parent| {
            sweep(&parent);
            inputs
                .extend(std::env::current_exe().into_iter().chain([workloads[0].program.clone()]));
            let asked = format!("{:?}", (targets, workloads, std::env::current_dir().ok()));
            let key = Key::of(&(asked, Vec::from_iter(inputs.iter().map(|file| identity(file)))));
            Self::lasting(parent.join(key.to_string()), options.fresh)
        });
        let Some(lasting) = lasting else {
            return Ok(Self { dir: context.new_dir()?.keep(), lock: None });
        };
        if folders_in(&lasting.dir).next().is_some() {
            (context.progress)(Progress::Resuming);
        }
        Ok(lasting)
    }

    fn lasting(dir: PathBuf, is_fresh: bool) -> Option<Self> {
        fs::create_dir_all(dir.parent()?).ok()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).ok()?;
        let lock = File::create(dir.join(LOCK)).ok()?;
        // The lock's holder may have removed the folder before it let go.
        if lock::within(&lock, MAX_LOCK_WAIT) != Lock::Held || !dir.join(LOCK).exists() {
            return None;
        }
        if is_fresh {
            folders_in(&dir).try_for_each(fs::remove_dir_all).ok()?;
        }
        Some(Self { lock: Some(lock), dir })
    }

    /// Removes the folder, unless it holds work that the same command can resume.
    pub fn close(self, is_worth_resuming: bool) {
        if self.lock.is_none() || !is_worth_resuming {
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
        if age > Some(MAX_AGE) && lock::within(&lock, Duration::ZERO) == Lock::Held {
            let _ = fs::remove_dir_all(dir);
        }
    }
}

/// A hash of what a file holds, which unlike its time outlasts a new checkout.
fn identity(file: &Path) -> Option<Key> {
    Some(match Build::of(file) {
        Ok(Build { id, code }) => Key::of(&(id, code)),
        Err(_) => Key::of(&Digest::of(&[&fs::read(file).ok()?])),
    })
}
