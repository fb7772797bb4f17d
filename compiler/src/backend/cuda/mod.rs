//! CUDA: its cards, the stand-in for its driver, and its toolkit.

mod assemblies;
mod fetched;
pub mod stand_in;
pub mod target_file;
mod toolchain;
mod toolkit;

use super::interface::{Backend, Language, Listing, Loadable, TargetFile};
use super::toolchain::{ToolOptions, Toolchain};
use crate::Error;
use crate::context::Context;
use crate::text::table;
use freeze_kernels_stand_in::cuda::catalog::{Architecture, CATALOG};
use frozen_kernels_bundle::{Device, Platform, cuda};
use frozen_kernels_host::libdevice;
use frozen_kernels_host::maths::Library;
use frozen_kernels_host::probe::cuda::Driver;
use frozen_kernels_host::report::Report;

/// NVIDIA cards through `cubecl-cuda`.
#[derive(Debug)]
pub struct Cuda;

impl Backend for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn owns(&self, platform: &Platform) -> bool {
        matches!(platform, Platform::Cuda(_))
    }

    fn attached(&self) -> Vec<Device> {
        let driver = Driver::get().filter(|driver| driver.init());
        let Some((cards, driver)) = driver.and_then(|d| d.cards().zip(d.version())) else {
            return Vec::new();
        };
        let compiler = cuda::Compiler::Llvm;
        cards
            .into_iter()
            .map(|c| Device::Cuda(cuda::Device { arch: c.arch, card: c.card, compiler, driver }))
            .collect()
    }

    fn describe_attached(&self, ordinal: u16) -> Option<Result<TargetFile, Error>> {
        target_file::of_attached(ordinal)
    }

    fn without_device(&self) -> &'static str {
        self.obstacle().unwrap_or(
            "no NVIDIA GPU is attached. To freeze without one, name an architecture or card, such \
             as --target sm_86",
        )
    }

    fn without_kernels(&self) -> &'static str {
        "Build it with CubeCL's `cuda` feature, and make it choose its CUDA device"
    }

    fn hidden_variables(&self) -> Vec<&'static str> {
        vec!["CUDA_DISABLE_PTX_JIT"]
    }

    fn driver_fault(&self, report: &Report) -> Option<String> {
        let ptx = report.driver.ptx;
        (ptx > 0)
            .then(|| format!("the driver was handed PTX for {ptx} kernels, and had to compile it"))
    }

    fn toolchain<'a>(
        &self,
        options: &'a ToolOptions,
        context: &'a Context,
    ) -> Result<Box<dyn Toolchain + 'a>, Error> {
        Ok(Box::new(toolchain::Toolkit::find(options, context)?))
    }

    fn set_up(&self, announce: &dyn Fn(&str)) -> Result<Option<Listing>, Error> {
        fetched::fetch(announce).map(|()| Some(toolkit::listing()))
    }

    fn installed_tools(&self) -> Listing {
        toolkit::listing()
    }

    fn built_in_targets(&self) -> Listing {
        Listing { json: serde_json::json!(*CATALOG), lines: table_of_targets() }
    }

    fn maths_library(&self) -> Option<&'static Library> {
        Some(&libdevice::LIBRARY)
    }

    fn crate_and_default_target(&self) -> (&'static str, &'static str) {
        ("cubecl-cuda", "sm_86")
    }

    fn language(&self) -> Language {
        Language::Ptx
    }

    fn how_to_choose(&self) -> &'static str {
        "It opens a CUDA device, as Burn's Device::default() does whenever the `cuda` feature is on. \
         Freeze it for CUDA, such as with --target sm_86, or make it choose the other device, in code \
         or with BURN_DEVICE=wgpu or BURN_DEVICE=rocm"
    }

    fn obstacle(&self) -> Option<&'static str> {
        Some(match Driver::get()?.init_status() {
            0 | 100 => return None,
            34 => {
                "libcuda is the toolkit's stub, which shows no GPU. Take its `stubs` folder out of \
                 LD_LIBRARY_PATH, and start a container with --gpus"
            }
            803 | 804 => {
                "libcuda does not match the kernel's NVIDIA module. Restart after a driver update, \
                 and take CUDA's `compat` folder out of LD_LIBRARY_PATH"
            }
            _ => "the NVIDIA driver is installed and does not start. See what nvidia-smi says",
        })
    }

    fn facts(&self, platform: &Platform, _: u64) -> Vec<(&'static str, String)> {
        let Platform::Cuda(cuda) = platform else { return Vec::new() };
        vec![
            ("compiler", cuda.compiler.to_string()),
            ("ptxas", cuda.ptxas.map_or("none".into(), |version| version.to_string())),
            ("oldest driver", format!("CUDA {}", cuda.oldest_driver)),
        ]
    }

    fn kind_of_card(&self, platform: &Platform) -> Option<String> {
        let Platform::Cuda(cuda::Platform { arch, cards, .. }) = platform else { return None };
        let gtx = cards.iter().filter(|card| card.lacks_tensor_cores(*arch)).count();
        let kind = match (gtx, arch.number()) {
            (0, 75) => "card with tensor cores",
            (0, _) => "card",
            (all, _) if all == cards.len() => "GTX card",
            _ => return None,
        };
        Some(format!("{arch} {kind}"))
    }

    fn service(&self, _: &Platform, device: &Device, kernels: Loadable) -> String {
        let Loadable { all, as_machine_code } = kernels;
        format!("{all} kernels, {as_machine_code} as machine code, for {device}")
    }
}

/// Each architecture, with its cards below it.
fn table_of_targets() -> Vec<String> {
    let mut rows = Vec::new();
    for Architecture { arch, oldest_driver, .. } in &CATALOG.architectures {
        let driver = || format!("CUDA {oldest_driver}");
        rows.push([arch.to_string(), "the whole architecture".into(), String::new(), driver()]);
        for card in CATALOG.cards.iter().filter(|card| card.arch == *arch) {
            let names = format!("  {}", card.aliases.join(", "));
            rows.push([names, card.name.clone(), card.sms.to_string(), driver()]);
        }
    }
    table(["TARGET", "COVERS", "SMS", "OLDEST DRIVER"], rows)
}
