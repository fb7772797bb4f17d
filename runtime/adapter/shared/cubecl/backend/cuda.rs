//! How `cubecl-cuda` files kernels. The layout of their code differs between versions.

use super::llvm::{self, Launch, start_entry};
use crate::cubecl::names::{cache_key, cbor, kernel_name};
use crate::cubecl::throughputs::Hardware;
use crate::version::{self, backend::cuda::Entry};
use cubecl_environment::persistence::Namespace;
use cubecl_server::compiler::KernelCacheKey;
use frozen_kernels_bundle::DriverVersion;
use frozen_kernels_bundle::Key;
use frozen_kernels_bundle::cuda::{Arch, Card};
use frozen_kernels_host::probe::cuda::Attached;
use frozen_kernels_link::backend::cuda::CudaCodec;
use frozen_kernels_link::backend::{Codec, Compiled, Image, Measured, Table};
use std::ffi::CString;

/// The architecture and compiler in `cuda/<version>/ptx_sm86-llvm-ptx87`.
fn fingerprint(namespace: &str) -> Option<(Arch, &str)> {
    let (_version, fingerprint) = namespace.strip_prefix("cuda/")?.split_once("/ptx_")?;
    let mut parts = fingerprint.split('-');
    Some((parts.next()?.parse().ok()?, parts.next()?))
}

fn hardware(arch: Arch, card: &Card) -> Hardware {
    let fingerprint = format!("ptx_sm{}", arch.number());
    Hardware { runtime: "cuda".into(), fingerprint, name: card.name.clone(), units: card.sm_count }
}

/// Puts a value together. `source` is the PTX behind machine code.
fn write_entry(launch: &[u8], code: &[u8], source: &[u8], mut out: &mut [u8]) -> Option<()> {
    start_entry(launch, Entry::FIELDS, &mut out)?;
    Entry::write_code(code, source, out)
}

pub struct Cuda;

impl CudaCodec for Cuda {
    /// The LLVM compiler writes the newest PTX that the driver loads.
    fn namespace(&self, arch: Arch, driver: DriverVersion) -> String {
        let ptx = driver.newest_ptx().map(|ptx| format!("-ptx{}", ptx.0)).unwrap_or_default();
        Namespace::scoped("cuda", format!("ptx_sm{}-llvm{ptx}", arch.number())).to_string()
    }

    fn arch_of(&self, namespace: &str) -> Option<Arch> {
        let (arch, compiler) = fingerprint(namespace)?;
        (compiler == "llvm").then_some(arch)
    }

    fn table_of(&self, namespace: &str, arch: Arch, card: &Card) -> Option<String> {
        version::table_of(namespace, hardware(arch, card))
    }

    /// A page is a quarter of the card's memory.
    fn throughput_namespace(&self, Attached { arch, card, .. }: &Attached) -> String {
        hardware(*arch, card).throughput_namespace(card.memory.unwrap_or(0) / 4)
    }

    fn entry_point(&self, launch: &[u8]) -> Option<CString> {
        CString::new(ciborium::from_reader::<Launch, _>(launch).ok()?.entrypoint_name).ok()
    }
}

impl Codec for Cuda {
    fn owns(&self, namespace: &str) -> bool {
        self.arch_of(namespace).is_some()
    }

    fn objection(&self, namespace: &str) -> Option<String> {
        let compiler = fingerprint(namespace).map(|(_, compiler)| compiler);
        namespace.starts_with("cuda/").then(|| llvm::objection("cuda", compiler))?
    }

    fn measured(&self, namespace: &str) -> Option<Measured> {
        let (runtime, measured) = version::measured(namespace)?;
        (runtime == "cuda").then_some(measured)
    }

    fn falls_back(&self) -> bool {
        Entry::FALLS_BACK
    }

    fn key(&self, _: &Table, key: Key) -> Vec<u8> {
        cbor(&cache_key(key))
    }

    fn read(&self, table: &Table, key: &[u8], value: &[u8]) -> Option<Compiled> {
        let key: KernelCacheKey = ciborium::from_reader(key).ok()?;
        let mut entry: Entry = ciborium::from_reader(value).ok()?;
        let machine = entry.take_cubin();
        let Entry { entrypoint_name, shared_mem_bytes, ptx, io, .. } = entry;
        let ptx = ptx.iter().map(|c| c.to_ne_bytes()[0]);
        Some(Compiled {
            table: table.clone(),
            key: key.id.into(),
            name: kernel_name(&entrypoint_name),
            entry_point: entrypoint_name.clone(),
            launch: cbor(&Launch { entrypoint_name, shared_mem_bytes, io }),
            portable: ptx.take_while(|&byte| byte != 0).collect(),
            machine,
        })
    }

    fn room(&self, launch: usize, code: usize) -> usize {
        256 + launch + Entry::MOST_FOR_A_BYTE * code
    }

    fn write(&self, image: &Image, out: &mut [u8]) -> Option<()> {
        write_entry(&image.launch, &image.code, image.source.as_deref().unwrap_or_default(), out)
    }

    fn write_nothing(&self, out: &mut [u8]) -> Option<()> {
        write_entry(&cbor(&Launch::default()), &[], &[], out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_an_image_reaches_the_driver() {
        let (entrypoint_name, io) = ("k_0123abcd".into(), None);
        let launch = cbor(&Launch { entrypoint_name, shared_mem_bytes: 4096, io });
        let code = Vec::from_iter((0..=255).cycle().take(70_000));
        let mut out = vec![0; Cuda.room(launch.len(), code.len())];
        write_entry(&launch, &code, &[], &mut out).unwrap();

        let entry: Entry = ciborium::from_reader(&out[..]).unwrap();
        assert_eq!(entry.first_loaded(), [&code[..], &[0]].concat());
        assert_eq!((&*entry.entrypoint_name, entry.shared_mem_bytes), ("k_0123abcd", 4096));
        assert!(write_entry(&launch, &code, &[], &mut out[..500]).is_none());
    }
}
