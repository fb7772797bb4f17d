//! Asking the machine's drivers about their devices. Drivers are loaded at run time, never linked.

pub mod cuda;
pub mod vulkan;
