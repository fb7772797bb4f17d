//! CUDA, with CubeCL's LLVM compiler.

mod cards;
mod peaks;
mod refusal;

use super::interface::{
    Backend, Codec, Compiled, Measured, Setting, Table, ThroughputTable, distinct, distinct_models,
};
use super::maths::Maths;
use super::stand_in;
use crate::matching::{Form, Image};
use crate::system::warn;
use frozen_kernels_bundle::cuda::{Arch, Card, Compiler, PtxVersion};
use frozen_kernels_bundle::{Blob, Code, Device, DriverVersion, Effort, Error, Kernel, Platform};
use frozen_kernels_host::cache::Partition;
use frozen_kernels_host::libdevice;
use frozen_kernels_host::probe::cuda::{Attached, Driver};
use frozen_kernels_host::report::Report;
use refusal::Refusal;
use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// What an adapter adds for CUDA.
pub trait CudaCodec: Codec {
    /// The namespace of a card's kernels under a driver.
    fn namespace(&self, arch: Arch, driver: DriverVersion) -> String;

    /// The architecture of a namespace that the codec owns.
    fn arch_of(&self, namespace: &str) -> Option<Arch>;

    /// The name of a tuner's table for another card, if it holds a card's name.
    fn table_of(&self, namespace: &str, arch: Arch, card: &Card) -> Option<String>;

    /// The namespace of a card's throughputs.
    fn throughput_namespace(&self, card: &Attached) -> String;

    /// The entry point that a kernel's launch data names.
    fn entry_point(&self, launch: &[u8]) -> Option<CString>;
}

pub struct Cuda {
    codec: &'static dyn CudaCodec,
    /// Whether the disk cache gets the cubin, where CubeCL has made one.
    keeps_cubins: bool,
    libdevice: Maths,
    handed_as_ptx: AtomicU64,
    /// Whether the driver has taken the last cubin that was tried.
    takes_cubins: AtomicBool,
}

fn arch_of(platform: &Platform) -> Option<Arch> {
    match platform {
        Platform::Cuda(platform) if platform.compiler == Compiler::Llvm => Some(platform.arch),
        _ => None,
    }
}

impl Cuda {
    pub fn new(codec: &'static dyn CudaCodec) -> Self {
        Self {
            codec,
            keeps_cubins: false,
            libdevice: Maths::new(&libdevice::LIBRARY),
            handed_as_ptx: 0.into(),
            takes_cubins: false.into(),
        }
    }

    /// Has the asking device's driver load verified machine code, and says why it refuses.
    fn try_cubin(&self, image: &Image) -> Result<(), Refusal> {
        let driver = Driver::get().ok_or(Refusal::NoDriver)?;
        let entry_point = self.codec.entry_point(&image.launch).ok_or(Refusal::NoEntryPoint)?;
        // SAFETY: the image has passed its checksum, and CubeCL would load the same bytes.
        let tried = unsafe { driver.try_load(&image.code, &entry_point) };
        self.takes_cubins.store(tried.is_ok(), Ordering::Relaxed);
        tried.map_err(Refusal::Status)
    }
}

impl Backend for Cuda {
    fn codec(&self) -> &dyn Codec {
        self.codec
    }

    fn is_cheap_to_log(&self, platform: &Platform) -> bool {
        arch_of(platform).is_some()
    }

    fn has_driver(&self) -> bool {
        Driver::get().is_some()
    }

    fn prepare(&mut self, setting: &Setting) {
        self.libdevice.prepare(setting);
        self.keeps_cubins = setting.hands_over_machine_code;
    }

    fn prepare_to_record(&mut self, _: &Setting) {
        self.libdevice.prepare_to_record();
    }

    fn tables(&self, open: &[String], platforms: &[&Platform]) -> BTreeSet<Table> {
        let mut namespaces = Vec::from_iter(open.iter().filter(|n| self.codec.owns(n)).cloned());
        let opened = namespaces.iter().filter_map(|name| self.codec.arch_of(name));
        let mut archs = Vec::from_iter(opened.chain(platforms.iter().filter_map(|p| arch_of(p))));
        if !archs.is_empty()
            && let Some(driver) = cards::driver_version()
        {
            // A card that the program opens later must find its table filled.
            if let Some(cards) = cards::all() {
                archs = cards.iter().map(|card| card.arch).collect();
            }
            namespaces.extend(archs.into_iter().map(|arch| self.codec.namespace(arch, driver)));
        }
        namespaces.into_iter().map(|namespace| Table { namespace, properties: None }).collect()
    }

    fn serves(&self, table: &Table, platform: &Platform) -> bool {
        arch_of(platform).is_some_and(|arch| self.codec.arch_of(&table.namespace) == Some(arch))
    }

    fn devices(&self, table: &Table) -> Vec<Device> {
        let Some(arch) = self.codec.arch_of(&table.namespace) else { return Vec::new() };
        let cards = cards::all().unwrap_or_default().iter().filter(|card| card.arch == arch);
        distinct(cards.filter_map(cards::device))
    }

    /// Cards of one architecture share a table, but each has a thread with its context current.
    fn asking_device(&self, table: &Table) -> Option<Device> {
        if let Ok([only]) = <[_; 1]>::try_from(self.devices(table)) {
            return Some(only);
        }
        let arch = self.codec.arch_of(&table.namespace)?;
        cards::device(&Driver::get()?.current_card().filter(|card| card.arch == arch)?)
    }

    fn is_shared(&self, table: &Table) -> bool {
        self.devices(table).len() > 1
    }

