//! Builds the stand-in driver, which the tool carries inside because `cargo install` installs
//! binaries only.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=stand-in");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let library = PathBuf::from(variable("OUT_DIR")).join("libcuda.so");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return fs::write(library, []).expect("OUT_DIR is writable");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["stand-in/lib.rs", "--crate-name=cuda", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "--cap-lints=allow"]);
    // With this name, a preloaded copy answers every `dlopen("libcuda.so")`.
    rustc.arg("-Clink-arg=-Wl,-soname,libcuda.so");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["--target", &variable("TARGET"), "-o"]).arg(library);
    assert!(rustc.status().expect("rustc runs").success(), "the stand-in driver does not build");
}
