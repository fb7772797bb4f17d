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
    BuildId, Bundle, CardSet, Code, Entry, Kernel, Kind, Manifest, Reads, Tuning, Writer, slug,
};
use frozen_kernels_host::cache::{Cache, Shelf};
use frozen_kernels_host::ownership;
use serde::Serialize;
use std::collections::BTreeMap;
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
    /// Whether every named card launched the same kernels, so that other cards lack none either.
    #[serde(skip)]
    pub(crate) is_complete_for_other_cards: bool,
    /// The kernels that read something of their card which is not known of it, and what that is.
    #[serde(skip)]
    left_to_jit: BTreeMap<String, Reads>,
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
    fn new(mut manifest: Manifest, is_simulated: bool, modules: &Modules) -> Self {
        modules.toolchains.of(&manifest.platform).sign(&mut manifest.platform);
        Self {
            writer: Writer::new(manifest),
            compile_time: Duration::ZERO,
            assembly_time: Duration::ZERO,
            newest_call: None,
            is_simulated,
        }
    }

    /// Adds the kernels of a shelf, each for the cards that `cards_for` gives for what it read.
    /// Returns what they took to assemble.
    fn add_stock(
        &mut self,
        stock: &Stock,
        cards_for: impl Fn(&Reads) -> CardSet,
        modules: &Modules,
    ) -> Duration {
        let mut assembly_time = Duration::ZERO;
        for (key, kernel) in stock.kernels(stock.keys()) {
            let Some(finished) = modules.result(&kernel) else { continue };
            let (cards, name) = (cards_for(&kernel.reads), &kernel.name);
            match finished.refusal {
                // No driver has loaded this code. One that refused it would fail the launch, where
                // JIT might have succeeded.
                Some(refusal) if self.is_simulated => {
                    modules.warn(format!(
                        "{name} is left out, and will be compiled when it is launched: {refusal}. \
                         Freeze with a newer --driver or another ptxas"
                    ));
                    self.writer.add_unassembled(key, cards);
                    continue;
                }
                Some(refusal) => modules.warn(format!(
                    "{name} keeps its PTX alone, for the driver to compile: {refusal}"
                )),
                None => {}
            }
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

    /// Adds what a lane on the stand-in has recorded, for those of the target's cards that it
    /// `stands_for`. Each gets the kernels that could not tell it from the lane's card.
    fn add_lane(
        &mut self,
        lane: &Lane,
        build: &BuildId,
        stands_for: &[(usize, &CardSpec)],
        modules: &Modules,
    ) {
        let Some((stock, recorded)) = lane.stocks(build).pop().zip(lane.recorded(build)) else {
            return;
        };
        let cards_for = |reads: &Reads| {
            let is_alike = |card| lane.card().is_some_and(|own| own.looks_like(card, reads));
            stands_for.iter().filter(|(_, card)| is_alike(card)).map(|(index, _)| *index).collect()
        };
        self.assembly_time = self.add_stock(&stock, cards_for, modules);
        self.compile_time = recorded.compile_time;
        self.newest_call = self.newest_call.max(recorded.newest_call);
        self.add_rejected(recorded, &stock.shelf, cards_for(&Reads::default()));
    }

    /// The bundle of a simulated target. Its only tuning results are the profile's, since the
    /// stand-in's timings are made up.
    pub fn simulated(
        target: &Simulated,
        build: &BuildId,
        lanes: &[&Lane],
        profile: &Profile,
        modules: &Modules,
    ) -> Option<Self> {
        let mut manifest = lanes.iter().find_map(|lane| lane.spool.of(build).pop())?.shelf.manifest;
        manifest.target = target.name.clone();
        name_cards(&mut manifest.platform, target.cards.iter().map(CardSpec::real_card));
        let with_role = |role| Vec::from_iter(lanes.iter().filter(|lane| lane.role == role));
        let (untuned, cards) = (with_role(Role::Untuned), || target.cards.iter().enumerate());

        let mut draft = Self::new(manifest, true, modules);
        let recorded_as = Vec::from_iter(untuned.iter().filter_map(|lane| lane.card()));
        for lane in untuned.iter().rev() {
            let is_its = |card| most_like(card, &recorded_as, target) == lane.card();
            let stands_for = Vec::from_iter(cards().filter(|(_, card)| is_its(card)));
            draft.add_lane(lane, build, &stands_for, modules);
        }
        if target.is_architecture {
            draft.writer.generalise();
        }
        for lane in with_role(Role::Tuned) {
            let own = Vec::from_iter(cards().filter(|(_, card)| lane.card() == Some(card)).take(1));
            draft.add_lane(lane, build, &own, modules);
            let own = own.iter().map(|(index, _)| *index).collect();
            let tunings = lane.recorded(build).map(|recorded| recorded.races.to_ship(profile));
            tunings.into_iter().flatten().for_each(|tuning| draft.writer.add_tuning(own, tuning));
        }
        Some(draft)
    }

    /// The bundle of one device's shelves of real kernels, with what it measured.
    pub fn of_device(stocks: &[Stock], modules: &Modules) -> Self {
        let manifest = &stocks[0].shelf.manifest;
        let mut draft = Self::new(manifest.clone(), false, modules);
        let add = |stock| draft.add_stock(stock, |_| CardSet::only(0), modules);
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
            let mut manifest = Manifest { target, ..manifest.clone() };
            if !lane.venue.is_real() {
                manifest.platform = manifest.platform.without_memory();
            }
            let mut draft = Self::new(manifest, false, modules);
            tunings.into_iter().for_each(|tuning| draft.writer.add_tuning(card, tuning));
            if let Some(stock) = stock {
                draft.assembly_time = draft.add_stock(stock, |_| card, modules);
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
        if let (Ok(new), Ok(old)) = (std::fs::File::open(&file), path.metadata()) {
            // Whoever may write to the folder may replace a bundle, whoever owns it.
            let _ = ownership::inherit(&new, &old);
        }
        let bundle = bundle.map_err(Error::bundle(path))?;
        Ok(Self { left_to_jit: left_to_jit(&bundle), ..Self::of(path, &bundle) })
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
            is_complete_for_other_cards: bundle
                .entries(Kind::KERNEL)
                .all(|entry| entry.cards.meets(CardSet::OTHERS) && bundle.is_for_all_named(&entry)),
            left_to_jit: BTreeMap::new(),
            newest_call: None,
            manifest,
            compile_seconds: 0.0,
            assembly_seconds: 0.0,
        }
    }

    /// Says which kernels no device can be given, and what to do about it.
    pub(crate) fn unusable_kernels(&self) -> Option<String> {
        let (name, reads) = self.left_to_jit.first_key_value()?;
        let which = match self.left_to_jit.len() - 1 {
            0 => name.clone(),
            more => format!("{name} and {more} more"),
        };
        Some(format!(
            "{} leaves {which} to JIT: the code may depend on the card's {reads}, which is not known \
             for every card of this target. Freeze on the card with --target cuda or --target vulkan, \
             or pass such values to the kernel as arguments",
            self.path.display()
        ))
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

/// The card among `recorded` that stands for `card`: itself, or the nearest with its number of SMs.
/// An architecture that was recorded as one card has that stand for all.
fn most_like<'a>(
    card: &CardSpec,
    recorded: &[&'a CardSpec],
    target: &Simulated,
) -> Option<&'a CardSpec> {
    let distance = |other: &CardSpec| {
        (other != card, other.name != card.name, other.l2_cache != card.l2_cache)
    };
    let twins = recorded.iter().filter(|other| other.sms == card.sms);
    let only = recorded.first().filter(|_| target.is_architecture);
    twins.min_by_key(|other| distance(other)).or(only).copied()
}

/// By name, the kernels that read something which the bundle does not know of one of their cards.
fn left_to_jit(bundle: &Bundle) -> BTreeMap<String, Reads> {
    let platform = &bundle.manifest().platform;
    let unknown_to = |entry: Entry| {
        let Kernel { name, reads, .. } = bundle.kernel(&entry).ok()?;
        let mut unknown = entry.cards.indices().map(|card| platform.unknown(card, &reads));
        Some((name, unknown.find(|reads| !reads.is_empty())?))
    };
    bundle.entries(Kind::KERNEL).filter_map(unknown_to).collect()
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
