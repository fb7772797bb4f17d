//! HIP, with CubeCL's LLVM compiler, which makes the final machine code itself.

mod cards;

use super::interface::{
    Backend, Codec, Measured, Setting, Table, ThroughputTable, distinct, distinct_models,
};
use super::maths::Maths;
use crate::adapter::Peaks;
use crate::matching::Image;
use crate::system::{lock, warn};
use frozen_kernels_bundle::hip::{self, Arch, Compiler};
use frozen_kernels_bundle::{Card, Device, Platform};
use frozen_kernels_host::cache::Partition;
use frozen_kernels_host::device_libs;
use frozen_kernels_host::probe::hip::Runtime;
use std::collections::BTreeSet;
use std::sync::Mutex;

/// CubeCL lays out the matrices of all cards as those of the first that was opened.
const MIXED_CARDS: &str = "it opens a card of RDNA 4 and one of another generation, and CubeCL \
    compiles for both as for the first. Choose one with HIP_VISIBLE_DEVICES";

/// What an adapter adds for HIP.
pub trait HipCodec: Codec {
    /// The namespace of a card's kernels, which holds its modes.
    fn namespace(&self, device: &hip::Device) -> String;

    /// The architecture of a namespace that the codec owns.
    fn arch_of(&self, namespace: &str) -> Option<Arch>;

    /// The name of a tuner's table for another card, if it holds a card's name.
    fn table_of(&self, namespace: &str, device: &hip::Device) -> Option<String>;

    /// The namespace of a card's throughputs.
    fn throughput_namespace(&self, device: &hip::Device) -> String;
}

pub struct Hip {
    codec: &'static dyn HipCodec,
    device_libs: Maths,
    has_bundles: bool,
    /// The architectures that the program is known to have opened.
    opened: Mutex<BTreeSet<Arch>>,
}

fn arch_of(platform: &Platform) -> Option<Arch> {
    match platform {
        Platform::Hip(platform) if platform.compiler == Compiler::Llvm => Some(platform.arch),
        _ => None,
    }
}

/// Whether a code object names this architecture, in the low byte of its `e_flags`.
fn is_for(code: &[u8], arch: Arch) -> bool {
    const FLAGS: usize = 48;
    code.starts_with(b"\x7fELF") && arch.elf_machine().is_none_or(|it| code.get(FLAGS) == Some(&it))
}

impl Hip {
    pub fn new(codec: &'static dyn HipCodec) -> Self {
        let device_libs = Maths::new(&device_libs::LIBRARY);
        Self { codec, device_libs, has_bundles: false, opened: Mutex::default() }
    }

    fn is_in_use(&self, open: &[String]) -> bool {
        cards::are_listed() || open.iter().any(|name| self.codec.owns(name))
    }
}

impl Backend for Hip {
    fn codec(&self) -> &dyn Codec {
        self.codec
    }

    fn is_cheap_to_log(&self, platform: &Platform) -> bool {
        arch_of(platform).is_some()
    }

    fn has_driver(&self) -> bool {
        cards::count() > 0
    }

    fn prepare(&mut self, setting: &Setting) {
        self.device_libs.prepare(setting);
        let mut platforms = setting.bundles.ours().map(|(_, bundle)| &bundle.manifest().platform);
        self.has_bundles = platforms.any(|platform| arch_of(platform).is_some());
    }

    fn prepare_to_record(&mut self, _: &Setting) {
        self.device_libs.prepare_to_record();
    }

    /// None until the program has opened a card, and then those of all cards.
    fn tables(&self, open: &[String], _: &[&Platform]) -> BTreeSet<Table> {
        lock(&self.opened).extend(open.iter().filter_map(|name| self.codec.arch_of(name)));
        let cards = self.is_in_use(open).then(cards::all).into_iter().flatten();
        cards
            .map(|(_, it)| Table { namespace: self.codec.namespace(it), properties: None })
            .collect()
    }

    fn awaits_a_device(&self) -> bool {
        self.has_bundles && !cards::are_listed() && self.has_driver()
    }

    fn serves(&self, table: &Table, platform: &Platform) -> bool {
        arch_of(platform).is_some_and(|arch| self.codec.arch_of(&table.namespace) == Some(arch))
    }

    fn devices(&self, table: &Table) -> Vec<Device> {
        let users = cards::all().filter(|(_, card)| self.codec.namespace(card) == table.namespace);
        distinct(users.map(|(_, card)| Device::Hip(card.clone())))
    }

