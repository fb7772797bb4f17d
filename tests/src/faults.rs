//! Drivers and file systems that misbehave.

use crate::{Run, Site, root, variable};
use std::path::PathBuf;
use std::process::Command;

impl Site {
    /// Takes these functions out of the site's driver.
    pub fn hide_from_driver(&self, names: &[&str]) {
        let mut library = self.read("driver/libcuda.so");
        for name in names {
            let symbol = format!("\0{name}\0").into_bytes();
            let at = library.windows(symbol.len()).position(|bytes| bytes == symbol).expect(name);
            library[at + 1] = b'_';
        }
        self.write("driver/libcuda.so", library);
    }

    /// Makes the runtime take the site's driver for a real one.
    pub fn disguise_driver(&self) {
        self.hide_from_driver(&["freeze_kernels_stand_in"]);
    }

    /// Makes `command` meet `faults`, such as `PATHS=cache ERRNO=5`. `programs/faults.c` lists them.
    pub fn inject<'a>(&self, command: &'a mut Command, faults: &str) -> &'a mut Command {
        if !self.path("faults.so").exists() {
            let source = root().join("tests/programs/faults.c");
            self.command("cc -shared -fPIC -o faults.so").arg(source).run().ok();
        }
        let theirs = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        let preloads = [self.path("faults.so")].into_iter();
        let preloads = preloads.chain(theirs.and_then(|(_, value)| Some(value?.into())));
        command.env("LD_PRELOAD", std::env::join_paths(preloads).unwrap());
        for (name, value) in faults.split_whitespace().map(|fault| fault.split_once('=').unwrap()) {
            command.env(format!("FAULT_{name}"), value);
        }
        command.env("FAULT_LOG", self.path("faults.log"))
    }

    /// The variables for a lavapipe on which no wait times out.
    pub fn patient_vulkan(&self) -> [(&'static str, PathBuf); 2] {
        self.behind_a_front("PATIENT")
    }

    /// The same for one on which CubeCL falls back to WGSL.
    pub fn weak_vulkan(&self) -> [(&'static str, PathBuf); 2] {
        self.behind_a_front("WEAK")
    }

    /// The same for one that has the same properties, and an older SPIR-V.
    pub fn old_vulkan(&self) -> [(&'static str, PathBuf); 2] {
        self.behind_a_front("OLD")
    }

    fn behind_a_front(&self, name: &str) -> [(&'static str, PathBuf); 2] {
        let (front, json) = (format!("{name}.so"), format!("{name}.json"));
        let original = variable("VK_DRIVER_FILES");
        let mut manifest: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&original).unwrap()).unwrap();
        let library = &mut manifest["ICD"]["library_path"];
        let driver = original.with_file_name(library.as_str().unwrap());
        let mut compile = self.command(&format!("cc -shared -fPIC -o {front} -D{name}"));
        compile
            .arg(format!("-DDRIVER={driver:?}"))
            .arg(root().join("tests/programs/vulkan_front.c"));
        compile.run().ok();
        *library = self.path(front).to_str().into();
        self.write(&json, manifest.to_string());
        ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, self.path(&json)))
    }

    /// Takes the calls that faults have met since the last call.
    pub fn faulted_calls(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.path("faults.log")).unwrap_or_default();
        let _ = std::fs::remove_file(self.path("faults.log"));
        log.lines().map(str::to_owned).collect()
    }

    /// Writes an executable shell script.
    pub fn script(&self, name: &str, body: &str) {
        // Through another process, because a file that this one writes could be busy in a sibling's fork.
        self.write(&format!("{name}.txt"), format!("#!/bin/sh\n{body}\n"));
        self.command(&format!("install -m 755 {name}.txt {name}")).run().ok();
    }
}
