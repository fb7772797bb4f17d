//! What the Burn examples share.

use burn::prelude::*;

/// The back end to run on.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Backend {
    Cuda,
    Vulkan,
}

impl Backend {
    pub fn device(self) -> Device {
        match self {
            Self::Cuda => Device::cuda(0),
            Self::Vulkan => Device::vulkan(DeviceKind::DefaultDevice),
        }
    }
}
