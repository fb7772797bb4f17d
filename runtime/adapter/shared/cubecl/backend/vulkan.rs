//! How `cubecl-wgpu` files SPIR-V: see `SpirvCacheEntry` in `cubecl-spirv`.

use crate::cubecl::names::{cache_key, cbor, kernel_name};
use crate::cubecl::throughputs::Hardware;
use crate::version;
use ciborium::Value;
use cubecl_environment::persistence::Namespace;
use cubecl_server::compiler::KernelCacheKey;
use frozen_kernels_bundle::Key;
use frozen_kernels_bundle::vulkan::Device;
use frozen_kernels_host::spirv_options::Options;
use frozen_kernels_link::backend::vulkan::VulkanCodec;
use frozen_kernels_link::backend::{Codec, Compiled, Image, Measured, Table};
use serde::{Deserialize, Serialize};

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

fn fingerprint(device: &Device) -> String {
    format!("spirv_{}_{}", device.vendor, device.id)
}

fn hardware(runtime: &str, device: &Device, options: Options) -> Hardware {
    let (runtime, name) = (runtime.into(), device.name.clone());
    let units = if version::COUNTS_VULKAN_UNITS { options.units } else { 0 };
    Hardware { runtime, fingerprint: fingerprint(device), name, units }
}

pub struct Vulkan;

impl VulkanCodec for Vulkan {
    /// `vulkan/<version>/spirv_<vendor>_<device>`.
    fn namespace(&self, device: &Device) -> String {
        Namespace::scoped("vulkan", fingerprint(device)).to_string()
    }

    fn throughput_namespaces(&self, device: &Device, options: Options) -> [String; 2] {
        let [wgsl, spirv] = options.page_sizes;
        [(version::WGSL_RUNTIME, wgsl), ("wgpu<spirv>", spirv)].map(|(runtime, page_size)| {
            hardware(runtime, device, options).throughput_namespace(page_size)
        })
    }

    fn table_of(&self, namespace: &str, device: &Device, options: Options) -> Option<String> {
        version::table_of(namespace, hardware(version::measured(namespace)?.0, device, options))
    }
}

impl Codec for Vulkan {
    fn owns(&self, namespace: &str) -> bool {
        namespace.starts_with("vulkan/")
    }

    fn measured(&self, namespace: &str) -> Option<Measured> {
        let (runtime, measured) = version::measured(namespace)?;
        runtime.starts_with("wgpu").then_some(measured)
    }

    /// The key holds the hash of the device's properties, so CubeCL itself passes over SPIR-V
    /// that was made for other ones.
    fn key(&self, table: &Table, key: Key) -> Vec<u8> {
        cbor(&(table.properties.map_or(0, u64::from_be_bytes), cache_key(key)))
    }

    fn read(&self, table: &Table, key: &[u8], value: &[u8]) -> Option<Compiled> {
        let (properties, key): (u64, KernelCacheKey) = ciborium::from_reader(key).ok()?;
        let mut entry: Entry = ciborium::from_reader(value).ok()?;
        let words = std::mem::take(&mut entry.kernel.assembled_module);
        Some(Compiled {
            table: Table { properties: Some(properties.to_be_bytes()), ..table.clone() },
            key: key.id.into(),
            name: kernel_name(&entry.entrypoint_name),
            launch: cbor(&entry),
            entry_point: entry.entrypoint_name,
            portable: words.into_iter().flat_map(u32::to_le_bytes).collect(),
            machine: None,
        })
    }

    /// A word takes five bytes of CBOR at most.
    fn room(&self, launch: usize, code: usize) -> usize {
        256 + launch + code + code / 4
    }

    fn write(&self, Image { launch, code, .. }: &Image, out: &mut [u8]) -> Option<()> {
        let mut entry: Entry = ciborium::from_reader(&launch[..]).ok()?;
        entry.kernel.assembled_module =
            code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        ciborium::into_writer(&entry, out).ok()
    }
}
