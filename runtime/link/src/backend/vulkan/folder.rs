//! Choosing the folder of a Vulkan driver's cache, and telling the driver of it.
//!
//! Drivers learn of it through environment variables, which they read when the program opens its
//! device. Those also reach OpenGL and child processes, so the driver's usual folder is the best.

use crate::backend::interface::Setting;
use crate::system::{environment, process, temporary, threads, write_queue};
use frozen_kernels_bundle::BuildId;
use frozen_kernels_bundle::vulkan::Family;
use frozen_kernels_host::cache::{self, Cache};
use frozen_kernels_host::driver_files::{self, Variables};
use frozen_kernels_host::session::Session;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

/// Set beside the driver's variable, so that a child process can tell our choice from the user's.
const OURS: &str = "FROZEN_KERNELS_DRIVER_FOLDER";

pub struct Folder {
    path: PathBuf,
    keeper: Keeper,
}

enum Keeper {
    /// All of the user's programs share it, and the driver keeps it within its own limit.
    Driver,
    /// It is inside the disk cache, and counts towards its limit.
    Cache(Arc<Cache>, BuildId),
    /// It is empty at the start of a check's run, and goes with the run's other files.
    Tool,
}

/// A driver's files are not writable to a second user, even in a folder that is.
fn is_ours_to_write(folder: &Path) -> bool {
    let file = tempfile::tempfile_in(folder);
    file.is_ok_and(|file| process::have_one_owner(file.metadata(), folder.metadata()))
}

fn create(cache: &Cache, build: &BuildId) -> io::Result<()> {
    let folder = cache.driver_dir(build);
    if folder.is_dir() {
        return Ok(());
    }
    cache.scratch()?;
    cache.create(&folder)
}

impl Folder {
    pub fn usual() -> Option<Self> {
        let path = cache::default_dir()?.parent()?.to_owned();
        // Like the drivers, this makes no home folder.
        let _ = fs::create_dir(&path);
        is_ours_to_write(&path).then_some(Self { path, keeper: Keeper::Driver })
    }

    pub fn in_cache(setting: &Setting) -> Option<Self> {
        let (cache, build) = (setting.cache.clone()?, setting.build.clone());
        let path = std::path::absolute(cache.driver_dir(&build)).ok()?;
        create(&cache, &build).ok()?;
        is_ours_to_write(&path).then_some(Self { path, keeper: Keeper::Cache(cache, build) })
    }

    /// The same for a program that may never use Vulkan, and must not wait for a disk that stalls.
    pub fn in_cache_if_quick(setting: &Setting) -> Option<Self> {
        const MAX_DISK_WAIT: Duration = Duration::from_millis(400);
        let (cache, build) = (setting.cache.clone()?, setting.build.clone());
        if !cache.driver_dir(&build).is_dir() {
            threads::briefly(MAX_DISK_WAIT, move || create(&cache, &build))?.ok()?;
        }
        Self::in_cache(setting)
    }

    pub fn temporary() -> Option<Self> {
        let path = temporary::own_folder().ok()?;
        is_ours_to_write(&path).then_some(Self { path, keeper: Keeper::Driver })
    }

    pub fn of_this_run() -> Option<Self> {
        let path = Session::current()?.dir().join("driver");
        fs::create_dir_all(&path).ok().map(|()| Self { path, keeper: Keeper::Tool })
    }

    /// What the driver of `family` is told.
    pub fn path_for(&self, family: Family) -> PathBuf {
        match (&self.keeper, family) {
            (Keeper::Driver, Family::Nvidia) => self.path.join("nvidia"),
            _ => self.path.clone(),
        }
    }

    /// Its path, if no other program has files there.
    pub fn if_private(&self) -> Option<&Path> {
        (!matches!(self.keeper, Keeper::Driver)).then_some(&self.path)
    }

    /// Tells the drivers of `families` of it.
    pub fn announce(&self, families: &[Family]) {
        let paths = Vec::from_iter(families.iter().map(|&family| self.path_for(family)));
        let mut variables = vec![(OURS, self.path.as_os_str())];
        for (&family, path) in families.iter().zip(&paths) {
            let Some(Variables { folders, switches }) = Variables::of(family) else { continue };
            // A driver need not make a folder that it is told of.
            let _ = (!path.is_dir()).then(|| fs::create_dir(path));
            variables.push((folders[0], path.as_os_str()));
            variables.extend(switches.iter().map(|name| (*name, OsStr::new("1"))));
        }
        environment::set(&variables);
    }

    /// Has the disk cache count what the driver has written.
    pub fn count(&self) {
        if let Keeper::Cache(cache, build) = &self.keeper
            && cache.has_uncounted_driver_files(build)
        {
            let (cache, build) = (cache.clone(), build.clone());
            write_queue::CACHE.submit(move || drop(cache.count_driver_files(&build)));
        }
    }
}

/// Why the driver of `family` is not to be told of a folder, and what to do.
pub fn obstacle(family: Family) -> Option<String> {
    let Some(Variables { folders, .. }) = Variables::of(family) else {
        return Some("this driver's cache is not known".into());
    };
    let is_ours = |folder: &OsStr| {
        let ours = PathBuf::from(env::var_os(OURS).unwrap_or_default());
        ours == folder || ours.join("nvidia") == folder
    };
    if let Some(name) = folders.iter().find(|it| env::var_os(it).is_some_and(|it| !is_ours(&it))) {
        return Some(format!("{name} is set, and that folder is left alone. Unset it"));
    }
    let mut obstacles = driver_files::obstacles(family).iter();
    let (name, _) =
        obstacles.find(|(name, test)| env::var(name).is_ok_and(|value| test(&value)))?;
    Some(format!("{name} is set, so the driver would not read it. Unset it"))
}
