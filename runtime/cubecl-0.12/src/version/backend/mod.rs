//! The entries of the back ends that differ between versions of CubeCL.

pub mod cuda;
