//! A Vulkan driver's own disk cache, the only place where its machine code is kept.
//!
//! Its folder is chosen at installation, and filled once the driver is known.

use super::folder::{self, Folder};
use crate::backend::interface::Setting;
use crate::find::Bundles;
use crate::system::{lock, threads, warn};
use frozen_kernels_bundle::vulkan::{Device, Family};
use frozen_kernels_bundle::{Bundle, Error, Kind, Platform};
use frozen_kernels_host::driver_files::{self, Listing};
use frozen_kernels_host::report::DriverUse;
use frozen_kernels_host::session::Origin;
use frozen_kernels_host::{shared_file, size_limit};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// In the names of the threads that write Mesa's cache. They have the lowest priority, so on busy
/// cores they can wait long for a turn, and the exit drops what they have not written.
const MESA_WRITER: &str = "disk$";
const SETTLE_STEP: Duration = Duration::from_millis(100);
const MAX_SETTLE_STEPS: u32 = 300;

pub struct DriverCache {
    job: Job,
    folder: Option<Folder>,
    /// The drivers that were told of the folder.
    told: Vec<Family>,
    /// The drivers that were not told of the folder, each with the reason.
    untold: Vec<(Family, String)>,
    state: Mutex<State>,
}

enum Job {
    /// `None` if machine code is turned off.
    Link(Option<Arc<Bundles>>),
    Record,
}

#[derive(Default)]
struct State {
    usage: DriverUse,
    /// Whether all that the attached drivers compile shows up in a private folder.
    is_watched: bool,
    /// A private folder, once bundles were linked into it.
    linked: Option<Listing>,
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
    /// Tells drivers of a folder, if we have something to put there or were given a place.
    pub fn for_production(setting: &Setting) -> Self {
        let bundles = Some(setting.bundles.clone()).filter(|_| setting.hands_over_machine_code);
        let frozen =
            Vec::from_iter(frozen_drivers(bundles.as_deref()).map(|(.., d)| d.driver.family));
        if frozen.is_empty() {
            let chosen = || setting.is_cache_chosen.then(|| Folder::in_cache_if_quick(setting))?;
            return Self::new(Job::Link(None), &[Family::Mesa], chosen);
        }
        let chosen = || setting.is_cache_chosen.then(|| Folder::in_cache(setting))?;
        // A check must not profit by what the driver has compiled before.
        let is_checked = setting.is_observed && setting.cache.is_none();
        Self::new(Job::Link(bundles), &frozen, || match is_checked {
            true => Folder::of_this_run(),
            false => chosen().or_else(Folder::usual).or_else(Folder::temporary),
        })
    }

    /// Points every driver at the spool.
    pub fn for_recording(setting: &Setting) -> Self {
        Self::new(Job::Record, &[Family::Mesa, Family::Nvidia], || Folder::in_cache(setting))
    }

    fn new(job: Job, families: &[Family], choose: impl FnOnce() -> Option<Folder>) -> Self {
        let (mut willing, mut untold) = (Vec::new(), Vec::new());
        for &family in families {
            match folder::obstacle(family) {
                Some(why) => untold.push((family, why)),
                None => willing.push(family),
            }
        }
        let folder = (!willing.is_empty()).then(choose).flatten();
        match &folder {
            Some(folder) => folder.announce(&willing),
            None => {
                let why = "there is no writable folder for it. Point TMPDIR at one";
                untold.extend(willing.drain(..).map(|family| (family, why.into())));
            }
        }
        Self { job, folder, told: willing, untold, state: Mutex::default() }
    }

    /// NVIDIA's driver reads its files when a device opens; Mesa looks for each when it needs it.
    pub fn is_read_at_start(&self) -> bool {
        let Job::Link(bundles) = &self.job else { return false };
        let mut families = frozen_drivers(bundles.as_deref()).map(|(.., it)| it.driver.family);
        families.any(|family| family == Family::Nvidia) && self.folder_of(Family::Nvidia).is_ok()
    }

    fn folder_of(&self, family: Family) -> Result<PathBuf, String> {
        match (self.untold.iter().find(|(untold, _)| *untold == family), &self.folder) {
            (None, Some(folder)) => Ok(folder.path_for(family)),
            (untold, _) => Err(untold.map(|(_, why)| why.clone()).unwrap_or_default()),
        }
    }

