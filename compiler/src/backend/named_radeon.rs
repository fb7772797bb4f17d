//! A Radeon's name, in the form that a `Target` can hold.

use super::interface::Backend;
use super::vulkan::{Vulkan, radeon};
use frozen_kernels_bundle::{Device, Platform};
use frozen_kernels_host::report::Report;
use std::sync::LazyLock;

/// Vulkan under another name. `Target::backend` gives Vulkan itself.
#[derive(Debug)]
struct NamedRadeon(&'static str);

/// The Radeon that `text` means.
pub fn find(text: &str) -> Option<&'static dyn Backend> {
    static ALL: LazyLock<Vec<NamedRadeon>> =
        LazyLock::new(|| radeon::all().map(|(name, _)| NamedRadeon(name)).collect());
    let name = radeon::target_for(text)?;
    Some(ALL.iter().find(|radeon| radeon.0 == name)?)
}

impl Backend for NamedRadeon {
    fn name(&self) -> &'static str {
        self.0
    }

    fn owns(&self, platform: &Platform) -> bool {
        Vulkan.owns(platform)
    }

    fn attached(&self) -> Vec<Device> {
        Vec::new()
    }

    fn without_device(&self) -> &'static str {
        "this target needs no device"
    }

    fn without_kernels(&self) -> &'static str {
        Vulkan.without_kernels()
    }

    fn driver_fault(&self, report: &Report) -> Option<String> {
        Vulkan.driver_fault(report)
    }
}