    fn asking_device(&self, table: &Table) -> Option<Device> {
        if let Ok([only]) = <[_; 1]>::try_from(self.devices(table)) {
            return Some(only);
        }
        let card = cards::current().filter(|card| self.codec.namespace(card) == table.namespace)?;
        Some(Device::Hip(card.clone()))
    }

    fn is_shared(&self, table: &Table) -> bool {
        self.devices(table).len() > 1
    }

    fn may_share_tables(&self, open: &[String]) -> bool {
        if !self.is_in_use(open) {
            return cards::may_be_unlike();
        }
        let are_unlike =
            |a: &hip::Device, b: &hip::Device| a.target_id() == b.target_id() && a != b;
        cards::all().any(|(_, a)| cards::all().any(|(_, b)| are_unlike(a, b)))
    }

    /// No trial is made, since a runtime that refuses the code would refuse the same bytes from JIT.
    fn accepts(&self, device: &Device, image: &Image, _: bool) -> bool {
        let is_sound = matches!(device, Device::Hip(device) if is_for(&image.code, device.arch));
        if !is_sound {
            warn::once(&format!(
                "a bundle for {device} holds code for another architecture, which is not used. \
                 Freeze the program again"
            ));
        }
        is_sound
    }

    fn awaits_compilations(&self) -> bool {
        self.device_libs.awaits_compilations() && self.has_driver()
    }

    fn before_compiling(&self, _: &Table) {
        self.device_libs.before_compiling();
    }

    fn why_not_to_keep(&self, table: &Table) -> Option<&'static str> {
        let mut opened = lock(&self.opened);
        opened.extend(self.codec.arch_of(&table.namespace));
        let is_mixed =
            opened.iter().any(|it| it.is_rdna_4()) && opened.iter().any(|it| !it.is_rdna_4());
        is_mixed.then_some(MIXED_CARDS)
    }

    fn own_partition(&self, partition: Partition) -> Partition {
        self.device_libs.own_partition(partition)
    }

    fn trusts(&self, partition: &Partition) -> bool {
        arch_of(&partition.manifest.platform).is_none() || self.device_libs.trusts(partition)
    }

    fn device_count(&self) -> usize {
        cards::count().max(1)
    }

    fn tuned_devices(&self, measured: &Measured, _: &[String]) -> Vec<Device> {
        let meant = cards::all().filter(|(ordinal, it)| measured.may_mean(*ordinal, &it.card));
        distinct_models(meant.map(|(_, card)| Device::Hip(card.clone())))
    }

    fn started_devices(&self) -> Vec<Device> {
        if cards::may_be_listed() {
            self.tuned_devices(&Measured::Somewhere, &[])
        } else {
            Vec::new()
        }
    }

    fn runs(&self, device: &Device) -> bool {
        matches!(device, Device::Hip(_))
    }

    /// The name holds the card's modes too, which its host chooses.
    fn tables_of(&self, namespace: &str, platform: &Platform, index: usize) -> Vec<String> {
        let Platform::Hip(hip::Platform { arch, cards, .. }) = platform else { return Vec::new() };
        let Some(card) = cards.get(index) else { return Vec::new() };
        let in_modes = |modes: &str| {
            let card = Card { modes: modes.into(), ..card.clone() };
            self.codec.table_of(namespace, &hip::Device::new(*arch, card))
        };
        arch.modes().iter().copied().chain([&*card.modes]).filter_map(in_modes).collect()
    }

    fn throughput_tables(&self) -> Vec<ThroughputTable> {
        let table = |(_, card): (usize, &hip::Device)| ThroughputTable {
            name: self.codec.throughput_namespace(card),
            device: Device::Hip(card.clone()),
            peaks: Peaks::UNKNOWN,
        };
        cards::all().map(table).collect()
    }

    fn makes_up_timings(&self, device: &Device) -> bool {
        self.runs(device) && Runtime::get().is_some_and(Runtime::is_stand_in)
    }

    fn absent_after(&self, panic: &str) -> Option<&'static str> {
        let signs = [
            "HIP runtime is unavailable",
            "the driver could not describe device",
            "NoSuchDevice { runtime: Hip, available: 0",
        ];
        signs.iter().any(|sign| panic.contains(sign)).then_some("hip")
    }
}

#[test]
fn code_is_taken_only_for_the_architecture_that_it_names() {
    let mut code = [b"\x7fELF".as_slice(), &[0; 60]].concat();
    code[48] = 0x4c;
    assert_eq!(
        ["gfx942", "gfx90a"].map(|arch| is_for(&code, arch.parse().unwrap())),
        [true, false]
    );
    assert!(!is_for(&code[..40], "gfx942".parse().unwrap()));
}
