//! Freezing: recording, compiling and packing, overlapped on all cores.

use crate::compile::Compiler;
use crate::pack::{Draft, Packed};
use crate::record::{Lane, Recorder, Recording};
use crate::stand_in::Machine;
use crate::target::catalog::CATALOG;
use crate::{Error, Runner, Target, Workload, toolkit};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_bundle::{BuildId, EXTENSION, Key, slug};
use frozen_kernels_host::cache::{self, Cache, Shelf};
use frozen_kernels_host::find;
use serde::Serialize;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// How to freeze.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FreezeOptions {
    /// The folder for the bundles. By default `<executable>.kernels`.
    pub out: Option<PathBuf>,
    /// The driver to record as. By default the target's oldest, whose PTX all later ones load.
    pub driver: Option<DriverVersion>,
    /// The assembler. By default the first that is installed.
    pub ptxas: Option<PathBuf>,
    /// Freeze without machine code.
    pub ptx_only: bool,
    /// Keep what an existing bundle of the same build holds.
    pub append: bool,
    /// On a real device, drop the candidates that lost.
    pub prune: bool,
    /// How many programs and assemblers run at once. By default one a core.
    pub jobs: Option<NonZero<usize>>,
    /// A folder that keeps assembled code between freezes.
    pub assembly_cache: Option<PathBuf>,
}

/// What a freeze is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Progress {
    /// A workload starts.
    Recording(String),
    /// A workload starts again, with other candidates winning.
    Replaying(String),
    /// This many distinct modules have been recorded so far.
    Found(u64),
    /// A kernel's module has been compiled.
    Compiled(String),
    /// Something that the user should know.
    Warning(String),
}

/// What a freeze made.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Frozen {
    /// The bundles.
    pub bundles: Vec<Packed>,
    /// How often `ptxas` was started: once for each module that the assembly cache lacked.
    pub ptxas_runs: u64,
}

