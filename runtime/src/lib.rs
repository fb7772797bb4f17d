//! Starts a CubeCL or Burn program with its GPU kernels already compiled.
//!
//! ```
//! let _kernels = frozen_kernels::install(); // first thing in `main`
//! // any CubeCL or Burn code
//! ```
//!
//! Each kernel then comes from the first of these that has it: a bundle that `freeze-kernels`
//! made at release time, the disk cache, or CubeCL's compiler. A wrong, stale or damaged bundle
//! costs time and gives a warning; it never changes a result.
//!
//! [`Builder`] sets in code what the `FROZEN_KERNELS_*` variables set.
//!
//! The `spirv` feature turns CubeCL's SPIR-V compiler on. Without it wgpu compiles to WGSL, which
//! cannot be frozen.
//!
//! There is one package for each minor version of CubeCL, all with this interface:
//! `frozen-kernels` for 0.11 and Burn 0.22, and `frozen-kernels-cubecl-0-12` for 0.12 and Burn 0.23.
#![warn(missing_docs)]

mod builder;
mod cubecl;
mod error;
mod kernels;
mod version;

pub use builder::Builder;
pub use cubecl_server::config::CubeClRuntimeConfig;
pub use error::Error;
pub use frozen_kernels_host::event::{Event, Work};
pub use frozen_kernels_host::report::{
    BundleUse, CacheUse, DriverUse, Miss, Nearest, Reason, Report, TuningUse,
};
pub use kernels::{Kernels, Label};

use std::path::PathBuf;

/// Makes CubeCL take its kernels from bundles and the disk cache.
///
/// Call it before the first device is opened. Other threads may be running. In a program that
/// configures CubeCL itself, call it after that: the configuration is adopted. Further calls return
/// the same installation. If it cannot install, it warns and CubeCL compiles as it always does;
/// [`Builder::try_install`] returns the error instead.
pub fn install() -> Kernels {
    Builder::new().install()
}

/// Whether `freeze-kernels` is recording this process.
///
/// A program can ask this in order to do what only a recording should, such as a sweep over shapes.
pub fn is_freezing() -> bool {
    frozen_kernels_link::is_freezing()
}

/// Whether the device only pretends, as under `freeze-kernels`, `run` and `check` for a named
/// target. Its timings are made up. For CUDA it skips kernels beyond its budget, and as a Radeon it
/// runs none. Unlike [`is_freezing`], this is false on a real device.
pub fn is_stand_in() -> bool {
    use frozen_kernels_link::backend::{cuda, vulkan};
    vulkan::is_on_shim() || cuda::stand_in::is_in_use()
}

/// The disk cache's folder unless one is chosen. `None` for a user without a home.
pub fn default_cache_dir() -> Option<PathBuf> {
    frozen_kernels_host::cache::default_dir()
}
