//! `CudaArtifact`, of `compute/artifact.rs` in `cubecl-cuda`.

use serde::Deserialize;
use std::ffi::c_char;
use std::io::Write;

/// A new field fails the decoding instead of being lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub entrypoint_name: String,
    pub shared_mem_bytes: usize,
    pub ptx: Vec<c_char>,
    cubin: Vec<u8>,
    pub io: ciborium::Value,
}

impl Entry {
    pub const FIELDS: u8 = 5;
    /// The bytes of CBOR that one of code can take.
    pub const MOST_FOR_A_BYTE: usize = 1;

    /// What the driver's linker made. The stand-in's gives the PTX back.
    pub fn take_cubin(&mut self) -> Option<Vec<u8>> {
        Some(std::mem::take(&mut self.cubin)).filter(|image| image.starts_with(b"\x7fELF"))
    }

    /// CubeCL hands `cubin` to `cuModuleLoadData` unread, so PTX can go there too. It turns to `ptx`
    /// only after a refusal, which the link phase has ruled out, so that stays an empty C string.
    ///
    /// Its decoder takes a byte string for an array, and reads that several times faster.
    pub fn write_code(code: &[u8], mut out: &mut [u8]) -> Option<()> {
        const EMPTY_PTX: &[u8] = b"\x63ptx\x81\x00";
        const CUBIN_AND_BYTES: &[u8] = b"\x65cubin\x5a";
        let len = u32::try_from(code.len() + 1).ok()?.to_be_bytes();
        let parts = [EMPTY_PTX, CUBIN_AND_BYTES, &len, code, &[0]];
        parts.into_iter().try_for_each(|part| out.write_all(part)).ok()
    }

    #[cfg(test)]
    pub fn first_loaded(&self) -> Vec<u8> {
        self.cubin.clone()
    }
}