/// Records `workloads` for each target, and writes one bundle a target.
///
/// Nothing is written unless every recording succeeded, and each bundle is replaced atomically.
pub fn freeze(
    runner: &Runner,
    targets: &[Target],
    workloads: &[Workload],
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Frozen, Error> {
    let (lanes, lanes_of) = plan(runner, targets, options, progress)?;
    let uses_toolkit = targets.iter().any(|target| target.backend().uses_toolkit());
    let ptxas = (uses_toolkit && !options.ptx_only)
        .then(|| toolkit::ptxas(options.ptxas.as_deref()))
        .transpose()?;
    let libdevice_root = uses_toolkit.then(|| toolkit::libdevice_root(ptxas.as_ref())).flatten();
    let compiler = Compiler::new(ptxas, options.assembly_cache(), runner, progress);
    let recorder = Recorder {
        runner,
        workloads,
        libdevice_root: libdevice_root.as_deref(),
        prune: options.prune,
        progress,
    };

    let recordings: Vec<OnceLock<Recording>> = lanes.iter().map(|_| OnceLock::new()).collect();
    let record = |index: usize| {
        recorder.record(&lanes[index], index == 0).map(|r| drop(recordings[index].set(r)))
    };
    let shelves = || {
        let shipped = lanes.iter().enumerate().filter(|(_, lane)| !lane.is_witness);
        let shelves = shipped.flat_map(|(index, lane)| {
            let shelves = lane
                .spool
                .all_shelves()
                .into_iter()
                .filter(|s| lane.backend.owns(&s.manifest.platform));
            shelves.map(move |shelf| (index, &lane.spool, shelf))
        });
        shelves.collect()
    };
    work(runner, options, &compiler, (lanes.len(), &record), &shelves)?;

    let mut drafts = Vec::new();
    for (target, indices) in targets.iter().zip(&lanes_of) {
        let recordings: Vec<_> =
            indices.iter().filter_map(|&i| Some((&lanes[i], recordings[i].get()?))).collect();
        let builds: BTreeSet<&BuildId> =
            recordings.iter().flat_map(|(_, recording)| recording.keys()).collect();
        let before = drafts.len();
        for build in builds {
            let lanes: Vec<_> = recordings
                .iter()
                .filter_map(|(lane, recording)| Some((*lane, recording.get(build)?)))
                .collect();
            let (lane, recorded) = lanes[0];
            let made = match target {
                Target::Simulated(target) => {
                    Vec::from_iter(Draft::simulated(target, build, &lanes, &compiler))
                }
                Target::Attached(_) => Draft::attached(lane, build, recorded, &compiler)?,
            };
            drafts.extend(made.into_iter().map(|draft| (recorded.object.clone(), draft)));
        }
        if drafts.len() == before {
            let run = workloads.first().map_or("the program".into(), Workload::to_string);
            return Err(Error::NothingRecorded { run, advice: target.backend().without_kernels() });
        }
    }
    let bundles = save(runner, drafts, options.out.as_deref(), options.append)?;
    Ok(Frozen::new(bundles, compiler, progress))
}

/// Turns what `cache` holds for `program` into bundles, one a device. Where `ptxas` is installed,
/// kernels that lack machine code get it.
pub fn export(
    runner: &Runner,
    cache: &Cache,
    program: &Path,
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Frozen, Error> {
    let shelves = cache.shelves(&crate::build_id_of(program)?);
    if shelves.is_empty() {
        let cause = std::io::Error::other(format!(
            "it holds nothing for this build of {}. Run the program first, with the same FROZEN_KERNELS_CACHE",
            program.display()
        ));
        return Err(Error::io("export", cache.dir())(cause));
    }
    let ptxas = match toolkit::ptxas(options.ptxas.as_deref()) {
        Err(Error::NoPtxas) => None,
        found => Some(found?),
    };
    let compiler = Compiler::new(ptxas, options.assembly_cache(), runner, progress);
    let find = || shelves.iter().map(|shelf| (0, cache, shelf.clone())).collect();
    work(runner, options, &compiler, (0, &|_| Ok(())), &find)?;
    let object = crate::executable::locate(program)?;
    let drafts = shelves
        .iter()
        .map(|shelf| (object.clone(), Draft::of_shelf(cache, shelf, None, &compiler)));
    let bundles = save(runner, drafts.collect(), options.out.as_deref(), options.append)?;
    Ok(Frozen::new(bundles, compiler, progress))
}

impl Frozen {
    fn new(bundles: Vec<Packed>, compiler: Compiler, progress: &dyn Fn(Progress)) -> Self {
        bundles.iter().filter_map(Packed::shortfall).map(Progress::Warning).for_each(progress);
        Self { bundles, ptxas_runs: compiler.ptxas_runs.into_inner() }
    }
}

impl FreezeOptions {
    fn assembly_cache(&self) -> Option<Cache> {
        self.assembly_cache.as_ref().map(|dir| Cache::new(dir, cache::DEFAULT_LIMIT))
    }
}

/// The lanes to record, and those that each target needs. Cards that CubeCL cannot tell apart
/// while compiling share a lane.
fn plan(
    runner: &Runner,
    targets: &[Target],
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Vec<Lane>, Vec<Vec<usize>>), Error> {
    if options.prune && targets.iter().any(|target| matches!(target, Target::Simulated(_))) {
        let why =
            "--prune needs real winners, so it works only with --target cuda or --target vulkan";
        return Err(Error::Usage(why.into()));
    }
    let (mut lanes, mut lanes_of) = (Vec::<Lane>::new(), Vec::new());
    for target in targets {
        let machines = match target {
            Target::Attached(backend) if backend.attached().is_empty() => {
                return Err(Error::NoDevice(backend.without_device()));
            }
            Target::Attached(_) => vec![(None, false)],
            Target::Simulated(simulated) => {
                let first = &simulated.cards[0];
                if simulated.is_architecture
                    && CATALOG.architecture(first.arch).is_some_and(|a| a.default_sms.is_some())
                {
                    progress(Progress::Warning(format!(
                        "no {} card is built in, so it is recorded with {} SMs. For kernels that depend on \
                         that count, use the file that `freeze-kernels targets --attached` prints",
                        first.arch, first.sms
                    )));
                }
                let driver = first.driver(options.driver)?;
                let mut cards = simulated.cards.clone();
                cards.sort_by_key(|card| card.sms);
                cards.dedup_by_key(|card| card.sms);
                let cards = cards
                    .into_iter()
                    .map(|card| (card, false))
                    .chain(simulated.witness().map(|card| (card, true)));
                cards
                    .map(|(card, is_witness)| {
                        (Some(Machine { cards: vec![card], driver, seed: 0 }), is_witness)
                    })
                    .collect()
            }
        };
        let mut indices = Vec::new();
        for (machine, is_witness) in machines {
            let is_same = |lane: &Lane| {
                lane.machine == machine && lane.backend.name() == target.backend().name()
            };
            indices.push(lanes.iter().position(is_same).unwrap_or(lanes.len()));
            if indices.last() == Some(&lanes.len()) {
                let spool = Cache::new(runner.new_dir()?.keep(), u64::MAX);
                lanes.push(Lane { backend: target.backend(), machine, spool, is_witness });
            }
        }
        lanes_of.push(indices);
    }
    Ok((lanes, lanes_of))
}

type Record<'a> = &'a (dyn Fn(usize) -> Result<(), Error> + Sync);

/// Runs the threads. Each records a lane while one waits, and otherwise compiles what the spools
/// have received. The first error stops them all.
fn work<'c>(
    runner: &Runner,
    options: &FreezeOptions,
    compiler: &Compiler,
    (lanes, record): (usize, Record),
    shelves: &(dyn Fn() -> Vec<(usize, &'c Cache, Shelf)> + Sync),
) -> Result<(), Error> {
    let (started, finished, failure) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(None));
    let worker = || -> Result<(), Error> {
        while let Some(lane) =
            Some(started.fetch_add(1, Ordering::SeqCst)).filter(|lane| *lane < lanes)
        {
            record(lane)?;
            finished.fetch_add(1, Ordering::SeqCst);
        }
        while !runner.stop.load(Ordering::Relaxed) {
            let is_last_look = finished.load(Ordering::SeqCst) == lanes;
            match compiler.next(shelves) {
                Some(job) => compiler.compile(job)?,
                None if is_last_look => return Ok(()),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Error::Interrupted)
    };
    let jobs = options.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    std::thread::scope(|scope| {
        for _ in 0..jobs.min(1024) {
            scope.spawn(|| {
                if let Err(error) = worker() {
                    failure.lock().unwrap().get_or_insert(error);
                    runner.stop.store(true, Ordering::Relaxed);
                }
            });
        }
    });
    let failure = failure.into_inner().unwrap();
    // The flag stays set only for the caller's own interruption, so that the runner can be reused.
    runner.stop.store(matches!(failure, Some(Error::Interrupted)), Ordering::Relaxed);
    failure.map_or(Ok(()), Err)
}

/// Writes each draft into `out`, or beside the executable or library that it belongs to.
fn save(
    runner: &Runner,
    drafts: Vec<(PathBuf, Draft)>,
    out: Option<&Path>,
    append: bool,
) -> Result<Vec<Packed>, Error> {
    let mut placed = Vec::<(PathBuf, Draft)>::new();
    let several_programs = out.is_some() && drafts.iter().any(|(object, _)| *object != drafts[0].0);
    for (object, mut draft) in drafts {
        let (folder, manifest) =
            (out.map_or(find::default_folder(&object), Path::to_owned), draft.writer.manifest());
        let mut name = slug(&manifest.target);
        if several_programs {
            name +=
                &format!("-{}", slug(&object.file_name().unwrap_or_default().to_string_lossy()));
        }
        let path_of = |name: &str| folder.join(format!("{name}.{EXTENSION}"));
        if placed.iter().any(|(taken, _)| *taken == path_of(&name)) {
            name += &format!("-{:.8}", Key::of(&manifest));
        }
        let path = path_of(&name);
        if append {
            draft.append_to(&path).map_err(|cause| Error::Append { path: path.clone(), cause })?;
        }
        placed.push((path, draft));
    }
    if runner.stop.load(Ordering::Relaxed) {
        return Err(Error::Interrupted);
    }
    placed.into_iter().map(|(path, draft)| draft.save(&path)).collect()
}
