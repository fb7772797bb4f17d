//! The drivers and tools that are installed.

pub mod cuda;
pub mod vulkan;
