//! The link phase of `freeze-kernels`. It knows no CubeCL: each `frozen-kernels` package translates
//! for one version, through the traits in [`adapter`] and [`backend`].
//!
//! Programs depend on such a package. This crate's items serve those packages alone, and change
//! with them in any release.
//!
//! A kernel's way in production is `find`, `matching`, `linking`, and for one that nothing holds,
//! `miss`. `record` is what changes under a freeze.

pub mod adapter;
pub mod backend;
mod cause;
mod context;
mod find;
mod installation;
mod linking;
mod matching;
mod miss;
mod mode;
mod observers;
mod pipeline;
mod profile;
mod record;
mod report;
mod settings;
mod strict;
pub mod system;
#[cfg(test)]
mod tests;

pub use installation::{Installation, Program, Refusal};
pub use record::is_freezing;
pub use report::Listener;
pub use settings::Settings;
