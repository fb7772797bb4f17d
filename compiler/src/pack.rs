//! Packing: uniting the lanes of one target and one build into a bundle.

use crate::backend::cuda::name_cards;
use crate::compile::Modules;
use crate::lane::{Lane, Recorded, Role};
use crate::spool::Stock;
use crate::staging::Staging;
use crate::stand_in::RecentCall;
use crate::target::{CardSpec, Simulated};
use crate::{Error, Target, backend};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_bundle::profile::Profile;
use frozen_kernels_bundle::{
    BuildId, Bundle, CardSet, Code, Kernel, Key, Kind, Manifest, Tuning, Writer, slug,
};
use frozen_kernels_host::cache::{Cache, Shelf};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A bundle that was written.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// Where it is.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// What it is for.
    pub manifest: Manifest,
    /// Its size.
    pub bytes: u64,
    /// Its kernels.
    pub kernels: u64,
    /// Its tuning results.
    pub tunings: u64,
    /// The files of a Vulkan driver's cache in it.
    pub driver_files: u64,
    /// The oldest CUDA driver that it serves with machine code, or with PTX if it has none.
    pub oldest_driver: Option<DriverVersion>,
    /// The oldest of those drivers that also has every call that the program made. Known only for a
    /// named target.
    pub program_oldest_driver: Option<DriverVersion>,
    /// The kernels that also serve the architecture's cards that the manifest does not name.
    pub kernels_for_other_cards: u64,
    /// The call that keeps the program from older drivers.
    #[serde(skip)]
    newest_call: Option<RecentCall>,
    /// What CubeCL took to compile the kernels of one card, while they were recorded.
    pub compile_seconds: f64,
    /// What `ptxas` took for the kernels of one card.
    pub assembly_seconds: f64,
}

/// A bundle that is ready to be written.
pub struct Draft {
    pub writer: Writer,
    compile_time: Duration,
    assembly_time: Duration,
    newest_call: Option<RecentCall>,
    is_simulated: bool,
}

impl Draft {
    /// An empty bundle for the platform of `manifest`.
    fn new(mut manifest: Manifest, modules: &Modules) -> Self {
        modules.toolchains.of(&manifest.platform).sign(&mut manifest.platform);
        Self {
            writer: Writer::new(manifest),
            compile_time: Duration::ZERO,
            assembly_time: Duration::ZERO,
            newest_call: None,
            is_simulated: false,
        }
    }

    /// Adds the `wanted` kernels of a shelf for `cards`, and returns what they took to assemble.
    fn add_stock(
        &mut self,
        stock: &Stock,
        cards: CardSet,
        wanted: impl Fn(&Key) -> bool,
        modules: &Modules,
    ) -> Duration {
        let mut assembly_time = Duration::ZERO;
        for key in stock.keys().filter(wanted) {
            let Some(kernel) = stock.kernel(key) else { continue };
            // What only a witness launched was not compiled, and is not wanted.
            let Some(finished) = modules.result(&kernel) else { continue };
            assembly_time += finished.assembly_time;
            let portable = Code { blob: finished.portable, ..kernel.portable };
            let kernel = Kernel {
                portable,
                machine: finished.machine,
                resources: finished.resources,
                ..kernel
            };
            self.writer.add_kernel(key, cards, kernel);
        }
        assembly_time
    }

    fn add_rejected(&mut self, recorded: &Recorded, shelf: &Shelf, cards: CardSet) {
        let rejected = recorded.rejected.iter().filter(|&&key| !shelf.contains(key));
        rejected.for_each(|&key| self.writer.add_rejected(key, cards));
    }

    /// Adds, for `cards`, what every one of `lanes` has met. The plan has found its code equal.
    fn add_common(&mut self, lanes: &[&Lane], build: &BuildId, cards: CardSet, modules: &Modules) {
        let takes = lanes.iter().map(|lane| lane.spool.of(build).pop().zip(lane.recorded(build)));
        let Some(takes) = takes.collect::<Option<Vec<_>>>() else { return };
        let is_common = |key: &Key| takes.iter().all(|(stock, _)| stock.shelf.contains(*key));
        let (stock, recorded) = &takes[0];
        self.add_stock(stock, cards, is_common, modules);
        self.add_rejected(recorded, &stock.shelf, cards);
    }

