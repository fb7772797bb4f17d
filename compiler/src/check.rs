//! Checking: running the program as production would, and failing if anything had to compile.

use crate::backend::Venue;
use crate::backend::vulkan::WGSL_ADVICE;
use crate::executable::code_of;
use crate::profile::{self, Gate};
use crate::run::{CacheFolder, Effort, Run, Setup, UNEXPLORED};
use crate::stand_in::Journal;
use crate::target::CardSpec;
use crate::vary::{self, Values};
use crate::{Error, Execution, Runner, Target, Workload, backend};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_bundle::profile::{Model, Profile};
use frozen_kernels_bundle::{BuildId, Key};
use frozen_kernels_host::find::Found;
use frozen_kernels_host::report::Report;
use frozen_kernels_host::session::{Process, Request};
use frozen_kernels_host::{find, in_place, vars};
use serde::Serialize;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};

/// The seeds for a program that tunes. A freeze uses 0.
const DEFAULT_SEEDS: [u64; 4] = [1, 2, 3, 4];
const DEFAULT_DRAWS: u16 = 16;
/// The most runs for one verdict on misses that may be a matter of timing.
const TRIES: u32 = 5;
const RACED: &str = "one run compiled a kernel that overwrites another input than the frozen one, and \
    a later run did not. A start may do the same now and then, unless FROZEN_KERNELS_LOCKSTEP=1 is set";

/// How to check.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CheckOptions {
    /// Bundle files or folders. By default those that the program finds itself.
    pub bundles: Vec<PathBuf>,
    /// The driver to answer as. By default the target's oldest, with any newer call that the
    /// program makes.
    pub driver: Option<DriverVersion>,
    /// Seeds of the stand-in's timings. By default one, or several if the program tunes.
    pub seeds: Vec<u64>,
    /// Profiles, whose misses must be frozen now.
    pub profiles: Vec<PathBuf>,
    /// Whether a run that tunes fails.
    pub deny_tuning: bool,
    /// How many values of a workload's ranges are run as each card. By default 16.
    pub draws: Option<NonZero<u16>>,
}

/// The verdict on all runs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// Whether every run passed, and no miss of a profile remains.
    pub ok: bool,
    /// The report of the first run that failed, or else of the first run.
    #[serde(flatten)]
    pub report: Report,
    /// What the stand-in computed, in all runs.
    pub execution: Execution,
    /// The newest of the runs' `program_oldest_driver`.
    pub program_oldest_driver: Option<DriverVersion>,
    /// The verdict on the profiles' misses, if there are profiles.
    pub profile: Option<Gate>,
    /// Every run.
    pub runs: Vec<CheckedRun>,
}

/// The verdict on one workload, as one card, under one seed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CheckedRun {
    /// The workload and the card.
    pub run: String,
    /// What the workload's placeholders stood for.
    pub values: Values,
    /// The seed of the stand-in's timings.
    pub seed: Option<u64>,
    /// Why it failed. Empty if it passed.
    pub faults: Vec<String>,
    /// What the user should know, though it is no failure.
    pub warnings: Vec<String>,
    /// The stand-in's CUDA version, or the newer one that the program's calls need.
    pub program_oldest_driver: Option<DriverVersion>,
    /// What the stand-in was handed.
    pub stand_in: Option<Journal>,
    #[serde(skip)]
    models: Vec<Model>,
    #[serde(skip)]
    builds: Vec<BuildId>,
    /// Where the program found bundles.
    #[serde(skip)]
    bundle_paths: Vec<PathBuf>,
    /// The runtime's report.
    #[serde(flatten)]
    pub report: Report,
}

