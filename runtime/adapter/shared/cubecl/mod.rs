//! Translating between the link phase and CubeCL: what holds for every version that is served.
//!
//! None of it is a stable interface of CubeCL. The contract tests pin each assumption, and where one
//! fails at run time the result is a miss and a message that names it.

mod attached;
mod backend;
mod benchmarks;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod card_reads;
pub mod code_array;
mod config;
#[cfg(test)]
mod contracts;
mod describe;
mod launches;
mod lockstep;
mod names;
mod other_cubecl;
mod placeholder;
mod store;
mod store_contracts;
mod throughputs;
mod tuning;

/// Elsewhere no kernel is watched.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod card_reads {
    pub fn start_watching() {}

    pub fn of(_entry_point: &str) -> Option<frozen_kernels_bundle::Reads> {
        None
    }
}

pub use attached::Untouched;
pub use throughputs::Hardware;