    /// Adds what a lane on the stand-in has recorded, for `cards`.
    fn add_lane(&mut self, lane: &Lane, build: &BuildId, cards: CardSet, modules: &Modules) {
        let Some((stock, recorded)) = lane.stocks(build).pop().zip(lane.recorded(build)) else {
            return;
        };
        self.assembly_time = self.add_stock(&stock, cards, |_| true, modules);
        self.compile_time = recorded.compile_time;
        self.newest_call = self.newest_call.max(recorded.newest_call);
        self.add_rejected(recorded, &stock.shelf, cards);
    }

    /// The bundle of a simulated target. Its only tuning results are the profile's, since the
    /// stand-in's timings are made up.
    ///
    /// An architecture's cards without a lane of their own get the kernels that all lanes have.
    pub fn simulated(
        target: &Simulated,
        build: &BuildId,
        lanes: &[&Lane],
        profile: &Profile,
        modules: &Modules,
    ) -> Option<Self> {
        let cards: Vec<_> = target.cards.iter().cloned().chain(target.witnesses()).collect();
        let mut manifest = lanes.iter().find_map(|lane| lane.spool.of(build).pop())?.shelf.manifest;
        manifest.target = target.name.clone();
        name_cards(&mut manifest.platform, &cards);
        let (tuned, untuned): (Vec<&Lane>, Vec<&Lane>) =
            lanes.iter().partition(|lane| lane.role == Role::Tuned);
        let lane_of = |card: &CardSpec| {
            untuned.iter().position(|lane| lane.card().is_some_and(|its| its.sms == card.sms))
        };
        let cards_of = |lane| (0..cards.len()).filter(|&i| lane_of(&cards[i]) == lane).collect();

        let mut draft = Self::new(manifest, modules);
        for (position, lane) in untuned.iter().enumerate().rev() {
            draft.add_lane(lane, build, cards_of(Some(position)), modules);
        }
        if target.is_architecture {
            if cards_of(None) != CardSet::NONE {
                draft.add_common(&untuned, build, cards_of(None), modules);
            }
            draft.writer.generalise((0..cards.len()).collect());
        }
        for lane in tuned {
            let own = cards.iter().position(|card| lane.card() == Some(card)).into_iter().collect();
            draft.add_lane(lane, build, own, modules);
            let tunings = lane.recorded(build).map(|recorded| recorded.races.to_ship(profile));
            tunings.into_iter().flatten().for_each(|tuning| draft.writer.add_tuning(own, tuning));
        }
        draft.writer.keep_cards(target.cards.len());
        Some(Self { is_simulated: true, ..draft })
    }

    /// The bundle of one device's shelves of real kernels, with what it measured.
    pub fn of_device(stocks: &[Stock], modules: &Modules) -> Self {
        let manifest = &stocks[0].shelf.manifest;
        let mut draft = Self::new(manifest.clone(), modules);
        let add = |stock| draft.add_stock(stock, CardSet::only(0), |_| true, modules);
        draft.assembly_time = stocks.iter().map(add).sum();
        measured(stocks[0].cache, manifest)
            .for_each(|it| draft.writer.add_tuning(CardSet::only(0), it));
        draft
    }

    /// The bundles of a lane that ran on a real driver: one a device. On Mesa's shim, the only tuning
    /// results are the profile's.
    pub fn with_driver(
        target: &Target,
        lane: &Lane,
        build: &BuildId,
        profile: &Profile,
        modules: &Modules,
    ) -> Result<Vec<Self>, Error> {
        let Some(recorded) = lane.recorded(build) else { return Ok(Vec::new()) };
        let (card, cache, stocks) = (CardSet::only(0), lane.spool.cache(), lane.stocks(build));
        let draft_of = |manifest: &Manifest, stock: Option<&Stock>| {
            let (target, tunings) = match (lane.venue.card_name(), lane.role) {
                (None, _) => (manifest.target.clone(), measured(cache, manifest).collect()),
                (Some(name), Role::Tuned) => {
                    (format!("{}-{}", target.name(), slug(name)), recorded.races.to_ship(profile))
                }
                (Some(_), _) => (target.name().into(), Vec::new()),
            };
            let mut draft = Self::new(Manifest { target, ..manifest.clone() }, modules);
            tunings.into_iter().for_each(|tuning| draft.writer.add_tuning(card, tuning));
            if let Some(stock) = stock {
                draft.assembly_time = draft.add_stock(stock, card, |_| true, modules);
                draft.add_rejected(recorded, &stock.shelf, card);
            }
            draft.compile_time = recorded.compile_time;
            let driver_part = lane.backend.pack_driver_part(&mut draft.writer, cache);
            driver_part.map(|_| draft).map_err(Error::bundle(lane.spool.dir()))
        };
        match &recorded.unstored {
            Some(manifest) if stocks.is_empty() => Ok(vec![draft_of(manifest, None)?]),
            _ => stocks.iter().map(|stock| draft_of(&stock.shelf.manifest, Some(stock))).collect(),
        }
    }