/// Runs each workload as each card of each target, without the disk cache. `finished` is called
/// after every run.
///
/// An architecture runs as one card for each SM count, and as each card of the profiles.
pub fn check(
    runner: &Runner,
    targets: &[Target],
    workloads: &[Workload],
    options: &CheckOptions,
    finished: &dyn Fn(&CheckedRun),
) -> Result<Checked, Error> {
    let (variables, codes) = (variables(targets, options)?, RefCell::default());
    let checker = Checker { runner, options, variables, codes, finished };
    let mut runs = Vec::<CheckedRun>::new();
    let profile = profile::files::read_all(&options.profiles)?;
    for target in &profile::targets::widened(targets, &profile) {
        checker.run_as(target, venues(target, &profile, options)?, workloads, &mut runs)?;
    }
    let failed = runs.iter().find(|run| !run.faults.is_empty());
    let report = failed.or(runs.first()).map(|run| run.report.clone()).unwrap_or_default();
    let mut execution = Execution::default();
    runs.iter()
        .flat_map(|run| &run.stand_in)
        .for_each(|journal| execution.absorb(&journal.execution));
    let program_oldest_driver = runs.iter().filter_map(|run| run.program_oldest_driver).max();
    let profile = (!options.profiles.is_empty()).then(|| gate(&profile, &runs)).transpose()?;
    let is_open = profile.as_ref().is_none_or(|gate| gate.missing.is_empty());
    let ok = failed.is_none() && !runs.is_empty() && is_open;
    Ok(Checked { ok, report, execution, program_oldest_driver, profile, runs })
}

fn venues(target: &Target, profile: &Profile, options: &CheckOptions) -> Result<Vec<Venue>, Error> {
    let as_cards = |cards: &[CardSpec]| {
        cards.iter().map(|card| Venue::as_card(card, options.driver)).collect()
    };
    match target {
        _ if let Some(radeon) = target.radeon() => {
            let others = radeon.kin_in(profile).into_iter().filter(|it| *it != radeon);
            Ok([radeon.clone()].into_iter().chain(others).map(Venue::Shim).collect())
        }
        Target::Attached(backend) if backend.attached().is_empty() => {
            Err(Error::NoDevice(backend.without_device()))
        }
        Target::Attached(_) => Ok(vec![Venue::Attached]),
        Target::Simulated(target) if target.is_architecture => {
            as_cards(&profile::targets::telling_cards(target, profile))
        }
        Target::Simulated(target) => as_cards(&target.cards),
    }
}

/// Holds the profile against the bundles of the builds that ran.
fn gate(profile: &Profile, runs: &[CheckedRun]) -> Result<Gate, Error> {
    if profile.cards.values().all(|facts| facts.misses.is_empty()) {
        return Ok(Gate::default());
    }
    let builds = BTreeSet::from_iter(runs.iter().flat_map(|run| &run.builds));
    let paths = BTreeSet::from_iter(runs.iter().flat_map(|run| &run.bundle_paths));
    let found = find::in_places(&Vec::from_iter(paths.into_iter().cloned()));
    let mut bundles = Vec::from_iter(found.into_iter().filter_map(|found| found.bundle.ok()));
    bundles.retain(|bundle| builds.contains(&bundle.manifest().build));
    let used = runs.iter().flat_map(|run| &run.report.bundles).find(|bundle| bundle.used > 0);
    if let Some(used) = used.filter(|_| bundles.is_empty()) {
        return Err(Error::Usage(format!(
            "cannot hold the profile against {}. Name the bundles' files with --bundles",
            used.path
        )));
    }
    let models = runs.iter().flat_map(|run| run.models.clone()).collect();
    Ok(Gate::of(profile, &models, &bundles))
}

struct Checker<'a> {
    runner: &'a Runner,
    options: &'a CheckOptions,
    variables: Vec<(&'static str, OsString)>,
    /// The hash of the code of each executable or library that has run.
    codes: RefCell<BTreeMap<PathBuf, Option<Key>>>,
    finished: &'a dyn Fn(&CheckedRun),
}

