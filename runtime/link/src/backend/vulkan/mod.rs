//! Vulkan, with CubeCL's SPIR-V compiler.

mod driver_cache;

use super::interface::{Backend, Codec, Measured, Setting, Table, distinct};
use driver_cache::DriverCache;
use frozen_kernels_bundle::vulkan::{self, Properties};
use frozen_kernels_bundle::{Device, Platform};
use frozen_kernels_host::probe;
use frozen_kernels_host::report::Report;
use std::collections::BTreeSet;
use std::sync::OnceLock;

/// What an adapter adds for Vulkan.
pub trait VulkanCodec: Codec {
    /// The namespace of a device's kernels.
    fn namespace(&self, device: &vulkan::Device) -> String;
}

pub struct Vulkan {
    codec: &'static dyn VulkanCodec,
    attached: OnceLock<Vec<vulkan::Device>>,
    /// Set once the back end is prepared.
    driver_cache: Option<DriverCache>,
}

impl Vulkan {
    pub fn new(codec: &'static dyn VulkanCodec) -> Self {
        Self { codec, attached: OnceLock::new(), driver_cache: None }
    }

    /// The attached devices. The first call also gives their drivers what bundles hold for them,
    /// and comes before the first pipeline is made.
    fn attached(&self) -> &[vulkan::Device] {
        self.attached.get_or_init(|| {
            let devices = probe::vulkan::devices();
            self.driver_cache.iter().for_each(|cache| cache.link(&devices));
            devices
        })
    }

    fn table_of(&self, platform: &Platform) -> Option<Table> {
        let Platform::Vulkan(device) = platform else { return None };
        let Properties(hash) = device.properties?;
        Some(Table { namespace: self.codec.namespace(device), properties: Some(hash) })
    }
}

impl Backend for Vulkan {
    fn codec(&self) -> &dyn Codec {
        self.codec
    }

    fn prepare(&mut self, setting: &Setting) {
        if self.driver_cache.insert(DriverCache::for_production(setting)).is_read_at_start() {
            self.attached();
        }
    }

    fn prepare_to_record(&mut self, setting: &Setting) {
        self.driver_cache = Some(DriverCache::for_recording(setting));
    }

    fn tables(&self, _open: &[String], platforms: &[&Platform]) -> BTreeSet<Table> {
        platforms.iter().filter_map(|platform| self.table_of(platform)).collect()
    }

    fn serves(&self, table: &Table, platform: &Platform) -> bool {
        self.table_of(platform).as_ref() == Some(table)
    }

    fn devices(&self, table: &Table) -> Vec<Device> {
        let properties = table.properties.map(Properties);
        let users = self.attached().iter().filter(|d| self.codec.namespace(d) == table.namespace);
        distinct(users.map(|d| Device::Vulkan(vulkan::Device { properties, ..d.clone() })))
    }

    fn device_count(&self) -> usize {
        self.attached.get().map_or(1, Vec::len)
    }

    fn tuned_devices(&self, measured: &Measured, namespaces: &[String]) -> Vec<Device> {
        // Before the first launch no namespace is known, and any device may be the one.
        let is_known = namespaces.iter().any(|name| self.codec.owns(name));
        let may_be_meant = |device: &&vulkan::Device| {
            let may_be_in_use = !is_known || namespaces.contains(&self.codec.namespace(device));
            may_be_in_use && measured.may_be_named(&device.name)
        };
        distinct(self.attached().iter().filter(may_be_meant).cloned().map(Device::Vulkan))
    }

    /// `Device::maintain` of wgpu 30 asserts this, on the thread by which CubeCL awaits all results.
    fn hang_after(&self, panic: &str) -> Option<&'static str> {
        let is_known = panic.starts_with("If the queue is empty, the current submission index");
        is_known.then_some("wgpu 30 panicked after a wait for the device had timed out")
    }

    fn settle(&self) {
        self.driver_cache.iter().for_each(DriverCache::settle);
    }

    fn finish(&self) {
        self.driver_cache.iter().for_each(DriverCache::finish);
    }

    fn report(&self, report: &mut Report) {
        if let Some(usage) = self.driver_cache.as_ref().map(DriverCache::usage) {
            let driver = &mut report.driver;
            (driver.linked, driver.compiled, driver.lost) =
                (usage.linked, usage.compiled, usage.lost);
        }
    }
}
