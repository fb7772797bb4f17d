//! `freeze-kernels`, without a command.

use super::output::{count, size};
use super::{Output, plan};
use crate::{FreezeOptions, Frozen, Packed, ProfileUse, Progress, backend};
use frozen_kernels_host::cache;
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::HashSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Args {
    /// The folder for the bundles [default: PROGRAM.kernels]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Add to an existing bundle of the same build
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    profiles: plan::Profiles,
    /// Drop the tuning candidates that lost, by a profile or on a real device
    #[arg(long)]
    prune: bool,
    /// Freeze without ptxas, leaving the last step to the driver
    #[arg(long, conflicts_with = "ptxas")]
    ptx_only: bool,
    #[command(flatten)]
    assembly: Assembly,
    #[command(flatten)]
    patience: plan::Patience,
    #[command(flatten)]
    plan: plan::Args,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Assembly {
    /// The assembler [default: from CUDA_PATH, PATH, a toolkit or NVIDIA's wheel]
    #[arg(long, value_name = "PATH")]
    ptxas: Option<PathBuf>,
    /// Programs and assemblers to run at once [default: one a core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Keep assembled code here, or `off` [default: $FREEZE_KERNELS_CACHE, else freeze-kernels in your cache folder]
    #[arg(long, value_name = "DIR")]
    assembly_cache: Option<PathBuf>,
    /// Leave NVIDIA's libdevice out; a miss then needs a toolkit
    #[arg(long)]
    no_libdevice: bool,
}

/// The folder that keeps assembled code, given what the command line says.
pub fn assembly_cache(chosen: Option<PathBuf>) -> Option<PathBuf> {
    match chosen.or_else(|| frozen_kernels_host::vars::path("FREEZE_KERNELS_CACHE")) {
        Some(dir) => (!dir.as_os_str().eq_ignore_ascii_case("off")).then_some(dir),
        None => cache::default_dir().map(|dir| dir.with_file_name("freeze-kernels")),
    }
}

impl Assembly {
    pub fn options(self) -> FreezeOptions {
        let Self { ptxas, jobs, assembly_cache: chosen, no_libdevice } = self;
        FreezeOptions {
            ptxas,
            jobs,
            no_libdevice,
            assembly_cache: assembly_cache(chosen),
            ..FreezeOptions::default()
        }
    }
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let Args { out, append, profiles, prune, ptx_only, assembly, patience, plan } = args;
    let (driver, plan) = (plan.driver, plan.resolve(output)?);
    let options = FreezeOptions {
        out: out.or(plan.out),
        driver,
        ptx_only,
        append,
        prune,
        profiles: profiles.or(plan.profiles),
        ..assembly.options()
    };
    if let Some(out) = options.out.as_ref().filter(|out| out.is_file()) {
        return Err(crate::Error::Usage(format!(
            "{} is a file, and --out names a folder",
            out.display()
        ))
        .into());
    }
    let runner = patience.runner(plan.execute, output)?;
    with_progress(output, |progress| {
        crate::freeze(&runner, &plan.targets, &plan.workloads, &options, progress)
    })
}

/// Runs `work` under a progress bar, or with plain lines off a terminal, and prints its summary.
pub fn with_progress(
    output: &Output,
    work: impl FnOnce(&(dyn Fn(Progress) + Sync)) -> Result<Frozen, crate::Error>,
) -> anyhow::Result<ExitCode> {
    let bar = if output.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
    bar.set_style(
        ProgressStyle::with_template(
            "{prefix:>12.cyan.bold} [{bar:25}] {pos}/{len} kernels, {elapsed}",
        )?
        .progress_chars("=> "),
    );
    bar.set_prefix("Compiling");
    bar.enable_steady_tick(Duration::from_millis(200));
    let said = Mutex::new(HashSet::new());
    let is_news = |text: String| said.lock().unwrap().insert(text);
    let frozen = work(&|progress| match progress {
        Progress::Recording(run) => bar.suspend(|| output.status("Recording", run)),
        Progress::Replaying(run) if is_news(run.clone()) => {
            bar.suspend(|| {
                output.status(
                    "Replaying",
                    format_args!("{run}, with other tuning candidates winning"),
                )
            });
        }
        Progress::Warning(warning) if is_news(warning.clone()) => {
            bar.suspend(|| output.warning(warning))
        }
        Progress::Replaying(_) | Progress::Warning(_) => {}
        Progress::Found(modules) => bar.set_length(modules),
        Progress::Compiled(kernel) => {
            bar.inc(1);
            if output.verbose {
                bar.suspend(|| output.status("Compiled", kernel));
            } else if bar.is_hidden() && bar.position().is_multiple_of(50) {
                output.status("Compiled", count(bar.position(), "kernel"));
            }
        }
    });
    bar.finish_and_clear();
    let frozen = frozen?;
    output.interventions(&frozen.execution);
    let bundles = frozen.bundles.iter().flat_map(summary);
    output.result(&frozen, || bundles.chain(frozen.profiles.iter().map(profile_line)).collect())?;
    Ok(ExitCode::SUCCESS)
}

fn profile_line(used: &ProfileUse) -> String {
    let ProfileUse { card, settled, open, stale, .. } = used;
    let causes = [
        (used.other_cubecl, "of another CubeCL"),
        (used.other_candidates, "with other candidates"),
        (used.cannot_run, "unable to run"),
        (used.unmet, "not met by the workloads"),
    ];
    let causes = causes.iter().filter(|(number, _)| *number > 0);
    let causes = Vec::from_iter(causes.map(|(number, cause)| format!("{number} {cause}")));
    let races = count(settled + open, "race");
    match stale {
        0 => format!("{card}: the profile settles {settled} of {races}"),
        _ => format!(
            "{card}: the profile settles {settled} of {races}, and has {} ({})",
            count(*stale, "stale winner"),
            causes.join(", ")
        ),
    }
}

/// The devices that a bundle serves.
fn coverage(packed: &Packed) -> String {
    let (platform, for_others) = (&packed.manifest.platform, packed.kernels_for_other_cards);
    let kind = backend::details_of(platform).and_then(|backend| backend.kind_of_card(platform));
    match kind.filter(|_| for_others > 0) {
        None => platform.to_string(),
        Some(kind) if for_others == packed.kernels => format!("every {kind}"),
        Some(kind) => {
            format!("{platform} in full, and any other {kind} with {}", count(for_others, "kernel"))
        }
    }
}

pub fn summary(packed: &Packed) -> Vec<String> {
    let Packed {
        path,
        bytes,
        kernels,
        tunings,
        driver_files,
        oldest_driver,
        program_oldest_driver,
        compile_seconds,
        assembly_seconds,
        ..
    } = packed;
    let mut holds = vec![count(*kernels, "kernel")];
    holds.extend((*tunings > 0).then(|| count(*tunings, "tuning result")));
    holds.extend((*driver_files > 0).then(|| count(*driver_files, "driver file")));
    let drivers = program_oldest_driver
        .or(*oldest_driver)
        .map(|oldest| format!(", on drivers for CUDA {oldest} and later"))
        .unwrap_or_default();
    let mut lines = vec![
        format!("{}: {}, {}", path.display(), holds.join(", "), size(*bytes)),
        format!("  serves {}{drivers}", coverage(packed)),
    ];
    if *compile_seconds > 0.0 {
        let ptxas = if *assembly_seconds > 0.0 {
            format!(" and {assembly_seconds:.1} s in ptxas")
        } else {
            String::new()
        };
        lines.push(format!(
            "  saves a cold start what took {compile_seconds:.1} s in CubeCL{ptxas} here"
        ));
    }
    lines
}