    fn may_share_tables(&self, open: &[String]) -> bool {
        let is_in_use = open.iter().any(|name| self.codec.owns(name));
        let Some(cards) = is_in_use.then(cards::all).flatten() else {
            return cards::count() > 1;
        };
        let are_unlike = |a: &Attached, b: &Attached| a.arch == b.arch && a.card != b.card;
        cards.iter().any(|a| cards.iter().any(|b| are_unlike(a, b)))
    }

    fn form(&self) -> Form {
        if self.codec.falls_back() || stand_in::executes() {
            Form::BestWithSource
        } else {
            Form::Best
        }
    }

    /// JIT declares the newest PTX that the driver loads. A freeze declares the oldest, in which an
    /// instruction of the kernel may not exist yet, and with `--ptx-only` nothing has tested that.
    fn adapt(&self, image: &mut Image) {
        let newest = cards::driver_version().and_then(DriverVersion::newest_ptx);
        if let Some(newest) = newest.filter(|_| image.is_portable)
            && PtxVersion::of(&image.code).is_some_and(|declared| declared < newest)
        {
            image.code = newest.declared_in(&image.code);
        }
    }

    /// A trial loads a cubin once more, so one is made only where a refusal could stop the program.
    /// Until the driver has taken a cubin all are tried, which finds one that refuses them all.
    fn accepts(&self, device: &Device, image: &Image, is_benchmark: bool) -> bool {
        let may_be_refused = is_benchmark || (self.codec.falls_back() && image.source.is_some());
        let needs_trial = !(may_be_refused && self.takes_cubins.load(Ordering::Relaxed));
        if image.is_portable {
            self.handed_as_ptx.fetch_add(1, Ordering::Relaxed);
        } else if needs_trial && let Err(refusal) = self.try_cubin(image) {
            warn::of_miss(refusal.advice(), || {
                let advice = refusal.advice();
                format!(
                    "the driver of {device} refused a cubin ({refusal}), and gets its PTX to \
                     compile. {advice}"
                )
            });
            return false;
        }
        if let Some(source) = &image.source {
            stand_in::give_source(&image.code, source);
        }
        true
    }

    fn awaits_compilations(&self) -> bool {
        self.libdevice.awaits_compilations()
    }

    fn before_compiling(&self, table: &Table) {
        if self.awaits_compilations() && !self.devices(table).is_empty() {
            self.libdevice.before_compiling();
        }
    }

    fn to_keep(&self, compiled: Compiled) -> Result<Kernel, Error> {
        let code = |bytes: &[u8], oldest_driver| {
            Blob::compress(bytes, Effort::Fast).map(|blob| Code { blob, oldest_driver })
        };
        // Code of which we know no better is safe only from the driver on that has just loaded it.
        let running = cards::driver_version();
        let needed = PtxVersion::of(&compiled.portable).and_then(PtxVersion::oldest_driver);
        let portable = code(&compiled.portable, needed.or(running))?;
        let cubin = if self.keeps_cubins { compiled.machine } else { None };
        let machine = cubin.map(|cubin| code(&cubin, running)).transpose()?;
        Ok(Kernel { machine, ..Kernel::new(compiled.name, compiled.launch, portable) })
    }

    fn own_partition(&self, partition: Partition) -> Partition {
        self.libdevice.own_partition(partition)
    }

    fn trusts(&self, partition: &Partition) -> bool {
        arch_of(&partition.manifest.platform).is_none() || self.libdevice.trusts(partition)
    }

    fn device_count(&self) -> usize {
        cards::count().max(1)
    }

    fn tuned_devices(&self, measured: &Measured, _: &[String]) -> Vec<Device> {
        let attached = cards::all().unwrap_or_default().iter().enumerate();
        let meant = attached.filter(|(ordinal, it)| measured.may_mean(*ordinal, &it.card));
        distinct_models(meant.filter_map(|(_, card)| cards::device(card)))
    }

    fn started_devices(&self) -> Vec<Device> {
        self.tuned_devices(&Measured::Somewhere, &[])
    }

    fn runs(&self, device: &Device) -> bool {
        matches!(device, Device::Cuda(_))
    }

    fn tables_of(&self, namespace: &str, platform: &Platform, index: usize) -> Vec<String> {
        let Platform::Cuda(platform) = platform else { return Vec::new() };
        let table = |card| self.codec.table_of(namespace, platform.arch, card);
        Vec::from_iter(platform.cards.get(index).and_then(table))
    }

    fn throughput_tables(&self) -> Vec<ThroughputTable> {
        let table = |(ordinal, card)| {
            let (name, peaks) = (self.codec.throughput_namespace(card), peaks::of(card, ordinal));
            Some(ThroughputTable { name, device: cards::device(card)?, peaks })
        };
        (0..).zip(cards::all().unwrap_or_default()).filter_map(table).collect()
    }

    fn makes_up_timings(&self, device: &Device) -> bool {
        self.runs(device) && stand_in::is_in_use()
    }

    fn absent_after(&self, panic: &str) -> Option<&'static str> {
        let signs = [
            "Unable to dynamically load the \"cuda\"",
            "CUDA_ERROR_NO_DEVICE",
            "NoSuchDevice { runtime: Cuda, available: 0",
        ];
        signs.iter().any(|sign| panic.contains(sign)).then_some("cuda")
    }

    fn report(&self, report: &mut Report) {
        report.driver.ptx = self.handed_as_ptx.load(Ordering::Relaxed);
    }
}
