//! The source that the `frozen-kernels` packages for all versions of CubeCL share.
//!
//! Each of them compiles the files in `shared/` against its own CubeCL. A package can hold only
//! files in its own folder, so their build scripts take the files from this crate.

use std::path::PathBuf;
use std::{env, fs, io};

macro_rules! with_contents {
    ($($name:literal,)*) => { [$(($name, include_str!(concat!("../shared/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] = &with_contents![
    "builder.rs",
    "crate.md",
    "cubecl/attached.rs",
    "cubecl/backend/cuda.rs",
    "cubecl/backend/hip.rs",
    "cubecl/backend/llvm.rs",
    "cubecl/backend/mod.rs",
    "cubecl/backend/vulkan.rs",
    "cubecl/benchmarks.rs",
    "cubecl/card_reads.rs",
    "cubecl/code_array.rs",
    "cubecl/config.rs",
    "cubecl/contracts.rs",
    "cubecl/describe.rs",
    "cubecl/launches.rs",
    "cubecl/lockstep.rs",
    "cubecl/mod.rs",
    "cubecl/names.rs",
    "cubecl/other_cubecl.rs",
    "cubecl/placeholder.rs",
    "cubecl/store.rs",
    "cubecl/store_contracts.rs",
    "cubecl/throughputs.rs",
    "cubecl/tuning.rs",
    "error.rs",
    "interface.rs",
    "kernels.rs",
];

/// Writes the shared files into the `OUT_DIR` of the build script that calls it.
pub fn write_sources() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("a build script calls this"));
    for (name, contents) in SOURCES {
        let file = out.join(name);
        fs::create_dir_all(file.parent().unwrap_or(&out))?;
        fs::write(file, contents)?;
    }
    Ok(())
}
