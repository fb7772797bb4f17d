//! What the back ends that compile with LLVM have in common.

use crate::cubecl::names;
use frozen_kernels_link::adapter::broken_contract;
use serde::{Deserialize, Serialize};
use std::io::Write;

/// The first byte of a CBOR map is this plus the number of its fields.
const MAP: u8 = 0xa0;

/// An entry without its code.
#[derive(Default, Serialize, Deserialize)]
pub struct Launch {
    pub entrypoint_name: String,
    pub shared_mem_bytes: usize,
    pub io: Option<ciborium::Value>,
}

/// Starts an entry of so many `fields` with those of an encoded [`Launch`]. The others must follow.
pub fn start_entry(launch: &[u8], fields: u8, out: &mut &mut [u8]) -> Option<()> {
    out.write_all(&[MAP + fields]).ok()?;
    out.write_all(launch.strip_prefix(&[MAP + 3])?).ok()
}

/// Why kernels cannot be frozen, if a namespace of the back end `name` shows this `compiler`.
pub fn objection(name: &str, compiler: Option<&str>) -> Option<String> {
    match compiler {
        Some("llvm") => None,
        // That compiler moves entries between keys, and panics if one is not there, so it cannot work
        // with placeholders.
        Some("cpp") => Some(format!(
            "it is built with CubeCL's `{name}-cpp` feature, whose kernels cannot be frozen. Build \
             it with `{name}` alone"
        )),
        _ => {
            let contract = format!("{}'s kernels have a known namespace", name.to_uppercase());
            Some(broken_contract(&names::version(), &contract))
        }
    }
}