impl Checker<'_> {
    /// The runtime goes by the build id alone, and so takes a stale bundle if that id is fixed.
    fn stale_bundles(&self, run: &Run, dir: &Path) -> BTreeSet<String> {
        let (mut codes, mut faults) = (self.codes.borrow_mut(), BTreeSet::new());
        for Process { object, outcome, .. } in &run.processes {
            let bundles = outcome.iter().flat_map(|outcome| &outcome.report.bundles);
            let used =
                Vec::from_iter(bundles.filter(|it| it.used > 0).map(|it| dir.join(&it.path)));
            for Found { path, bundle } in find::in_places(&used) {
                let code = *codes.entry(object.clone()).or_insert_with(|| code_of(object));
                if let Ok(Err(mismatch)) = bundle.map(|bundle| bundle.manifest().check_code(code)) {
                    faults.insert(format!(
                        "{} gave it stale kernels: {mismatch}. Freeze this executable, and let the \
                         linker compute its build id",
                        path.display()
                    ));
                }
            }
        }
        faults
    }

    fn run_as(
        &self,
        target: &Target,
        venues: Vec<Venue>,
        workloads: &[Workload],
        runs: &mut Vec<CheckedRun>,
    ) -> Result<(), Error> {
        for venue in venues {
            let is_first = runs.is_empty();
            for workload in workloads {
                let setup = Setup {
                    workload,
                    values: &[],
                    backend: target.backend(),
                    venue: venue.clone(),
                    offers_newer_calls: self.options.driver.is_none(),
                    ties: self.options.seeds.is_empty(),
                    effort: Effort::from(self.runner.execute),
                    tape: None,
                    request: Request::Observe,
                    variables: self.variables.clone(),
                    is_first,
                    cache_folder: CacheFolder::Guarded,
                };
                self.run_with_drawn_values(setup, runs)?;
            }
        }
        Ok(())
    }

    /// Where there are more values than draws, each gets one seed, and another than the last.
    fn run_with_drawn_values(&self, setup: Setup, runs: &mut Vec<CheckedRun>) -> Result<(), Error> {
        let space = setup.workload.space()?;
        let draws = self.options.draws.map_or(DEFAULT_DRAWS, NonZero::get).into();
        for (n, point) in (1..).zip(vary::to_check(&space, draws, &setup.label())) {
            let seeds = match &*self.options.seeds {
                [] if space.len() > draws => &[n],
                [] => &DEFAULT_SEEDS[..],
                chosen => chosen,
            };
            let (values, is_first) = (&[space.values(&point)], setup.is_first && n == 1);
            self.run_with_each_seed(Setup { values, is_first, ..setup.clone() }, seeds, runs)?;
        }
        Ok(())
    }

    /// A program leaves the recorded path now and then if its own tuner goes by the wall clock, or
    /// if CubeCL's threads race for a tensor. A kernel that the workload lacks is missed in every try.
    ///
    /// Gives the last run, and whether such a race was the reason for another.
    fn run_without_detours(&self, setup: &mut Setup, tries: u32) -> Result<(Run, bool), Error> {
        let (mut run, mut has_raced) = (self.runner.persistently(setup)?, false);
        setup.ties &= run.is_large();
        for _ in 1..tries {
            let report = run.report();
            let may_have_raced = report.misses.iter().any(in_place::is_another_form);
            let may_have_wandered = setup.ties && run.times_itself() && report.jit > 0;
            if !(run.status.success() && (may_have_raced || may_have_wandered)) {
                break;
            }
            has_raced |= may_have_raced;
            setup.is_first = false;
            run = self.runner.persistently(setup)?;
        }
        Ok((run, has_raced))
    }

    fn run_with_each_seed(
        &self,
        mut setup: Setup,
        seeds: &[u64],
        runs: &mut Vec<CheckedRun>,
    ) -> Result<(), Error> {
        for &seed in seeds {
            setup.venue = setup.venue.with_seed(seed);
            let has_failed = runs.iter().any(|run| !run.faults.is_empty());
            let tries = if has_failed { 1 } else { TRIES };
            let (run, has_raced) = self.run_without_detours(&mut setup, tries)?;
            let times_itself = run.times_itself();
            let stale =
                self.stale_bundles(&run, setup.workload.dir.as_deref().unwrap_or(Path::new("")));
            let mut run = judge(&setup, &run);
            run.faults.extend(stale);
            run.warnings.extend((times_itself && setup.ties).then(|| UNEXPLORED.into()));
            run.warnings.extend((has_raced && run.report.jit == 0).then(|| RACED.into()));
            if self.options.deny_tuning && run.report.tuning.measured > 0 {
                run.faults.push(format!(
                    "{} of its tuning results were measured. Freeze with a profile of this card and workload",
                    run.report.tuning.measured
                ));
            }
            (self.finished)(&run);
            let tunes = (times_itself && !setup.ties || run.report.tuning.measured > 0)
                && run.faults.is_empty();
            runs.push(run);
            if setup.venue.is_real() || (self.options.seeds.is_empty() && !tunes) {
                break;
            }
            setup.is_first = false;
        }
        Ok(())
    }
}

