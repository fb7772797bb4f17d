//! How `cubecl-hip` files kernels: see `compute/context.rs` there, and on 0.12 `compute/artifact.rs`.

use super::llvm::{self, Launch, start_entry};
use crate::cubecl::code_array;
use crate::cubecl::names::{cache_key, cbor, kernel_name};
use crate::cubecl::throughputs::Hardware;
use crate::version;
use cubecl_environment::persistence::Namespace;
use cubecl_server::compiler::KernelCacheKey;
use frozen_kernels_bundle::Key;
use frozen_kernels_bundle::hip::{Arch, Device};
use frozen_kernels_link::backend::hip::HipCodec;
use frozen_kernels_link::backend::{Codec, Compiled, Image, Measured, Table};
use serde::Deserialize;
use std::io::Write;

/// A new field fails the decoding instead of being lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    entrypoint_name: String,
    shared_mem_bytes: usize,
    binary: Vec<i8>,
    io: Option<ciborium::Value>,
}

/// The architecture and compiler in `hip/<version>/hip-kernel_gfx90a:sramecc+:xnack--llvm`.
fn read_namespace(namespace: &str) -> Option<(Arch, &str)> {
    let (_version, rest) = namespace.strip_prefix("hip/")?.split_once("/hip-kernel_")?;
    let (target_id, compiler) = rest.rsplit_once('-')?;
    Some((Arch::with_modes(target_id).ok()?.0, compiler))
}

fn fingerprint(device: &Device) -> String {
    format!("hip-kernel_{}", device.target_id())
}

fn hardware(device: &Device) -> Hardware {
    let (name, units) = (device.card.name.clone(), device.card.sm_count);
    Hardware { runtime: "hip".into(), fingerprint: fingerprint(device), name, units }
}

fn write_entry(launch: &[u8], code: &[u8], mut out: &mut [u8]) -> Option<()> {
    start_entry(launch, 4, &mut out)?;
    out.write_all(b"\x66binary").ok()?;
    code_array::write::<i8>(&[code], out)
}

pub struct Hip;

impl HipCodec for Hip {
    fn namespace(&self, device: &Device) -> String {
        Namespace::scoped("hip", format!("{}-llvm", fingerprint(device))).to_string()
    }

    fn arch_of(&self, namespace: &str) -> Option<Arch> {
        let (arch, compiler) = read_namespace(namespace)?;
        (compiler == "llvm").then_some(arch)
    }

    fn table_of(&self, namespace: &str, device: &Device) -> Option<String> {
        version::table_of(namespace, hardware(device))
    }

    /// A page is a quarter of the card's memory.
    fn throughput_namespace(&self, device: &Device) -> String {
        hardware(device).throughput_namespace(device.card.memory.unwrap_or(0) / 4)
    }
}

impl Codec for Hip {
    fn owns(&self, namespace: &str) -> bool {
        self.arch_of(namespace).is_some()
    }

    fn objection(&self, namespace: &str) -> Option<String> {
        let compiler = read_namespace(namespace).map(|(_, compiler)| compiler);
        namespace.starts_with("hip/").then(|| llvm::objection("hip", compiler))?
    }

    fn measured(&self, namespace: &str) -> Option<Measured> {
        let (runtime, measured) = version::measured(namespace)?;
        (runtime == "hip").then_some(measured)
    }

    fn key(&self, _: &Table, key: Key) -> Vec<u8> {
        cbor(&cache_key(key))
    }

    fn read(&self, table: &Table, key: &[u8], value: &[u8]) -> Option<Compiled> {
        let key: KernelCacheKey = ciborium::from_reader(key).ok()?;
        let Entry { entrypoint_name, shared_mem_bytes, binary, io } =
            ciborium::from_reader(value).ok()?;
        Some(Compiled {
            table: table.clone(),
            key: key.id.into(),
            name: kernel_name(&entrypoint_name),
            entry_point: entrypoint_name.clone(),
            launch: cbor(&Launch { entrypoint_name, shared_mem_bytes, io }),
            portable: binary.into_iter().map(i8::cast_unsigned).collect(),
            machine: None,
        })
    }

    fn room(&self, launch: usize, code: usize) -> usize {
        256 + launch + 2 * code
    }

    fn write(&self, image: &Image, out: &mut [u8]) -> Option<()> {
        write_entry(&image.launch, &image.code, out)
    }

    fn write_nothing(&self, out: &mut [u8]) -> Option<()> {
        write_entry(&cbor(&Launch::default()), &[], out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use frozen_kernels_bundle::Card;

    #[test]
    fn every_byte_of_a_code_object_reaches_the_runtime() {
        let launch = cbor(&Launch { shared_mem_bytes: 4096, ..Launch::default() });
        let code = Vec::from_iter((0..=255).cycle().take(70_000));
        let mut out = vec![0; Hip.room(launch.len(), code.len())];
        write_entry(&launch, &code, &mut out).unwrap();

        let table = Table { namespace: String::new(), properties: None };
        let read = Hip.read(&table, &Hip.key(&table, 7.into()), &out).unwrap();
        assert_eq!((&read.portable, &read.launch), (&code, &launch));
        assert!(write_entry(&launch, &code, &mut out[..500]).is_none());
    }

    #[test]
    fn a_namespace_names_its_architecture_in_every_mode() {
        for arch in Arch::known() {
            for modes in arch.modes() {
                let card = Card { modes: modes.to_string(), ..Card::new("a card", 1) };
                let namespace = Hip.namespace(&Device::new(arch, card));
                assert_eq!(
                    (Hip.arch_of(&namespace), Hip.objection(&namespace)),
                    (Some(arch), None)
                );
                let cpp = namespace.replace("-llvm", "-cpp");
                assert!(!Hip.owns(&cpp) && Hip.objection(&cpp).unwrap().contains("`hip-cpp`"));
            }
        }
    }
}
