//! `PtxCacheEntry`, of `compute/context.rs` in `cubecl-cuda`.

use crate::cubecl::code_array;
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
    pub io: Option<ciborium::Value>,
}

impl Entry {
    pub const FIELDS: u8 = 4;
    /// Whether CubeCL turns to the PTX if the driver refuses the cubin.
    pub const FALLS_BACK: bool = false;
    /// The bytes of CBOR that one of code can take.
    pub const MOST_FOR_A_BYTE: usize = 2;

    pub fn take_cubin(&mut self) -> Option<Vec<u8>> {
        None
    }

    /// CubeCL hands `ptx` to `cuModuleLoadData` unread, so a cubin can take its place.
    pub fn write_code(code: &[u8], _source: &[u8], mut out: &mut [u8]) -> Option<()> {
        out.write_all(b"\x63ptx").ok()?;
        code_array::write::<c_char>(&[code, &[0]], out)
    }

    #[cfg(test)]
    pub fn first_loaded(&self) -> Vec<u8> {
        self.ptx.iter().map(|c| c.to_ne_bytes()[0]).collect()
    }
}
