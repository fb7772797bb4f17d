//! What every back end answers.

use crate::adapter::Peaks;
use crate::find::Bundles;
use crate::matching::{Form, Image};
use frozen_kernels_bundle::{
    Blob, BuildId, Card, Code, Device, Effort, Error, Kernel, Key, Platform,
};
use frozen_kernels_host::cache::{Cache, Partition};
use frozen_kernels_host::report::Report;
use frozen_kernels_host::session::Origin;
use std::collections::BTreeSet;
use std::sync::Arc;

/// A place in CubeCL's store where one kind of device looks for its kernels.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub namespace: String,
    /// The part of the key that stands for the device's properties, where there is one.
    pub properties: Option<[u8; 8]>,
}

/// A kernel as CubeCL stored it.
pub struct Compiled {
    pub table: Table,
    pub key: Key,
    /// Its function, with the element types.
    pub name: String,
    pub entry_point: String,
    /// The value without its code.
    pub launch: Vec<u8>,
    pub portable: Vec<u8>,
    /// What the driver made of that, where CubeCL stores it.
    pub machine: Option<Vec<u8>>,
}

/// What the name of a table of tuning results says of the device that they are about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Measured {
    Somewhere,
    AtOrdinal(usize),
    /// Of the name, only letters and digits count. `units` are SMs or cores, or 0.
    OnModel {
        name: String,
        units: u32,
    },
}

impl Measured {
    /// Whether the table may be about `card`, which is attached at `ordinal`.
    pub(super) fn may_mean(&self, ordinal: usize, card: &Card) -> bool {
        match self {
            Self::Somewhere => true,
            Self::AtOrdinal(meant) => *meant == ordinal,
            Self::OnModel { units, .. } => *units == card.sm_count && self.may_be_named(&card.name),
        }
    }

    pub(super) fn may_be_named(&self, attached: &str) -> bool {
        let letters =
            |name: &str| String::from_iter(name.matches(|c: char| c.is_ascii_alphanumeric()));
        match self {
            Self::OnModel { name, .. } => letters(name) == letters(attached),
            _ => true,
        }
    }
}

/// A table in which CubeCL may look for a device's throughputs.
pub struct ThroughputTable {
    pub name: String,
    pub device: Device,
    pub peaks: Peaks,
}

/// How an adapter's CubeCL files the kernels of one back end.
pub trait Codec: Send + Sync {
    /// Whether the namespace holds this back end's kernels.
    fn owns(&self, namespace: &str) -> bool;

    /// If the namespace shows that this back end's kernels cannot be frozen: why, and what to do.
    fn objection(&self, _namespace: &str) -> Option<String> {
        None
    }

    /// Whom the tuning results in `namespace` are about, if it names this back end.
    fn measured(&self, namespace: &str) -> Option<Measured>;

    /// Whether CubeCL itself turns to portable code if the driver refuses machine code, given both.
    fn falls_back(&self) -> bool {
        false
    }

    /// The store's key for a kernel.
    fn key(&self, table: &Table, key: Key) -> Vec<u8>;

    /// Takes an entry apart. `None` if it is not laid out as expected.
    fn read(&self, table: &Table, key: &[u8], value: &[u8]) -> Option<Compiled>;

    /// The most bytes that a value takes, with this many of launch data and of code.
    fn room(&self, launch: usize, code: usize) -> usize;

    /// Puts a value together again at the start of `out`, around any image of the kernel.
    fn write(&self, image: &Image, out: &mut [u8]) -> Option<()>;

    /// Writes a valid value that no compiled kernel equals. Only tables that can be shared need it.
    fn write_nothing(&self, _out: &mut [u8]) -> Option<()> {
        None
    }
}

/// What a back end may draw on.
pub struct Setting<'a> {
    pub(crate) build: &'a BuildId,
    pub(crate) bundles: Arc<Bundles>,
    pub(crate) cache: Option<Arc<Cache>>,
    /// Whether somebody chose the cache's folder.
    pub(crate) is_cache_chosen: bool,
    /// Whether the tool looks on, and must learn of all that a driver compiles.
    pub(crate) is_observed: bool,
    pub(crate) hands_over_machine_code: bool,
}

/// One way of running kernels. It opens no device that the program would not.
pub trait Backend: Send + Sync {
    fn codec(&self) -> &dyn Codec;

    /// Whether it owns `platform`, and CubeCL can log what it compiles there without slowing down.
    fn is_cheap_to_log(&self, _platform: &Platform) -> bool {
        false
    }

    /// Whether this machine may run it, as far as that is known without starting its driver.
    fn has_driver(&self) -> bool {
        true
    }

    /// Called once, before the program opens a device.
    fn prepare(&mut self, _setting: &Setting) {}

    /// Called in place of [`Self::prepare`] in a recording, whose spool is the cache.
    fn prepare_to_record(&mut self, _setting: &Setting) {}

    /// The tables in which kernels for `platforms` may be asked for, given the `open` namespaces.
    fn tables(&self, open: &[String], platforms: &[&Platform]) -> BTreeSet<Table>;

