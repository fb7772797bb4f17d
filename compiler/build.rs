//! Builds the stand-in driver, which the tool carries inside because `cargo install` installs
//! binaries only.
//!
//! Its executor is several times faster with vector instructions that not every x86-64 has, so
//! there it is built once more with those. The tool picks one when it runs.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::{env, fs};

/// `src/backend/cuda/stand_in/mod.rs` tests for these.
const VECTOR_FEATURES: &str = "-Ctarget-feature=+avx2,+fma,+f16c,+bmi1,+bmi2,+popcnt";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

/// Starts to build a library, or leaves an empty file if it is not wanted.
fn start(name: &str, is_wanted: bool, options: &[&str]) -> Option<Child> {
    let library = PathBuf::from(variable("OUT_DIR")).join(name);
    if !is_wanted {
        fs::write(library, []).expect("OUT_DIR is writable");
        return None;
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["stand-in/lib.rs", "--crate-name=cuda", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["-Cstrip=symbols", "--cap-lints=allow"]).args(options);
    // With this name, a preloaded copy answers every `dlopen("libcuda.so")`.
    rustc.arg("-Clink-arg=-Wl,-soname,libcuda.so");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["--target", &variable("TARGET"), "-o"]).arg(library);
    Some(rustc.spawn().expect("rustc runs"))
}

fn main() {
    println!("cargo::rerun-if-changed=stand-in");
    let is_linux = variable("CARGO_CFG_TARGET_OS") == "linux";
    let is_x86 = variable("CARGO_CFG_TARGET_ARCH") == "x86_64";
    let plain_level = if is_x86 { "-Copt-level=1" } else { "-Copt-level=3" };
    let builds = [
        start("plain.so", is_linux, &[plain_level]),
        start("vector.so", is_linux && is_x86, &["-Copt-level=3", VECTOR_FEATURES]),
    ];
    for mut build in builds.into_iter().flatten() {
        assert!(build.wait().expect("rustc runs").success(), "the stand-in driver does not build");
    }
}
