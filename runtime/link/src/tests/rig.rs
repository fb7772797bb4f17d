//! A machine with bundles and a disk cache, and the processes that start on it.

use super::fake::{FakeBackend, FakeCubecl, KERNELS, RACES, stored_key};
use crate::mode::{Mode, OnMiss};
use crate::pipeline::{Ends, Pipeline, Preparation};
use crate::settings::Settings;
use crate::system::write_queue;
use frozen_kernels_bundle::cuda::{self, Card, Compiler};
use frozen_kernels_bundle::{
    Blob, BuildId, CardSet, Code, Device, Effort, Kernel, Key, Manifest, Parameter, Writer,
};
use frozen_kernels_host::report::Report;
use frozen_kernels_host::vars::CachePlace;
use std::path::PathBuf;
use std::sync::Arc;

const CUBECL: &str = "0.0.1";

pub fn card(arch: &str, sm_count: u32, driver: &str) -> Device {
    let (arch, driver) = (arch.parse().unwrap(), driver.parse().unwrap());
    let card = Card::new(format!("card of {sm_count}"), sm_count);
    let card = Card { memory: Some(24 << 30), l2_cache: Some(6 << 20), ..card };
    Device::Cuda(cuda::Device { arch, card, compiler: Compiler::Llvm, driver })
}

pub fn usual_card() -> Device {
    card("sm_86", 80, "12.4")
}

/// Code that drivers load from `oldest_driver` on.
pub fn code(text: &str, oldest_driver: &str) -> Code {
    let blob = Blob::compress(text.as_bytes(), Effort::Fast).unwrap();
    Code { blob, oldest_driver: oldest_driver.parse().ok() }
}

/// An empty bundle of the program, for the usual card.
pub fn manifest() -> Manifest {
    Manifest { target: "a10g".into(), ..Manifest::of(&usual_card(), BuildId::new(&[1]), CUBECL) }
}

/// The kernel of that width, whose images read `portable` and `machine`.
pub fn kernel(width: u128) -> Kernel {
    Kernel {
        machine: Some(code("machine", "12.0")),
        parameters: vec![Parameter("width".into(), width.to_string())],
        ..Kernel::new("scale", Vec::new(), code("portable", "12.0"))
    }
}

pub struct Rig {
    dir: tempfile::TempDir,
    pub settings: Settings,
    pub mode: Mode,
    pub backend: FakeBackend,
}

impl Rig {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = Settings {
            bundle_paths: Some(vec![dir.path().to_owned()]),
            cache: CachePlace::At(dir.path().join("cache")),
            ..Settings::default()
        };
        let (devices, asking) = (vec![usual_card()], Arc::default());
        let backend = FakeBackend { devices, asking, makes_up_timings: false };
        Self { dir, settings, mode: Mode::Production(OnMiss::FallBack), backend }
    }

    /// One with a bundle of these widths.
    pub fn shipping(widths: impl IntoIterator<Item = u128>) -> Self {
        let rig = Self::new();
        rig.ship("a", manifest(), widths.into_iter().map(|width| (width, kernel(width))));
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn ship(
        &self,
        name: &str,
        manifest: Manifest,
        kernels: impl IntoIterator<Item = (u128, Kernel)>,
    ) {
        let mut writer = Writer::new(manifest);
        for (width, kernel) in kernels {
            writer.add_kernel(width.into(), CardSet::only(0), kernel);
        }
        writer.save(&self.path(&format!("{name}.fkb"))).unwrap();
    }

    /// Strict mode's end of the process is a panic with its message.
    pub fn start(&self) -> Process {
        let (cubecl, identity) = (Arc::<FakeCubecl>::default(), (manifest().build, CUBECL.into()));
        let backends = vec![Box::new(self.backend.clone()) as _];
        let preparation =
            Preparation::new(self.mode.clone(), self.settings.clone(), identity, &[], backends);
        let stop = |message: &str| panic!("{message}");
        let ends = Ends { cubecl: cubecl.clone(), store: cubecl.clone(), tool: None, stop };
        Process { pipeline: Pipeline::new(preparation, ends), cubecl }
    }
}

pub struct Process {
    pub pipeline: Pipeline,
    pub cubecl: Arc<FakeCubecl>,
}

impl Process {
    /// Launches a kernel as far as CubeCL's look into its store.
    pub fn look_up(&self, width: u128) -> Option<String> {
        self.cubecl.note_launch(Key::from(width));
        if self.pipeline.watch.is_tracing() {
            self.pipeline.launched("scale");
        }
        self.cubecl.read(KERNELS, &stored_key(width.into()))
    }

    pub fn compile(&self, width: u128) -> String {
        self.cubecl.write(KERNELS, &stored_key(width.into()), "compiled");
        self.pipeline.collect();
        write_queue::CACHE.wait_to_the_end();
        "compiled just now".into()
    }

    /// The code that the driver gets.
    pub fn launch(&self, width: u128) -> String {
        self.look_up(width).unwrap_or_else(|| self.compile(width))
    }

    /// The winner of the one race: the stored one, or else the one that is `fastest` now.
    pub fn race(&self, fastest: u32) -> u32 {
        if let Some(winner) = self.cubecl.read(RACES, b"race") {
            return winner.parse().unwrap();
        }
        self.cubecl.write(RACES, b"race", &fastest.to_string());
        self.pipeline.collect();
        write_queue::CACHE.wait_to_the_end();
        fastest
    }

    pub fn report(&self) -> Report {
        self.pipeline.reporter.report()
    }

    /// The kernels from bundles, from disk and from JIT.
    pub fn origins(&self) -> [u64; 3] {
        let report = self.report();
        [report.bundle, report.disk, report.jit]
    }
}
