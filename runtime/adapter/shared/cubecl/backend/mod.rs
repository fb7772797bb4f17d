//! How each of CubeCL's back ends files its kernels.

mod cuda;
mod hip;
mod llvm;
mod vulkan;

use frozen_kernels_link::backend::{Backend, cuda::Cuda, hip::Hip, stand_in, vulkan::Vulkan};
use std::path::Path;

pub fn all() -> Vec<Box<dyn Backend>> {
    vec![
        Box::new(Cuda::new(&cuda::Cuda)),
        Box::new(Hip::new(&hip::Hip)),
        Box::new(Vulkan::new(&vulkan::Vulkan)),
    ]
}

/// Tells a driver that only pretends what its API cannot, such as where the program keeps a cache.
pub fn introduce(own_folder: Option<&Path>) {
    if let Some(folder) = own_folder {
        stand_in::name_own_folder(folder);
    }
    // Otherwise one card's launches would be skipped while another card tunes.
    if crate::version::MARKS_BENCHMARKS_BY_THREAD || stand_in::card_count() <= Some(1) {
        stand_in::point_out_benchmarks(crate::cubecl::benchmarks::probe);
    }
}
