//! `freeze-kernels run`.

use super::{Output, plan};
use crate::backend::Venue;
use crate::run::{CacheFolder, Setup};
use crate::stand_in::Machine;
use crate::{Error, Execute, Execution, Runner, Target};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_host::{report::Report, session::Request, vars};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Seed the stand-in's made-up timings [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    plan: plan::Args,
}

#[derive(serde::Serialize)]
struct Ran {
    #[serde(flatten)]
    report: Report,
    execution: Execution,
    program_oldest_driver: Option<DriverVersion>,
}

/// The stand-in has the first card of each target.
fn venue(targets: &[Target], driver: Option<DriverVersion>, seed: u64) -> Result<Venue, Error> {
    let card = |target: &Target| match target {
        Target::Simulated(simulated) => Some(simulated.cards[0].clone()),
        Target::Attached(_) => None,
    };
    // `sm_75` is one card here, though it is two targets.
    let has_sibling = |target: &Target| {
        let arch = target.name().strip_suffix("-gtx");
        targets.iter().any(|other| Some(other.name()) == arch)
    };
    let Some(cards) =
        targets.iter().filter(|target| !has_sibling(target)).map(card).collect::<Option<Vec<_>>>()
    else {
        return match targets {
            [only] => Ok(only.radeon().map_or(Venue::Attached, Venue::Shim)),
            _ => Err(Error::Usage(
                "a Radeon or an attached device cannot be combined with other targets in one run"
                    .into(),
            )),
        };
    };
    let newest = cards.iter().max_by_key(|card| card.oldest_driver).expect("there is a target");
    Ok(Venue::StandIn(Machine { driver: newest.driver(driver)?, cards, seed }))
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    // The configuration's budget is for freezing, where results seldom matter.
    let (driver, execute) = (args.plan.driver, args.plan.execute.unwrap_or(Execute::All));
    let plan = args.plan.resolve(output)?;
    let [workload] = &plan.workloads[..] else {
        return Err(Error::Usage(
            "the configuration has several workloads. Choose one with --workload".into(),
        )
        .into());
    };
    let space = workload.space()?;
    if space.len() > 1 {
        let why = "`run` takes one value for each name. Choose it with --vary NAME=VALUE";
        return Err(Error::Usage(why.into()).into());
    }
    let values = &Vec::from_iter(space.all().map(|point| space.values(&point)));
    let out = plan.out.filter(|_| vars::path(vars::PATH).is_none());
    let mut runner = Runner::new()?;
    runner.keeps_stdout_clean = output.json;
    let setup = Setup {
        workload,
        values,
        backend: plan.targets[0].backend(),
        venue: venue(&plan.targets, driver, args.seed.unwrap_or(1))?,
        offers_newer_calls: driver.is_none(),
        ties: args.seed.is_none(),
        effort: execute.into(),
        tape: None,
        request: Request::Observe,
        variables: Vec::from_iter(out.map(|out| (vars::PATH, out.into()))),
        is_first: true,
        cache_folder: CacheFolder::Users,
    };
    let run = runner.in_foreground(&setup)?;

    let (report, execution) = (run.report(), run.execution());
    output.execution(&execution);
    let (program_oldest_driver, rise) = setup.driver_needed(&run);
    rise.into_iter().chain(run.warnings()).for_each(|warning| output.warning(warning));
    match run.diagnose() {
        Err(error @ (Error::Server { .. } | Error::NoMesa(_))) => return Err(error.into()),
        Err(
            error @ (Error::NotInstalled(_)
            | Error::Lacking { .. }
            | Error::Runtime { .. }
            | Error::WrongTarget { .. }),
        ) => output.warning(error),
        _ => output.status(
            "Kernels",
            format_args!(
                "{} from bundles, {} from disk, {} compiled",
                report.bundle, report.disk, report.jit
            ),
        ),
    }
    output.result(&Ran { report, execution, program_oldest_driver }, Vec::new)?;
    // A shell gives 128 and the signal's number for a program that was killed.
    let code = run.status.code().or(run.status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    if code == 0 && run.has_read_uncomputed() {
        output.error("the program read results that were not computed, so its output may be wrong");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::from(code as u8))
}
