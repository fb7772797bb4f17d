//! The pipeline against a fake CubeCL, with real bundles and a real disk cache.

mod explaining;
mod fake;
mod falling_back;
mod keeping;
mod profiling;
mod rig;
mod tracing;