fn variables(
    targets: &[Target],
    options: &CheckOptions,
) -> Result<Vec<(&'static str, OsString)>, Error> {
    // Strict mode would stop at the first miss, and the user wants to see them all.
    let mut variables =
        vec![(vars::CACHE, "off".into()), (vars::STRICT, "0".into()), (vars::EXPLAIN, "1".into())];
    variables.push((vars::PROFILE, OsString::new()));
    if !options.bundles.is_empty() {
        let absolute = options
            .bundles
            .iter()
            .map(|path| std::path::absolute(path).map_err(Error::io("find", path)));
        let joined = std::env::join_paths(absolute.collect::<Result<Vec<_>, _>>()?);
        let unusable = |_| {
            Error::Usage(format!(
                "a bundle's path cannot hold ':', which separates those in {}",
                vars::PATH
            ))
        };
        variables.push((vars::PATH, joined.map_err(unusable)?));
    }
    // A miss must be able to compile, in order to be named.
    let backends = backend::details(targets.iter().map(Target::backend));
    variables.extend(backends.flat_map(|backend| backend.variables_to_compile()));
    Ok(variables)
}

fn judge(setup: &Setup, run: &Run) -> CheckedRun {
    let report = run.report();
    let mut faults = Vec::from_iter(run.diagnose().err().map(|error| error.to_string()));
    let is_ours = run.devices().iter().any(|device| setup.backend.owns(&device.platform()));
    if run.is_on_wgsl(setup.backend) {
        faults.push(format!("its kernels were compiled as WGSL. {WGSL_ADVICE}"));
    }
    if faults.is_empty() && (!is_ours || report.bundle + report.jit == 0) {
        faults.push(format!(
            "it launched no kernel that can be frozen for this target. {}",
            backend::without_kernels(setup.backend, &run.devices())
        ));
    }
    if faults.is_empty() && run.is_cut_short() {
        faults.push(
            "one of its processes ended without its exit handlers, and gave no report".into(),
        );
    }
    if report.jit > 0 {
        faults.push(format!(
            "{} of {} kernels were compiled",
            report.jit,
            report.jit + report.bundle
        ));
    }
    match &run.journal {
        Some(journal) => {
            let beyond_misses = journal.ptx > 0 && (report.jit == 0 || report.driver.ptx > 0);
            faults.extend(beyond_misses.then(|| {
                format!(
                    "the driver was handed PTX for {} kernels, and would have to compile it",
                    journal.ptx
                )
            }));
            faults.extend(
                journal.refused.iter().map(|why| format!("the driver refused a module: {why}")),
            );
        }
        None => faults.extend(setup.backend.driver_fault(&report).filter(|_| is_ours)),
    }
    let seed = setup.venue.machine().map(|machine| machine.seed);
    let (program_oldest_driver, rise) = setup.driver_needed(run);
    let dir = setup.workload.dir.as_deref().unwrap_or(Path::new(""));
    CheckedRun {
        run: run.label.clone(),
        values: setup.values.first().cloned().unwrap_or_default(),
        seed,
        faults,
        warnings: rise
            .filter(|_| setup.offers_newer_calls)
            .into_iter()
            .chain(run.warnings())
            .collect(),
        program_oldest_driver,
        stand_in: run.journal.clone(),
        models: run.devices().into_iter().map(Model::of).collect(),
        builds: run.processes.iter().filter_map(|process| process.build.clone()).collect(),
        bundle_paths: report.bundles.iter().map(|bundle| dir.join(&bundle.path)).collect(),
        report,
    }
}
