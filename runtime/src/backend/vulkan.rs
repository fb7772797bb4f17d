//! Vulkan, through `cubecl-wgpu`.

use super::driver_cache::DriverCache;
use super::{Backend, Sources, Table, distinct};
use crate::Report;
use crate::cubecl::{Codec, tuning, vulkan as store};
use frozen_kernels_bundle::{Device, Platform, vulkan};
use frozen_kernels_host::probe;
use std::collections::BTreeSet;
use std::sync::OnceLock;

pub struct Vulkan {
    attached: OnceLock<Vec<vulkan::Device>>,
    driver_cache: DriverCache,
}

impl Vulkan {
    pub fn new(sources: &Sources) -> Self {
        let backend =
            Self { attached: OnceLock::new(), driver_cache: DriverCache::prepare(sources) };
        if backend.driver_cache.is_read_at_start() {
            backend.attached();
        }
        backend
    }

    /// The attached devices. The first call also gives their drivers what bundles hold for them,
    /// and comes before the first pipeline is made.
    fn attached(&self) -> &[vulkan::Device] {
        self.attached.get_or_init(|| {
            let devices = probe::vulkan::devices();
            self.driver_cache.link(&devices);
            devices
        })
    }
}

fn table_of(platform: &Platform) -> Option<Table> {
    let Platform::Vulkan(device) = platform else { return None };
    Some(Table { namespace: store::namespace(device), properties: Some(device.properties?) })
}

impl Backend for Vulkan {
    fn codec(&self) -> &'static dyn Codec {
        &store::Vulkan
    }

    fn tables(&self, _open: &[String], platforms: &[&Platform]) -> BTreeSet<Table> {
        platforms.iter().filter_map(|platform| table_of(platform)).collect()
    }

    fn serves(&self, table: &Table, platform: &Platform) -> bool {
        table_of(platform).as_ref() == Some(table)
    }

    fn devices(&self, table: &Table) -> Vec<Device> {
        let devices =
            self.attached().iter().filter(|device| store::namespace(device) == table.namespace);
        distinct(
            devices.map(|d| {
                Device::Vulkan(vulkan::Device { properties: table.properties, ..d.clone() })
            }),
        )
    }

    fn tuning_devices(&self, table: &str, namespaces: &[String]) -> Option<Vec<Device>> {
        tuning::runtime_of(table).filter(|(runtime, _)| runtime.starts_with("wgpu"))?;
        // Before the first launch no namespace is known, and any device may be the one.
        let is_known = namespaces.iter().any(|name| store::Vulkan.owns(name));
        let in_use = self
            .attached()
            .iter()
            .filter(|device| !is_known || namespaces.contains(&store::namespace(device)));
        Some(distinct(in_use.cloned().map(Device::Vulkan)))
    }

    fn finish(&self) {
        self.driver_cache.finish();
    }

    fn report(&self, report: &mut Report) {
        report.driver = self.driver_cache.usage();
    }
}
