//! How each of CubeCL's back ends files its kernels.

mod cuda;
mod vulkan;

pub use cuda::introduce;

use frozen_kernels_link::backend::{Backend, cuda::Cuda, vulkan::Vulkan};

pub fn all() -> Vec<Box<dyn Backend>> {
    vec![Box::new(Cuda::new(&cuda::Cuda)), Box::new(Vulkan::new(&vulkan::Vulkan))]
}
