//! CUDA: its cards, the stand-in for its driver, and its toolkit.

mod assemblies;
pub mod cards;
pub mod catalog;
pub mod libdevice;
pub mod stand_in;
pub mod target_file;
mod toolchain;
pub mod toolkit;

pub use cards::name_cards;

use super::interface::{Backend, Details, Language, Loadable};
use super::toolchain::{Bench, Toolchain};
use crate::Error;
use frozen_kernels_bundle::{Device, Platform, cuda};
use frozen_kernels_host::probe::cuda::Driver;
use frozen_kernels_host::report::Report;
use std::ffi::OsString;

/// The device that `machine` is to the program whose bundle has this platform.
pub(crate) fn as_recorded_on(machine: &stand_in::Machine, platform: &Platform) -> Option<Device> {
    let (Platform::Cuda(platform), card) = (platform, machine.cards.first()?) else { return None };
    let (compiler, driver) = (platform.compiler, machine.driver);
    Some(Device::Cuda(cuda::Device { arch: card.arch, card: card.card(), compiler, driver }))
}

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

    fn without_device(&self) -> &'static str {
        self.obstacle().unwrap_or(
            "no NVIDIA GPU is attached. To freeze without one, name an architecture or card, such \
             as --target sm_86",
        )
    }

    fn without_kernels(&self) -> &'static str {
        "Build it with CubeCL's `cuda` feature, and make it choose its CUDA device"
    }

    fn uses_toolkit(&self) -> bool {
        true
    }

    fn hidden_variables(&self) -> Vec<&'static str> {
        vec!["CUDA_DISABLE_PTX_JIT"]
    }

    fn driver_fault(&self, report: &Report) -> Option<String> {
        (report.driver.ptx > 0).then(|| {
            format!(
                "the driver was handed PTX for {} kernels, and had to compile it",
                report.driver.ptx
            )
        })
    }
}

impl Details for Cuda {
    fn toolchain<'a>(&self, bench: Bench<'a>) -> Result<Box<dyn Toolchain + 'a>, Error> {
        Ok(Box::new(toolchain::Toolkit::find(bench)?))
    }

    fn variables_to_compile(&self) -> Vec<(&'static str, OsString)> {
        toolkit::variables(toolkit::libdevice_root(None).as_deref())
    }

    fn language(&self) -> Language {
        Language::Ptx
    }

    fn how_to_choose(&self) -> &'static str {
        "It opens a CUDA device, as Burn's Device::default() does whenever the `cuda` feature is on. \
         Freeze it for CUDA, such as with --target sm_86, or make it choose its wgpu device, in code \
         or with BURN_DEVICE=wgpu"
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
