//! What can be learnt of a program from outside: its bundles, its CubeCL and its variables.

pub mod find;
#[doc(hidden)]
pub mod linked;
pub mod vars;
