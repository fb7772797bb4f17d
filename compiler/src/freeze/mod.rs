//! Freezing: recording, compiling and packing, overlapped on all cores.

mod comparison;
mod earlier;
mod embed;
mod export;
mod frozen;
mod home;
mod plan;
mod save;
mod unfinished;
mod work;

pub use export::export;
pub use frozen::Frozen;

use crate::backend::{Bench, Toolchains};
use crate::compile::Modules;
use crate::executable::{self, code_of};
use crate::lane::{Lane, Recording};
use crate::pack::Draft;
use crate::profile;
use crate::record::{Recorder, Studio};
use crate::slots::Slots;
use crate::spool::Stock;
use crate::{Error, FreezeOptions, Progress, Runner, Target, Workload};
use frozen_kernels_bundle::profile::Profile;
use home::Home;
use plan::Plan;
use save::save;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use unfinished::Unfinished;
use work::work;

/// Records `workloads` for each target, and writes one bundle a target.
///
/// Either every bundle is written or none, and each is replaced atomically. With an assembly cache,
/// a freeze that was interrupted, killed or failed midway resumes when it is asked for again.
pub fn freeze(
    runner: &Runner,
    targets: &[Target],
    workloads: &[Workload],
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Frozen, Error> {
    workloads.iter().try_for_each(|workload| workload.space().map(drop))?;
    if options.embed && options.out.is_some() {
        return Err(Error::Usage(
            "`embed` and `out` both say where bundles go. Leave one out".into(),
        ));
    }
    // Saving would refuse it too, though only after all the work.
    if let Some(Ok(program)) = workloads.first().map(|it| executable::locate(&it.program))
        && let Home::Program(program) = Home::of(&program, options)
    {
        embed::check(&program, options)?;
    }
    let unfinished = Unfinished::open(runner, targets, workloads, options)?;
    if unfinished.is_resumed {
        progress(Progress::Resuming);
    }
    let has_finished_a_run = AtomicBool::new(false);
    let progress = |step: Progress| {
        has_finished_a_run.fetch_or(matches!(step, Progress::Runs { .. }), Ordering::Relaxed);
        progress(step);
    };
    let frozen = freeze_in(unfinished.dir(), runner, targets, workloads, options, &progress);
    unfinished.close(&frozen, has_finished_a_run.into_inner());
    frozen
}

fn freeze_in(
    dir: &Path,
    runner: &Runner,
    targets: &[Target],
    workloads: &[Workload],
    options: &FreezeOptions,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Frozen, Error> {
    let profile = &profile::files::read_all(&options.profiles)?;
    let targets = &*profile::targets::widened(targets, profile);
    let mut plan = Plan::new(dir, targets, options, profile)?;
    let (scratch, stop) = (runner.scratch(), &*runner.stop);
    let bench = Bench { options, needs_assembler: true, scratch, stop, progress };
    let toolchains = &Toolchains::new(targets.iter().map(Target::backend), bench)?;
    let modules = Modules::new(toolchains, progress);
    let (slots, (execution, tally)) = (&Slots::new(options.jobs), Default::default());
    let studio = Studio { runner, toolchains, options, profile, slots, progress, execution, tally };
    let recorder = Recorder::new(studio, workloads);

    record_all(&mut plan, &recorder, &modules)?;
    let mut drafts = draft_all(targets, workloads, &plan, profile, &modules)?;
    let mut codes = BTreeMap::new();
    for (object, draft) in &mut drafts {
        draft.writer.set_code(*codes.entry(object.clone()).or_insert_with(|| code_of(object)));
    }
    let bundles = save(runner, drafts, options, toolchains, progress)?;

    let recordings = plan.lanes.iter().filter_map(|lane| lane.recording.get()).flatten();
    let (profiles, warnings) = profile::usage::of(profile, recordings.map(|(_, r)| &r.races));
    recorder.warnings().into_iter().chain(warnings).map(Progress::Warning).for_each(progress);
    let (execution, coverage) = recorder.finish();
    Ok(Frozen { execution, profiles, coverage, ..Frozen::new(bundles, &modules, progress) })
}

/// Records the first lanes, and then those that they show to be needed.
fn record_all(plan: &mut Plan, recorder: &Recorder, modules: &Modules) -> Result<(), Error> {
    let mut recorded = 0;
    while recorded < plan.lanes.len() {
        record_from(recorded, plan, recorder, modules)?;
        recorded = plan.lanes.len();
        plan.add_next_lanes()?;
    }
    // What is left to compile comes last, so that no lane waits for it.
    let stocks = || to_assemble(&plan.lanes, recorder);
    work(recorder.studio.runner, recorder.studio.slots, modules, (0, &|_| Ok(())), &stocks)?;
    check_unreplaced(&plan.lanes)
}

/// Records the lanes from `first` on, and meanwhile compiles what all lanes have brought.
fn record_from(
    first: usize,
    plan: &mut Plan,
    recorder: &Recorder,
    modules: &Modules,
) -> Result<(), Error> {
    let Studio { runner, options, slots, .. } = recorder.studio;
    for (target, lane) in plan.lanes_from(first) {
        if let Some(bundle) = earlier::bundle(target, recorder.workloads, options) {
            earlier::give(&bundle, lane, modules)?;
        }
    }
    let lanes = &plan.lanes[first..];
    lanes.iter().try_for_each(|lane| recorder.expect(lane))?;
    let record = |index: usize| recorder.record(&lanes[index], first + index);
    work(runner, slots, modules, (lanes.len(), &record), &|| to_assemble(&plan.lanes, recorder))
}

fn to_assemble<'a>(lanes: &'a [Lane], recorder: &Recorder) -> Vec<Stock<'a>> {
    lanes.iter().flat_map(|lane| lane.to_assemble(recorder.studio.options.prune)).collect()
}

