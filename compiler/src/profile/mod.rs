//! Using profiles: `settle` gives a recording their winners, `usage` says what came of that, and
//! `gate` holds bundles against what production missed.

pub mod coverage;
pub mod files;
pub mod gate;
pub mod settle;
pub mod targets;
pub mod usage;

pub use gate::{Gate, MissedKernel};
pub use usage::ProfileUse;
