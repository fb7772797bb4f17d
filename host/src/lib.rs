//! What both phases of `freeze-kernels` need of the machine that they run on, and what they tell
//! each other. Programs use this crate through `frozen-kernels`.
#![warn(missing_docs)]

pub mod cache;
pub mod driver_files;
pub mod find;
#[doc(hidden)]
pub mod libdevice;
#[doc(hidden)]
pub mod lifeline;
#[doc(hidden)]
pub mod linked;
#[doc(hidden)]
pub mod lock;
mod origin;
pub mod probe;
pub mod ptxas;
pub mod report;
#[doc(hidden)]
pub mod scratch;
pub mod session;
pub mod vars;
