//! How each of CubeCL's back ends files its kernels.

mod cuda;
mod vulkan;

use frozen_kernels_link::backend::{Backend, cuda::Cuda, vulkan::Vulkan};
use std::path::Path;

pub fn all() -> Vec<Box<dyn Backend>> {
    vec![Box::new(Cuda::new(&cuda::Cuda)), Box::new(Vulkan::new(&vulkan::Vulkan))]
}

/// Tells a driver that only pretends what its API cannot, such as where the program keeps a cache.
pub fn introduce(own_folder: Option<&Path>) {
    cuda::introduce(own_folder);
}
