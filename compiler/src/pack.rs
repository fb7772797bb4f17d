//! Packing: uniting the lanes of one target and one build into a bundle.

use crate::compile::{Compiler, read_entry};
use crate::record::{Lane, Recorded};
use crate::target::Simulated;
use crate::{Error, backend};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_bundle::{
    BuildId, Bundle, CardSet, Code, Kernel, Key, Kind, Manifest, Platform, Writer,
};
use frozen_kernels_host::cache::{Cache, Shelf};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A bundle that was written.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// Where it is.
    #[serde(serialize_with = "crate::cli::lossy")]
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
}

impl Draft {
    /// An empty bundle for the platform of `manifest`.
    fn new(mut manifest: Manifest, compiler: &Compiler) -> Self {
        compiler.ptxas().inspect(|ptxas| manifest.platform.set_ptxas(ptxas.version()));
        Self {
            writer: Writer::new(manifest),
            compile_time: Duration::ZERO,
            assembly_time: Duration::ZERO,
        }
    }

    /// Adds the `wanted` kernels of a shelf for `cards`, and returns what they took to assemble.
    fn add_shelf(
        &mut self,
        (cache, shelf): (&Cache, &Shelf),
        cards: CardSet,
        wanted: impl Fn(&Key) -> bool,
        compiler: &Compiler,
    ) -> Duration {
        let mut assembly_time = Duration::ZERO;
        for key in shelf.keys().filter(wanted) {
            let Some((kernel, _)) = read_entry(cache, shelf, key) else { continue };
            // What only a witness launched was not compiled, and is not wanted.
            let Some(compiled) = compiler.result(&kernel) else { continue };
            assembly_time += compiled.assembly_time;
            let portable = Code { blob: compiled.portable, ..kernel.portable };
            let kernel = Kernel {
                portable,
                machine: compiled.machine,
                resources: compiled.resources,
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

    /// The bundle of a simulated target. It takes no tuning result: those timings were made up.
    pub fn simulated(
        target: &Simulated,
        build: &BuildId,
        lanes: &[(&Lane, &Recorded)],
        compiler: &Compiler,
    ) -> Option<Self> {
        let cards: Vec<_> = target.cards.iter().cloned().chain(target.witness()).collect();
        let shelf_of = |lane: &Lane| {
            lane.spool.shelves(build).into_iter().find(|s| lane.backend.owns(&s.manifest.platform))
        };
        let mut manifest = lanes.iter().find_map(|(lane, _)| shelf_of(lane))?.manifest;
        manifest.target = target.name.clone();
        if let Platform::Cuda(platform) = &mut manifest.platform {
            platform.cards = cards.iter().map(|spec| spec.card()).collect();
        }
        let mut draft = Self::new(manifest, compiler);
        for (lane, recorded) in lanes.iter().rev() {
            let Some((shelf, machine)) = shelf_of(lane).zip(lane.machine.as_ref()) else {
                continue;
            };
            let served =
                (0..cards.len()).filter(|&i| cards[i].sms == machine.cards[0].sms).collect();
            draft.assembly_time =
                draft.add_shelf((&lane.spool, &shelf), served, |_| true, compiler);
            draft.compile_time = recorded.compile_time;
            draft.add_rejected(recorded, &shelf, served);
        }
        if lanes.len() > 1 {
            draft.writer.generalise((0..cards.len()).collect());
        }
        draft.writer.keep_cards(target.cards.len());
        Some(draft)
    }

    /// The bundle of one shelf of real kernels, with what that device measured.
    pub fn of_shelf(
        cache: &Cache,
        shelf: &Shelf,
        needed: Option<&BTreeSet<Key>>,
        compiler: &Compiler,
    ) -> Self {
        let (mut draft, card) = (Self::new(shelf.manifest.clone(), compiler), CardSet::only(0));
        let wanted = |key: &Key| needed.is_none_or(|needed| needed.contains(key));
        draft.assembly_time = draft.add_shelf((cache, shelf), card, wanted, compiler);
        let Manifest { build, target, .. } = &shelf.manifest;
        let tunings = cache.tunings(build).into_iter().filter(|(measured, _)| {
            measured.target == *target
                && measured.platform.device_names() == shelf.manifest.platform.device_names()
        });
        tunings.for_each(|(_, tuning)| draft.writer.add_tuning(card, tuning));
        draft
    }

    /// The bundles of a lane that ran on real devices: one a device.
    pub fn attached(
        lane: &Lane,
        build: &BuildId,
        recorded: &Recorded,
        compiler: &Compiler,
    ) -> Result<Vec<Self>, Error> {
        let mut shelves = lane.spool.shelves(build);
        shelves.retain(|shelf| lane.backend.owns(&shelf.manifest.platform));
        let mut drafts = Vec::new();
        for shelf in shelves {
            let mut draft = Self::of_shelf(&lane.spool, &shelf, recorded.needed.as_ref(), compiler);
            draft.compile_time = recorded.compile_time;
            let driver_part = lane.backend.pack_driver_part(&mut draft.writer, &lane.spool);
            driver_part.map_err(Error::bundle(lane.spool.dir()))?;
            draft.add_rejected(recorded, &shelf, CardSet::only(0));
            drafts.push(draft);
        }
        Ok(drafts)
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

    pub fn save(self, path: &Path) -> Result<Packed, Error> {
        let bundle = self
            .writer
            .save(path)
            .and_then(|()| Bundle::open(path))
            .map_err(Error::bundle(path))?;
        Ok(Packed {
            compile_seconds: self.compile_time.as_secs_f64(),
            assembly_seconds: self.assembly_time.as_secs_f64(),
            ..Packed::of(path, &bundle)
        })
    }
}

impl Packed {
    pub(crate) fn of(path: &Path, bundle: &Bundle) -> Self {
        let count = |kind| bundle.entries(kind).count() as u64;
        let manifest = bundle.manifest().clone();
        Self {
            path: path.to_owned(),
            bytes: bundle.size(),
            kernels: count(Kind::KERNEL),
            tunings: count(Kind::TUNING),
            driver_files: count(Kind::DRIVER_FILE),
            oldest_driver: manifest.platform.oldest_driver(),
            manifest,
            compile_seconds: 0.0,
            assembly_seconds: 0.0,
        }
    }

    /// What the bundle lacks, and what to do about it.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let (path, backend) = (self.path.display(), backend::of(&self.manifest.platform)?);
        (self.driver_files == 0 && !backend.uses_toolkit()).then(|| {
            format!(
                "{path} holds no driver cache, so the driver will still compile at a cold start"
            )
        })
    }
}