    fn list(&self) -> Option<Listing> {
        self.folder.as_ref()?.if_private().map(driver_files::list)
    }

    /// Writes out the driver files of the bundles that were frozen with exactly these drivers.
    pub fn link<'a>(&self, attached: impl Iterator<Item = &'a Device> + Clone) {
        let are_told = attached.clone().all(|it| self.told.contains(&it.driver.family));
        let mut usage = DriverUse::default();
        match &self.job {
            Job::Link(bundles) => {
                attached.for_each(|it| self.link_for(it, bundles.as_deref(), &mut usage))
            }
            Job::Record => {
                let lost =
                    |(_, why): &(_, String)| format!("the driver's cache is not frozen: {why}");
                usage.lost = self.untold.first().map(lost);
            }
        }
        usage.lost.iter().for_each(|lost| warn::once(lost));
        let linked = self.list();
        *lock(&self.state) = State { usage, is_watched: are_told && linked.is_some(), linked };
        self.folder.iter().for_each(Folder::count);
    }

    fn link_for(&self, device: &Device, bundles: Option<&Bundles>, usage: &mut DriverUse) {
        let kin = frozen_drivers(bundles).filter(|(.., frozen)| frozen.is_kin_of(device));
        let mut kin = Vec::from_iter(
            kin.map(|(label, bundle, d)| (d.driver.difference(&device.driver), label, bundle)),
        );
        // Bundles for other drivers of this device matter only if none is for this one.
        let has_match = kin.iter().any(|(difference, ..)| difference.is_none());
        kin.retain(|(difference, ..)| difference.is_none() == has_match);
        for (difference, label, bundle) in kin {
            let lost = match (difference, self.folder_of(device.driver.family)) {
                (Some(difference), _) => {
                    format!("{difference}. Freeze it again with this driver and machine")
                }
                (_, Err(why)) => why,
                (None, Ok(folder)) => match unpack(bundle, &folder, &mut usage.linked) {
                    Ok(()) => continue,
                    Err(Error::Io(error)) => {
                        format!(
                            "cannot write to {}: {}",
                            folder.display(),
                            size_limit::explained(&error)
                        )
                    }
                    Err(_) => "it is damaged. Copy or freeze the bundle again".into(),
                },
            };
            usage.lost = Some(format!("the driver's part of {label} is not used: {lost}"));
        }
    }

    /// Counts a kernel that the driver was handed, if it may compile it without our noticing. A lost
    /// driver part is counted as such.
    pub fn note_loaded(&self, origin: Origin) {
        let State { usage, is_watched, .. } = &mut *lock(&self.state);
        let is_accounted_for =
            origin == Origin::Bundle && (usage.linked > 0 || usage.lost.is_some());
        usage.unwatched += u64::from(!*is_watched && !is_accounted_for);
    }

    pub fn usage(&self) -> DriverUse {
        let mut state = lock(&self.state);
        if let Some(linked) = &state.linked {
            let now = self.list().unwrap_or_default();
            state.usage.compiled =
                now.iter().filter(|(path, size)| linked.get(*path) != Some(size)).count() as u64;
        }
        state.usage.clone()
    }

    /// Waits until the driver has written all that it compiled.
    pub fn wait_for_driver(&self) {
        if lock(&self.state).linked.is_none() {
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
        let Some(folder) = &self.folder else { return };
        self.usage();
        lock(&self.state).linked = None;
        folder.count();
    }
}

/// Writes out every file that passes its checksum. The driver never sees part of one, and one that it
/// has added to stays.
fn unpack(bundle: &Bundle, folder: &Path, count: &mut u64) -> Result<(), Error> {
    let results = bundle.entries(Kind::DRIVER_FILE).map(|entry| {
        let file = bundle.driver_file(&entry)?;
        let (path, bytes) = (folder.join(&file.path), file.contents.decompress()?);
        if !fs::read(&path).is_ok_and(|there| there.starts_with(&bytes)) {
            shared_file::put(&path, &bytes)?;
        }
        *count += 1;
        Ok(())
    });
    results.collect::<Vec<_>>().into_iter().collect()
}
