//! The compile phase: records the kernels that a CubeCL program launches, compiles them to machine
//! code, and packs them into bundles. The `freeze-kernels` command is a thin layer over this.
//!
//! ```no_run
//! use freeze_kernels::{FreezeOptions, Runner, Target, Workload};
//! use std::path::Path;
//!
//! let targets = [Target::parse("sm_86", Path::new("."))?];
//! let workloads = [Workload::new("target/release/app").args(["--warm-up"])];
//! let runner = Runner::new()?;
//! let frozen = freeze_kernels::freeze(&runner, &targets, &workloads, &FreezeOptions::default(), &|_| {})?;
//! println!("{} kernels", frozen.bundles[0].kernels);
//! # Ok::<(), freeze_kernels::Error>(())
//! ```
#![warn(missing_docs)]

pub mod backend;
mod cargo;
mod check;
#[doc(hidden)]
pub mod cli;
mod compile;
mod config;
mod error;
mod executable;
mod execution;
mod freeze;
mod lane;
mod machine;
mod options;
mod pack;
mod profile;
mod record;
mod run;
mod slots;
mod spool;
mod staging;
pub mod target;
mod toml_file;
mod vary;

pub use backend::cuda::stand_in;
pub use check::{CheckOptions, Checked, CheckedRun, check};
pub use error::Error;
pub use executable::build_id_of;
pub use execution::{Execute, Execution, KernelFault, SkipReason, UncomputedRead};
pub use freeze::{Frozen, export, freeze};
pub use options::{FreezeOptions, Progress};
pub use pack::Packed;
pub use profile::{Gate, MissedKernel, ProfileUse};
pub use record::RangeCoverage;
pub use run::{Input, Runner, Show, Workload};
pub use target::Target;
pub use vary::{Values, Vary};
