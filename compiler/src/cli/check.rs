//! `freeze-kernels check`.

use super::output::count;
use super::{Output, plan};
use crate::{CheckOptions, Checked, CheckedRun};
use frozen_kernels_host::report::Miss;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

const MISSES_SHOWN: usize = 20;
const IN_PLACE_HINT: &str = "hint: `inplace` says which input a kernel overwrites. In Burn on CUDA \
    that can depend on the timing of threads, which no recording covers. Run the check again: if \
    the same miss returns, it is the workload's";

#[derive(clap::Args)]
pub struct Args {
    /// Bundle files or folders [default: where the program looks]
    #[arg(long, value_name = "PATH")]
    bundles: Vec<PathBuf>,
    /// Seed the stand-in's made-up timings [default: 1, and 2 to 4 if the program tunes]
    #[arg(long, value_delimiter = ',', value_name = "N")]
    seed: Vec<u64>,
    #[command(flatten)]
    patience: plan::Patience,
    #[command(flatten)]
    plan: plan::Args,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let Args { bundles, seed: seeds, patience, plan } = args;
    let (driver, plan) = (plan.driver, plan.resolve(output)?);
    let bundles = if bundles.is_empty() { Vec::from_iter(plan.out) } else { bundles };
    let options = CheckOptions { bundles, driver, seeds };
    let finished = |run: &CheckedRun| match &run.faults[..] {
        [] => output.status(
            "Passed",
            format_args!("{}: {} from bundles", label(run), count(run.report.bundle, "kernel")),
        ),
        faults => output.error(format_args!("{}: {}", label(run), faults.join("; "))),
    };
    let checked = crate::check(
        &patience.runner(plan.execute, output)?,
        &plan.targets,
        &plan.workloads,
        &options,
        &finished,
    )?;
    output.execution(&checked.execution);
    let warnings: BTreeSet<_> = checked.runs.iter().flat_map(|run| &run.warnings).collect();
    warnings.into_iter().for_each(|warning| output.warning(warning));
    output.result(&checked, || verdict(&checked, output))?;
    Ok(super::output::exit_code(checked.ok))
}

fn label(run: &CheckedRun) -> String {
    match run.seed.filter(|_| run.report.tuning.measured > 0) {
        Some(seed) => format!("{}, seed {seed}", run.run),
        None => run.run.clone(),
    }
}

fn verdict(checked: &Checked, output: &Output) -> Vec<String> {
    let runs = count(checked.runs.len() as u64, "run");
    if checked.ok {
        return vec![format!("ok: nothing was compiled in {runs}")];
    }
    let failed: Vec<_> = checked.runs.iter().filter(|run| !run.faults.is_empty()).collect();
    let misses = || failed.iter().flat_map(|run| &run.report.misses);
    let kernels: BTreeSet<_> = misses().map(|miss| format!("  {miss}")).collect();
    let shown = if output.verbose { kernels.len() } else { MISSES_SHOWN };
    let more = (kernels.len() > shown)
        .then(|| format!("  and {} more; --verbose lists them", kernels.len() - shown));
    let unused =
        failed.iter().filter(|run| run.report.bundle == 0).flat_map(|run| &run.report.bundles);
    let causes =
        misses().map(|miss| &miss.detail).chain(unused.filter_map(|bundle| bundle.unused.as_ref()));
    let causes: BTreeSet<_> = causes.map(|cause| format!("cause: {cause}")).collect();
    let hint = misses().any(differs_in_place).then(|| IN_PLACE_HINT.to_owned());
    let headline = format!("failed: {} of {runs}", failed.len());
    [headline]
        .into_iter()
        .chain(kernels.into_iter().take(shown))
        .chain(more)
        .chain(causes)
        .chain(hint)
        .collect()
}

/// Whether CubeCL's `BufferCompilationArg::inplace` sets the miss apart from a frozen kernel.
fn differs_in_place(miss: &Miss) -> bool {
    let mut differences = miss.nearest.iter().flat_map(|nearest| &nearest.differences);
    differences.any(|difference| difference.contains(".inplace: "))
}
