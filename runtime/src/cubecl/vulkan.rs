//! How `cubecl-wgpu` files SPIR-V: see `load_cached_pipeline` there.

use super::{Codec, Compiled, cache_key, cbor};
use crate::backend::Table;
use ciborium::Value;
use cubecl_environment::persistence::Namespace;
use cubecl_server::compiler::KernelCacheKey;
use frozen_kernels_bundle::Key;
use frozen_kernels_bundle::vulkan::{Device, Properties};
use serde::{Deserialize, Serialize};

/// `vulkan/0.11.4/spirv_<vendor>_<device>`.
pub fn namespace(device: &Device) -> String {
    Namespace::scoped("vulkan", format!("spirv_{}_{}", device.vendor, device.id)).to_string()
}

/// `SpirvCacheEntry`. A new field fails the decoding instead of being lost.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    entrypoint_name: String,
    kernel: Module,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Module {
    assembled_module: Vec<u32>,
    bindings: Value,
    io: Value,
    shared_size: Value,
    immediate_size: Value,
    info_visibility: Value,
}

pub struct Vulkan;

impl Codec for Vulkan {
    fn owns(&self, namespace: &str) -> bool {
        namespace.starts_with("vulkan/")
    }

    /// The key holds the hash of the device's properties, so CubeCL itself passes over SPIR-V
    /// that was made for other ones.
    fn key(&self, table: &Table, key: Key) -> Vec<u8> {
        cbor(&(table.properties.map_or(0, |hash| u64::from_be_bytes(hash.0)), cache_key(key)))
    }

    fn read(&self, table: &Table, key: &[u8], value: &[u8]) -> Option<Compiled> {
        let (properties, key): (u64, KernelCacheKey) = ciborium::from_reader(key).ok()?;
        let mut entry: Entry = ciborium::from_reader(value).ok()?;
        let words = std::mem::take(&mut entry.kernel.assembled_module);
        Some(Compiled {
            table: Table {
                properties: Some(Properties(properties.to_be_bytes())),
                ..table.clone()
            },
            key: key.id.into(),
            launch: cbor(&entry),
            entry_point: entry.entrypoint_name,
            code: words.into_iter().flat_map(u32::to_le_bytes).collect(),
        })
    }

    fn write_value(&self, launch: &[u8], code: &[u8], out: &mut [u8]) -> Option<()> {
        let mut entry: Entry = ciborium::from_reader(launch).ok()?;
        entry.kernel.assembled_module =
            code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        ciborium::into_writer(&entry, out).ok()
    }
}
