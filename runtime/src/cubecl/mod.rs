//! Translating between the link phase and CubeCL: what holds for every version that is served.
//!
//! None of it is a stable interface of CubeCL. The contract tests pin each assumption, and where one
//! fails at run time the result is a miss.

mod attached;
mod backend;
mod benchmarks;
mod config;
#[cfg(test)]
mod contracts;
mod describe;
mod launches;
mod lockstep;
mod names;
mod placeholder;
mod rival;
mod store;
mod tuning;

pub use attached::Untouched;
