//! A Vulkan driver's own disk cache, the only place where its machine code is kept.
//!
//! Drivers learn of a folder through environment variables, which they read when the program
//! opens its device. So the folder is chosen at installation and filled once the driver is known.

use crate::backend::interface::Setting;
use crate::find::Bundles;
use crate::system::{lock, process, scribe, threads, warn};
use frozen_kernels_bundle::vulkan::{Device, Family};
use frozen_kernels_bundle::{BuildId, Bundle, Error, Kind, Platform};
use frozen_kernels_host::cache::{Cache, Usage};
use frozen_kernels_host::driver_files::{self, Listing, Variables};
use frozen_kernels_host::report::DriverUse;
use frozen_kernels_host::scratch::{self, Scratch};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs};

/// Set beside the driver's variable, so that a child process can tell our folder from the user's.
const OURS: &str = "FROZEN_KERNELS_DRIVER_FOLDER";
/// In the names of the threads that write Mesa's cache. They have the lowest priority, so on busy
/// cores they can wait long for a turn, and the exit drops what they have not written.
const MESA_WRITER: &str = "disk$";
const UNKNOWN: &str = "this driver's cache is not known";
const SETTLE_STEP: Duration = Duration::from_millis(100);
const MAX_SETTLE_STEPS: u32 = 300;

pub struct DriverCache {
    job: Job,
    /// The folder that the driver was told of, or why there is none.
    folder: Result<Folder, String>,
    state: Mutex<State>,
}

enum Job {
    /// `bundles` is `None` if machine code is turned off.
    Link {
        bundles: Option<Arc<Bundles>>,
        is_read_at_start: bool,
    },
    Record,
}

enum Folder {
    /// Inside the disk cache, where what the driver adds lasts and counts towards the limit.
    Cached(PathBuf, Arc<Cache>, BuildId),
    /// Removed when the last process that shares it exits.
    Temporary(PathBuf, Mutex<Option<Scratch>>),
}

impl Folder {
    fn path(&self) -> &Path {
        let (Self::Cached(path, ..) | Self::Temporary(path, _)) = self;
        path
    }
}

#[derive(Default)]
struct State {
    usage: DriverUse,
    /// The folder before and after bundles were linked into it.
    listings: Option<(Listing, Listing)>,
}

fn frozen_drivers(bundles: Option<&Bundles>) -> impl Iterator<Item = (&str, &Bundle, &Device)> {
    bundles.into_iter().flat_map(Bundles::ours).filter_map(|(shipped, bundle)| {
        match &bundle.manifest().platform {
            Platform::Vulkan(device) if bundle.entries(Kind::DRIVER_FILE).next().is_some() => {
                Some((&*shipped.label, bundle, device))
            }
            _ => None,
        }
    })
}

impl DriverCache {
    /// Points drivers at a folder of ours, if we have something to put there or were given a place.
    /// Otherwise their own default folder is as good as ours.
    pub fn for_production(setting: &Setting) -> Self {
        let bundles = Some(setting.bundles.clone()).filter(|_| setting.hands_over_machine_code);
        let frozen: Vec<_> =
            frozen_drivers(bundles.as_deref()).map(|(.., d)| d.driver.family).collect();
        // NVIDIA's driver appends to its files, so processes cannot share a bundle's copy.
        let has_nvidia = frozen.contains(&Family::Nvidia);
        let folder = if !frozen.is_empty() {
            redirect(&frozen, || if has_nvidia { None } else { writable_in_cache(setting) })
        } else if setting.is_cache_chosen && setting.cache.is_some() {
            redirect(&[Family::Mesa], || in_cache(setting))
        } else {
            Err(UNKNOWN.into())
        };
        let is_read_at_start = has_nvidia && folder.is_ok();
        let job = Job::Link { bundles, is_read_at_start };
        Self { job, folder, state: Mutex::default() }
    }

    /// Points every driver at the spool.
    pub fn for_recording(setting: &Setting) -> Self {
        let folder = redirect(&[Family::Mesa, Family::Nvidia], || writable_in_cache(setting));
        Self { job: Job::Record, folder, state: Mutex::default() }
    }

    /// NVIDIA's driver reads its files when a device opens; Mesa looks for each when it needs it.
    pub fn is_read_at_start(&self) -> bool {
        matches!(self.job, Job::Link { is_read_at_start: true, .. })
    }

    /// Writes out the driver files of the bundles that were frozen with exactly these drivers.
    pub fn link(&self, attached: &[Device]) {
        let folder = self.folder.as_ref().map(Folder::path);
        let list = || folder.map(driver_files::list).unwrap_or_default();
        let (before, mut usage) = (list(), DriverUse::default());
        match &self.job {
            Job::Link { bundles, .. } => {
                for device in attached {
                    link_for(device, bundles.as_deref(), folder, &mut usage);
                }
            }
            Job::Record => {
                usage.lost =
                    folder.err().map(|why| format!("the driver's cache is not frozen: {why}"));
            }
        }
        usage.lost.iter().for_each(|lost| warn::once(lost));
        *lock(&self.state) = State { usage, listings: Some((before, list())) };
    }

    pub fn usage(&self) -> DriverUse {
        let mut state = lock(&self.state);
        if let (Ok(folder), Some((_, linked))) = (&self.folder, &state.listings) {
            let now = driver_files::list(folder.path());
            state.usage.compiled =
                now.iter().filter(|(path, size)| linked.get(*path) != Some(size)).count() as u64;
        }
        state.usage.clone()
    }