    /// Whether kernels for `platform` belong in `table`.
    fn serves(&self, table: &Table, platform: &Platform) -> bool;

    /// The kinds of attached device that use `table`.
    fn devices(&self, table: &Table) -> Vec<Device>;

    /// The device of a program that has launched a kernel and opened no table, if it is this back end's.
    fn device_without_a_table(&self) -> Option<Device> {
        None
    }

    /// Whether its devices may run kernels that CubeCL does not store.
    fn may_store_nothing(&self, _device: &Device) -> bool {
        false
    }

    /// The device whose thread is reading `table`.
    fn asking_device(&self, table: &Table) -> Option<Device>;

    /// Whether devices that may need different code read `table` under the same keys.
    fn is_shared(&self, _table: &Table) -> bool {
        false
    }

    /// Whether a table is shared, or may be once the program opens a device.
    fn may_share_tables(&self, _open: &[String]) -> bool {
        false
    }

    /// The images that the driver is offered first.
    fn form(&self) -> Form {
        Form::Best
    }

    /// Makes `image` what this machine's driver would have been handed by JIT, if it is not.
    fn adapt(&self, _image: &mut Image) {}

    /// Called just before CubeCL gets `image` for the asking device. False if its driver refuses it.
    /// A refusal in a benchmark would only cost a candidate.
    fn accepts(&self, _device: &Device, _image: &Image, _is_benchmark: bool) -> bool {
        true
    }

    /// Called once CubeCL has got a kernel from a bundle or the disk cache.
    fn note_loaded(&self, _origin: Origin) {}

    /// Whether a bundle holds kernels whose table cannot be told before the program opens its device.
    fn awaits_a_device(&self) -> bool {
        false
    }

    /// Whether [`Self::before_compiling`] has anything to do.
    fn awaits_compilations(&self) -> bool {
        false
    }

    /// Called before CubeCL compiles a kernel for `table`.
    fn before_compiling(&self, _table: &Table) {}

    /// Why what has just been compiled for `table` may be wrong for any other process, and what to do.
    fn why_not_to_keep(&self, _table: &Table) -> Option<&'static str> {
        None
    }

    /// The disk cache's form of a kernel that has just been compiled.
    fn to_keep(&self, compiled: Compiled) -> Result<Kernel, Error> {
        let portable = Code::new(Blob::compress(&compiled.portable, Effort::Fast)?);
        Ok(Kernel::new(compiled.name, compiled.launch, portable))
    }

    /// Narrows a device's partition to what this process compiles with.
    fn own_partition(&self, partition: Partition) -> Partition {
        partition
    }

    /// False for a partition that was compiled with something other than this process would use.
    fn trusts(&self, _partition: &Partition) -> bool {
        true
    }

    /// How many devices there may be, as far as that is known without starting the driver.
    fn device_count(&self) -> usize {
        1
    }

    /// The devices that tuning results may be about, given the store's `namespaces`.
    fn tuned_devices(&self, measured: &Measured, namespaces: &[String]) -> Vec<Device>;

    /// Its models of device, if it can tell without a table that the program has started its driver.
    fn started_devices(&self) -> Vec<Device> {
        Vec::new()
    }

    /// Whether `device` is this back end's.
    fn runs(&self, device: &Device) -> bool;

    /// The names that the same table may have for the card at `index` of `platform`, if its name holds
    /// a card's.
    fn tables_of(&self, _namespace: &str, _platform: &Platform, _index: usize) -> Vec<String> {
        Vec::new()
    }

    /// The tables of its devices' throughputs. Asked only once the program has opened one of them.
    fn throughput_tables(&self) -> Vec<ThroughputTable> {
        Vec::new()
    }

    /// Whether `device` is this back end's, and only pretends to run kernels.
    fn makes_up_timings(&self, _device: &Device) -> bool {
        false
    }

    /// Names the fault, if a panic with this message leaves the program waiting for ever.
    fn hang_after(&self, _panic: &str) -> Option<&'static str> {
        None
    }

    /// Its name for the tool, if a panic with this message means that it has no device.
    fn absent_after(&self, _panic: &str) -> Option<&'static str> {
        None
    }

    /// Waits until the driver has written all that it compiled, so that the report is exact.
    fn wait_for_driver(&self) {}

    /// Called at exit.
    fn finish(&self) {}

    /// Adds this back end's part to the report.
    fn report(&self, _report: &mut Report) {}
}

/// `devices` without repeats.
pub(super) fn distinct(devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
    first_of_each(devices, Device::eq)
}

/// The first of each model among `devices`. One model's measurements hold whatever its memory.
pub(super) fn distinct_models(devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
    first_of_each(devices, |a, b| a.platform().was_made_on(b))
}

fn first_of_each(
    devices: impl IntoIterator<Item = Device>,
    are_alike: impl Fn(&Device, &Device) -> bool,
) -> Vec<Device> {
    let mut kinds = Vec::new();
    for device in devices {
        if !kinds.iter().any(|kind| are_alike(kind, &device)) {
            kinds.push(device);
        }
    }
    kinds
}