    /// Puts what the bundle at `path` holds under this one, if there is such a file.
    pub fn append_to(&mut self, path: &Path) -> Result<(), frozen_kernels_bundle::Error> {
        if path.exists() {
            let earlier = Bundle::open(path)?;
            let mut writer = Writer::new(earlier.manifest().clone());
            writer.merge(&earlier)?;
            writer.merge(&Bundle::from_bytes(self.writer.to_bytes()?)?)?;
            self.writer = writer;
        }
        Ok(())
    }

    /// Writes the bundle that is to take the place of `path`.
    pub fn stage(self, path: &Path, staging: &mut Staging) -> Result<Packed, Error> {
        let packed = Packed::stage(&self.writer, path, staging)?;
        let needed = packed.oldest_driver.max(self.newest_call.map(|call| call.since));
        Ok(Packed {
            compile_seconds: self.compile_time.as_secs_f64(),
            assembly_seconds: self.assembly_time.as_secs_f64(),
            program_oldest_driver: needed.filter(|_| self.is_simulated),
            newest_call: self.newest_call.filter(|_| needed > packed.oldest_driver),
            ..packed
        })
    }
}

impl Packed {
    /// Writes the bundle that is to take the place of `path`.
    pub(crate) fn stage(
        writer: &Writer,
        path: &Path,
        staging: &mut Staging,
    ) -> Result<Self, Error> {
        let file = staging.replace(path);
        let bundle = writer.save(&file).and_then(|()| Bundle::open(&file));
        Ok(Self::of(path, &bundle.map_err(Error::bundle(path))?))
    }

    pub(crate) fn of(path: &Path, bundle: &Bundle) -> Self {
        let for_others = bundle.entries(Kind::KERNEL).filter(|e| e.cards.meets(CardSet::OTHERS));
        let count = |kind| bundle.entries(kind).count() as u64;
        let manifest = bundle.manifest().clone();
        Self {
            path: path.to_owned(),
            bytes: bundle.size(),
            kernels: count(Kind::KERNEL),
            tunings: count(Kind::TUNING),
            driver_files: count(Kind::DRIVER_FILE),
            oldest_driver: manifest.platform.oldest_driver(),
            program_oldest_driver: None,
            kernels_for_other_cards: for_others.count() as u64,
            newest_call: None,
            manifest,
            compile_seconds: 0.0,
            assembly_seconds: 0.0,
        }
    }

    /// What the bundle lacks, and what to do about it.
    pub(crate) fn shortfall(&self) -> Option<String> {
        if let Some(call) = self.newest_call {
            return Some(format!("the program {call}"));
        }
        let lack = backend::details_of(&self.manifest.platform)?.shortfall(self.driver_files)?;
        Some(format!("{} {lack}", self.path.display()))
    }
}

/// What `cache` holds of the results that the device of `manifest` has measured.
fn measured(cache: &Cache, manifest: &Manifest) -> impl Iterator<Item = Tuning> {
    let is_its_own = |other: &Manifest| {
        other.target == manifest.target
            && other.platform.device_names() == manifest.platform.device_names()
    };
    let tunings = cache.tunings(&manifest.build).into_iter();
    tunings.filter(move |(other, _)| is_its_own(other)).map(|(_, tuning)| tuning)
}

/// Serialises a path that may not be Unicode.
fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