    /// Waits until the driver has written all that it compiled.
    pub fn settle(&self) {
        if self.folder.is_err() || lock(&self.state).listings.is_none() {
            return;
        }
        let mut compiled = 0;
        for _ in 0..MAX_SETTLE_STEPS {
            std::thread::sleep(SETTLE_STEP);
            let is_writing = threads::all()
                .iter()
                .any(|thread| thread.is_busy && thread.name.contains(MESA_WRITER));
            if std::mem::replace(&mut compiled, self.usage().compiled) == compiled && !is_writing {
                break;
            }
        }
    }

    pub fn finish(&self) {
        let Ok(folder) = &self.folder else { return };
        self.usage();
        match (folder, lock(&self.state).listings.take()) {
            (Folder::Temporary(_, dir), _) => lock(dir).take().map_or((), Scratch::leave),
            (Folder::Cached(path, cache, build), Some((before, _))) => {
                let total = |files: &Listing| Usage {
                    entries: files.len() as u64,
                    bytes: files.values().sum(),
                };
                let added = total(&driver_files::list(path)) - total(&before);
                if added != Usage::default() {
                    let (cache, build) = (cache.clone(), build.clone());
                    scribe::CACHE.submit(move || drop(cache.count_in(added, &build)));
                }
            }
            (Folder::Cached(..), None) => {}
        }
    }
}

fn link_for(
    device: &Device,
    bundles: Option<&Bundles>,
    folder: Result<&Path, &String>,
    usage: &mut DriverUse,
) {
    let twins =
        frozen_drivers(bundles).filter(|(.., d)| (d.vendor, d.id) == (device.vendor, device.id));
    let mut twins: Vec<_> = twins
        .map(|(label, bundle, d)| (d.driver.difference(&device.driver), label, bundle))
        .collect();
    // Bundles for other drivers of this device matter only if none is for this one.
    let has_match = twins.iter().any(|(difference, ..)| difference.is_none());
    twins.retain(|(difference, ..)| difference.is_none() == has_match);
    for (difference, label, bundle) in twins {
        let lost = match (difference, folder) {
            (Some(difference), _) => {
                format!("{difference}. Freeze it again with this driver and machine")
            }
            (_, Err(why)) => why.clone(),
            (None, Ok(folder)) => match unpack(bundle, folder, &mut usage.linked) {
                Ok(()) => continue,
                Err(Error::Io(error)) => format!("cannot write to {}: {error}", folder.display()),
                Err(_) => "it is damaged. Copy or freeze the bundle again".into(),
            },
        };
        usage.lost = Some(format!("the driver's part of {label} is not used: {lost}"));
    }
}

fn in_cache(setting: &Setting) -> Option<Folder> {
    let cache = setting.cache.clone()?;
    Some(Folder::Cached(cache.driver_dir(setting.build), cache, setting.build.clone()))
}

fn writable_in_cache(setting: &Setting) -> Option<Folder> {
    let (cache, folder) = (setting.cache.as_ref()?, in_cache(setting)?);
    cache.scratch().and_then(|_| cache.create(folder.path())).ok()?;
    let ours = tempfile::tempfile_in(folder.path()).ok()?;
    // A driver's files are not writable to a second user, even in a folder that is.
    process::have_one_owner(ours.metadata(), folder.path().metadata()).then_some(folder)
}

/// Names a folder to the drivers of `families`: the `preferred` one, or else a temporary one.
fn redirect(
    families: &[Family],
    preferred: impl FnOnce() -> Option<Folder>,
) -> Result<Folder, String> {
    let variables: Vec<_> = families.iter().filter_map(|&family| Variables::of(family)).collect();
    if variables.is_empty() {
        return Err(UNKNOWN.into());
    }
    let is_theirs =
        |name: &&&str| env::var_os(name).is_some_and(|value| Some(value) != env::var_os(OURS));
    if let Some(name) = variables.iter().flat_map(|v| v.folders).find(is_theirs) {
        return Err(format!("{name} is set, and that folder is left alone. Unset it"));
    }

    let folder = preferred().map_or_else(temporary, Ok)?;
    let path = folder.path().as_os_str();
    let switches = variables.iter().flat_map(|v| v.switches).map(|name| (*name, OsStr::new("1")));
    let folders = variables.iter().map(|v| (v.folders[0], path));
    if !process::set_variables(&folders.chain(switches).chain([(OURS, path)]).collect::<Vec<_>>()) {
        return Err(
            "other threads were running at install(), so the driver could not be told of a \
                    folder. Call install() before threads start, outside #[tokio::main]"
                .into(),
        );
    }
    Ok(folder)
}

fn temporary() -> Result<Folder, String> {
    const PREFIX: &str = "frozen-kernels-";
    scratch::sweep(&env::temp_dir(), PREFIX);
    Scratch::new(&env::temp_dir(), PREFIX)
        .map(|dir| Folder::Temporary(dir.path().to_owned(), Mutex::new(Some(dir))))
        .map_err(|_| "there is no writable folder for it. Point TMPDIR at one".into())
}

/// Writes out every file that passes its checksum. The driver never sees part of one.
fn unpack(bundle: &Bundle, folder: &Path, count: &mut u64) -> Result<(), Error> {
    let results = bundle.entries(Kind::DRIVER_FILE).map(|entry| {
        let file = bundle.driver_file(&entry)?;
        let (path, bytes) = (folder.join(&file.path), file.contents.decompress()?);
        if fs::read(&path).ok().as_ref() != Some(&bytes) {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            let partial = tempfile::Builder::new().suffix(".tmp").tempfile_in(folder)?;
            fs::write(&partial, bytes)?;
            partial.persist(path).map_err(|error| error.error)?;
        }
        *count += 1;
        Ok(())
    });
    results.collect::<Vec<_>>().into_iter().collect()
}
