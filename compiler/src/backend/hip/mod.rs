//! HIP: AMD's cards, the stand-in for their runtime, and ROCm's device libraries.

mod stand_in;
pub mod target_file;
mod toolchain;

use super::interface::{Backend, Language, Listing, Loadable, TargetFile};
use super::target_file::attached_at;
use super::toolchain::{ToolOptions, Toolchain};
use crate::Error;
use crate::context::Context;
use crate::text::table;
use freeze_kernels_stand_in::hip::catalog::CATALOG;
use frozen_kernels_bundle::hip::Arch;
use frozen_kernels_bundle::{Device, Platform};
use frozen_kernels_host::device_libs;
use frozen_kernels_host::maths::Library;
use frozen_kernels_host::probe::hip::Runtime;
use frozen_kernels_host::report::Report;
use serde_json::json;

/// AMD's cards through `cubecl-hip`.
#[derive(Debug)]
pub struct Hip;

impl Backend for Hip {
    fn name(&self) -> &'static str {
        "hip"
    }

    fn owns(&self, platform: &Platform) -> bool {
        matches!(platform, Platform::Hip(_))
    }

    fn attached(&self) -> Vec<Device> {
        Runtime::get().into_iter().flat_map(Runtime::cards).flatten().map(Device::Hip).collect()
    }

    fn describe_attached(&self, ordinal: u16) -> Option<Result<TargetFile, Error>> {
        let cards = Vec::from_iter(Runtime::get()?.cards().into_iter().flatten());
        (!cards.is_empty()).then(|| attached_at(&cards, ordinal).map(target_file::of_attached))
    }

    fn without_device(&self) -> &'static str {
        "HIP shows no card of AMD's. To freeze without one, name an architecture or card, such as \
         --target gfx942. If one is attached, set ROCM_PATH to ROCm 6 or later, and give this user \
         /dev/kfd and /dev/dri"
    }

    fn without_kernels(&self) -> &'static str {
        "Build it with CubeCL's `hip` feature or Burn's `rocm`, and make it choose its HIP device"
    }

    /// The runtime is only ever handed machine code.
    fn driver_fault(&self, _: &Report) -> Option<String> {
        None
    }

    fn toolchain<'a>(
        &self,
        options: &'a ToolOptions,
        context: &'a Context,
    ) -> Result<Box<dyn Toolchain + 'a>, Error> {
        Ok(Box::new(toolchain::DeviceLibs::find(options, context)))
    }

    fn installed_tools(&self) -> Listing {
        toolchain::listing()
    }

    fn built_in_targets(&self) -> Listing {
        let mut rows = Vec::new();
        for arch in Arch::known() {
            rows.push([arch.to_string(), "the whole architecture".into(), String::new()]);
            for card in CATALOG.cards.iter().filter(|card| card.arch == arch) {
                let names = format!("  {}", card.aliases.join(", "));
                rows.push([names, card.name.clone(), card.sms.to_string()]);
            }
        }
        let lines = table(["HIP TARGET", "COVERS", "SMS"], rows);
        Listing { json: json!({ "hip_cards": CATALOG.cards }), lines }
    }

    fn maths_library(&self) -> Option<&'static Library> {
        Some(&device_libs::LIBRARY)
    }

    fn crate_and_default_target(&self) -> (&'static str, &'static str) {
        ("cubecl-hip", "gfx942")
    }

    fn language(&self) -> Language {
        Language::CodeObject
    }

    fn how_to_choose(&self) -> &'static str {
        "It opens a HIP device. Freeze it for one of AMD's architectures or data-centre cards, such as \
         with --target gfx1100 or --target mi300x. A Radeon's own name means Vulkan"
    }

    fn facts(&self, platform: &Platform, _: u64) -> Vec<(&'static str, String)> {
        let Platform::Hip(hip) = platform else { return Vec::new() };
        vec![("compiler", hip.compiler.to_string()), ("wave size", hip.wave_size.to_string())]
    }

    fn kind_of_card(&self, platform: &Platform) -> Option<String> {
        let Platform::Hip(platform) = platform else { return None };
        Some(format!("{} card", platform.arch))
    }

    fn service(&self, _: &Platform, device: &Device, kernels: Loadable) -> String {
        format!("{} kernels as machine code, for {device}", kernels.all)
    }
}
