#![doc = include_str!(concat!(env!("OUT_DIR"), "/crate.md"))]
#![warn(missing_docs)]

mod version;

// The rest is the same for every version of CubeCL, and comes from `frozen-kernels-adapter`.
include!(concat!(env!("OUT_DIR"), "/interface.rs"));
