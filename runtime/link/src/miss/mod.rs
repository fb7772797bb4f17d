//! A miss: `collect` takes what CubeCL has compiled or measured, `explain` says why it had to, and
//! `keep` stores it in the disk cache.

pub mod collect;
pub mod explain;
pub mod keep;
mod nearest;
