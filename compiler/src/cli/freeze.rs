//! `freeze-kernels`, without a command.

use super::meter::Meter;
use super::output::{count, size};
use super::shard::Shard;
use super::{Output, plan};
use crate::{
    Error, FreezeOptions, Frozen, Packed, ProfileUse, Progress, RangeCoverage, Values, backend,
};
use frozen_kernels_host::cache;
use serde::Deserialize;
use std::fs::File;
use std::io::{self, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Args {
    /// The folder for the bundles [default: PROGRAM.kernels]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Put the bundles into the executable, which then ships as one file
    #[arg(long, conflicts_with = "out")]
    embed: bool,
    /// Add to an existing bundle of the same build
    #[arg(long)]
    append: bool,
    #[command(flatten)]
    profiles: plan::Profiles,
    /// Drop the tuning candidates that lost, by a profile or on a real device
    #[arg(long)]
    prune: bool,
    /// Try first the values that brought kernels in an earlier freeze, from what its --json printed
    #[arg(long, value_name = "FILE")]
    start_from: Option<PathBuf>,
    /// Take part I of N of the targets, workloads and ranges; `merge` unites the parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Start over, though the same freeze ended midway
    #[arg(long)]
    fresh: bool,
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
    /// Programs and assemblers to run at once [default: one a core, if the memory allows]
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
    let Args {
        out,
        embed,
        append,
        profiles,
        prune,
        start_from,
        shard,
        fresh,
        ptx_only,
        assembly,
        patience,
        plan,
    } = args;
    let (driver, plan) = (plan.driver, plan.resolve(output)?);
    let options = FreezeOptions {
        embed: embed || (plan.embed && out.is_none()),
        out: out.or(plan.out).filter(|_| !embed),
        driver,
        ptx_only,
        append,
        prune,
        fresh,
        start_from: start_from.as_deref().map_or(Ok(Vec::new()), fruitful_in)?,
        profiles: profiles.or(plan.profiles),
        ..assembly.options()
    };
    if let Some(out) = options.out.as_ref().filter(|out| out.is_file()) {
        return Err(
            Error::Usage(format!("{} is a file, and --out names a folder", out.display())).into()
        );
    }
    let runner = patience.runner(plan.execute.unwrap_or_default(), output)?;
    let (targets, workloads) = match shard {
        Some(shard) => shard.of(plan.targets, plan.workloads),
        None => (plan.targets, plan.workloads),
    };
    if workloads.is_empty() {
        output.result(&Frozen::default(), || vec!["this shard has nothing to freeze".into()])?;
        return Ok(ExitCode::SUCCESS);
    }
    with_progress(output, |progress| {
        crate::freeze(&runner, &targets, &workloads, &options, progress)
    })
}

/// Runs `work` under a progress bar, or with plain lines off a terminal, and prints its summary.
pub fn with_progress(
    output: &Output,
    work: impl FnOnce(&(dyn Fn(Progress) + Sync)) -> Result<Frozen, Error>,
) -> anyhow::Result<ExitCode> {
    let meter = Mutex::new(Meter::new(output));
    let frozen = work(&|progress| meter.lock().unwrap().show(progress));
    drop(meter);
    let frozen = frozen?;
    output.interventions(&frozen.execution);
    let bundles = frozen.bundles.iter().flat_map(summary);
    let ranges = frozen.coverage.iter().flat_map(|coverage| range_lines(coverage, output));
    let lines = bundles.chain(ranges).chain(frozen.profiles.iter().map(profile_line));
    output.result(&frozen, || lines.collect())?;
    Ok(ExitCode::SUCCESS)
}

fn range_lines(coverage: &RangeCoverage, output: &Output) -> Vec<String> {
    const SHOWN: usize = 80;
    let RangeCoverage {
        workload,
        device,
        ranges,
        values,
        tried,
        quiet,
        fruitful,
        replays,
        quiet_replays,
    } = coverage;
    let extent = match tried == values {
        true => format!("all {}", count(*values, "value")),
        false => {
            format!("{tried} of {values} values, of which the last {quiet} brought nothing new")
        }
    };
    let mut lines = vec![format!("{workload} as {device}, {}: ran {extent}", ranges.join(" "))];
    if *replays > 0 {
        lines.push(format!(
            "  {} with other winners, of which the last {quiet_replays} drawn ones brought nothing new",
            count(*replays, "replay")
        ));
    }
    let text = |values: &Values| match ranges.len() {
        1 => values.iter().map(|(_, value)| value).collect(),
        _ => values.to_string(),
    };
    let shown = if output.verbose { fruitful.len() } else { SHOWN };
    let mut listed = Vec::from_iter(fruitful.iter().take(shown).map(text));
    listed.extend((fruitful.len() > shown).then(|| "and more, which --verbose lists".into()));
    lines.push(match fruitful.len() {
        0 => "  none brought a new kernel".into(),
        number => format!("  {number} brought kernels or races: {}", listed.join(", ")),
    });
    lines
}

/// The fruitful values in what an earlier freeze printed with `--json`.
fn fruitful_in(path: &Path) -> Result<Vec<Values>, Error> {
    #[derive(Deserialize)]
    struct Printed {
        coverage: Vec<Coverage>,
    }
    #[derive(Deserialize)]
    struct Coverage {
        fruitful: Vec<Values>,
    }
    const MAX_BYTES: u64 = 64 << 20;
    let refuse = |cause: String| {
        Error::Usage(format!(
            "cannot start from {}: {cause}. Name a file with what a freeze printed with --json",
            path.display()
        ))
    };
    let read = || io::read_to_string(File::open(path)?.take(MAX_BYTES + 1));
    let text = read().map_err(Error::io("read", path))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(refuse(format!("it has more than {} MiB", MAX_BYTES >> 20)));
    }
    let printed: Printed = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| refuse(cause.to_string()))?;
    Ok(printed.coverage.into_iter().flat_map(|coverage| coverage.fruitful).collect())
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
    // A bundle with the driver's files is not divided by card.
    let is_undivided = packed.driver_files > 0 && packed.kernels > 0;
    match kind.filter(|_| for_others > 0 || is_undivided) {
        None => platform.to_string(),
        Some(kind) if is_undivided || packed.is_complete_for_other_cards => format!("every {kind}"),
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