/// Fails unless every target has a bundle.
fn draft_all(
    targets: &[Target],
    workloads: &[Workload],
    plan: &Plan,
    profile: &Profile,
    modules: &Modules,
) -> Result<Vec<(PathBuf, Draft)>, Error> {
    let mut drafts = Vec::new();
    for (position, target) in targets.iter().enumerate() {
        let made = drafts_of(target, &plan.lanes_of(position), profile, modules)?;
        if made.is_empty() {
            let run = workloads.first().map_or("the program".into(), Workload::to_string);
            return Err(Error::NothingRecorded { run, advice: target.backend().without_kernels() });
        }
        drafts.extend(made);
    }
    Ok(drafts)
}

/// Fails if a file that was recorded now holds another build.
fn check_unreplaced(lanes: &[Lane]) -> Result<(), Error> {
    let recordings = lanes.iter().filter_map(|lane| lane.recording.get()).flatten();
    let files: BTreeSet<_> =
        recordings.map(|(build, recorded)| (&recorded.object, build)).collect();
    for (file, build) in files {
        // Linux gives this name to a running file that has been replaced.
        let was_unlinked = file.as_os_str().as_encoded_bytes().ends_with(b" (deleted)");
        if was_unlinked || crate::build_id_of(file).is_ok_and(|now| now != *build) {
            return Err(Error::Replaced(file.clone()));
        }
    }
    Ok(())
}

/// The bundles of one target, each with the executable or library that it belongs to.
fn drafts_of(
    target: &Target,
    lanes: &[&Lane],
    profile: &Profile,
    modules: &Modules,
) -> Result<Vec<(PathBuf, Draft)>, Error> {
    let builds = lanes.iter().filter_map(|lane| lane.recording.get()).flat_map(Recording::keys);
    let mut drafts = Vec::new();
    for build in BTreeSet::from_iter(builds) {
        let recorded = lanes.iter().find_map(|it| it.recorded(build)).expect("a lane recorded it");
        let made = match target {
            Target::Simulated(target) => {
                Vec::from_iter(Draft::simulated(target, build, lanes, profile, modules))
            }
            Target::Attached(_) => {
                let of_lane =
                    |lane: &&Lane| Draft::with_driver(target, lane, build, profile, modules);
                lanes
                    .iter()
                    .map(of_lane)
                    .collect::<Result<Vec<_>, _>>()?
                    .into_iter()
                    .flatten()
                    .collect()
            }
        };
        drafts.extend(made.into_iter().map(|draft| (recorded.object.clone(), draft)));
    }
    Ok(drafts)
}
