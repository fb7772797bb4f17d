//! What can be learnt of a program from outside: its bundles, its CubeCL and its variables.

#[doc(hidden)]
pub mod embedded;
pub mod find;
#[doc(hidden)]
pub mod linked;
#[doc(hidden)]
pub mod profile_file;
pub mod vars;
