//! What `freeze-kernels`, `check` and `run` share: which targets, which program, which workloads.

use super::Output;
use crate::cargo::CargoOptions;
use crate::config::Config;
use crate::{Error, Execute, Input, Runner, Show, Target, Vary, Workload, toml_file};
use frozen_kernels_bundle::cuda::DriverVersion;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug, Default, PartialEq, clap::Args)]
#[group(id = "plan")]
pub struct Args {
    /// An architecture (sm_86), a card (a10g, rx6800), all, a target file, or the attached device (cuda, vulkan)
    #[arg(long, short, value_delimiter = ',', value_name = "TARGET")]
    target: Vec<String>,
    /// The CUDA version of the stand-in driver [default: the oldest that the program runs on]
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<DriverVersion>,
    /// How much the stand-in computes: all, none, or a multiple of its budget such as 10x [default: 1x; for `run`, all]
    #[arg(long, value_name = "AMOUNT")]
    pub execute: Option<Execute>,
    /// The program is a server, and this command drives it; {port} is a free port in both
    #[arg(long, value_name = "COMMAND")]
    client: Option<OsString>,
    /// Give {NAME} these values, in arguments, variables and the client: LOW..HIGH, or A,B,C
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<Vary>,
    /// Use only this workload of the configuration
    #[arg(long, value_name = "NAME")]
    workload: Vec<String>,
    /// The configuration [default: the nearest freeze-kernels.toml]
    #[arg(long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// The program and its arguments; with a Cargo option, the arguments alone
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
    #[command(flatten)]
    cargo: CargoOptions,
}

/// The command line and the configuration together.
pub struct Plan {
    pub targets: Vec<Target>,
    pub workloads: Vec<Workload>,
    pub out: Option<PathBuf>,
    pub embed: bool,
    pub execute: Option<Execute>,
    /// Those of the configuration.
    pub profiles: Vec<PathBuf>,
}

impl Args {
    /// Reads the configuration, and builds the program if none is named.
    pub fn resolve(self, output: &Output) -> Result<Plan, Error> {
        let Self {
            target,
            driver: _,
            execute,
            client,
            vary,
            workload: chosen,
            config,
            mut command,
            cargo,
        } = self;
        let project = cargo
            .manifest_path
            .as_deref()
            .and_then(Path::parent)
            .filter(|dir| *dir != Path::new(""));
        let config = config.or_else(|| Config::find(project.unwrap_or(Path::new("."))));
        let config = config.map(|path| Config::read(&path)).transpose()?.unwrap_or_default();

        let named = target
            .iter()
            .map(|text| Target::parse_all(text, Path::new("")))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let mut targets = Vec::<Target>::new();
        for target in if named.is_empty() { config.targets } else { named } {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
        if targets.is_empty() {
            let why = "no target was given. Pass one, such as --target sm_86; `freeze-kernels targets` lists them";
            return Err(Error::Usage(why.into()));
        }

        let uses_cargo = cargo != CargoOptions::default();
        let given = (!uses_cargo && !command.is_empty()).then(|| PathBuf::from(command.remove(0)));
        let mut workloads = match command.is_empty() && !config.workloads.is_empty() {
            true => config.workloads,
            false => vec![Workload { input: Input::Ours, ..Workload::default() }.args(command)],
        };
        let names = || workloads.iter().filter_map(|workload| workload.name.clone());
        if let Some(unknown) = chosen.iter().find(|name| !names().any(|known| known == **name)) {
            return Err(Error::Usage(match &*toml_file::nearest(unknown, names()) {
                "" => "--workload needs workloads in freeze-kernels.toml, and no arguments after the program".into(),
                nearest => format!("no workload is called {unknown:?}. Did you mean {nearest}?"),
            }));
        }
        workloads.retain(|workload| {
            chosen.is_empty() || workload.name.as_ref().is_some_and(|name| chosen.contains(name))
        });

        if let Some(client) = client.as_deref().map(words).transpose()? {
            workloads.iter_mut().for_each(|workload| workload.client = client.clone());
        }

        let program = match given.or(config.program.filter(|_| !uses_cargo)) {
            Some(program) => executable(&program)?,
            None => cargo.or(config.cargo).build(output.quiet)?,
        };
        workloads.iter_mut().for_each(|workload| workload.program = program.clone());
        add_ranges(&mut workloads, &vary)?;
        let execute = execute.or(config.execute);
        Ok(Plan {
            targets,
            workloads,
            out: config.out,
            embed: config.embed,
            execute,
            profiles: config.profiles,
        })
    }
}

/// Gives each range to the workloads that mention it, in place of their own of that name.
fn add_ranges(workloads: &mut [Workload], ranges: &[Vary]) -> Result<(), Error> {
    for workload in &mut *workloads {
        workload.vary.retain(|own| ranges.iter().all(|range| range.name != own.name));
    }
    for range in ranges {
        // One that none mentions goes to all, and is refused there.
        let is_stray = !workloads.iter().any(|workload| workload.mentions(&range.name));
        let takers =
            workloads.iter_mut().filter(|workload| is_stray || workload.mentions(&range.name));
        takers.for_each(|workload| workload.vary.push(range.clone()));
    }
    workloads.iter().try_for_each(|workload| workload.space().map(drop))
}

/// Splits a command as a shell would, though none runs.
fn words(command: &OsStr) -> Result<Vec<OsString>, Error> {
    let words = shlex::bytes::split(command.as_bytes()).filter(|words| !words.is_empty());
    let unclear = || {
        Error::Usage(format!(
            "--client {command:?} is empty, or has a quote that is not closed. Give it a command such as './ask {{port}}'"
        ))
    };
    Ok(words.ok_or_else(unclear)?.into_iter().map(OsString::from_vec).collect())
}

/// An absolute path, since a workload may run in another folder. Links are left as they are.
fn executable(program: &Path) -> Result<PathBuf, Error> {
    let found = which::which(program).or_else(|_| which::which(Path::new(".").join(program)));
    let missing = |_| {
        std::io::Error::other(
            "there is no such executable. Check the path, and that it has been built",
        )
    };
    found.map_err(missing).and_then(std::path::absolute).map_err(Error::io("run", program))
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Profiles {
    /// A profile that FROZEN_KERNELS_PROFILE took on a real card; repeat it for more
    #[arg(long, value_name = "FILE")]
    profile_use: Vec<PathBuf>,
}

impl Profiles {
    pub fn or(self, configured: Vec<PathBuf>) -> Vec<PathBuf> {
        if self.profile_use.is_empty() { configured } else { self.profile_use }
    }
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Patience {
    /// Stop a run that takes longer than this, such as 90s or 10m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
}

fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")))
}

impl Patience {
    /// A runner that stops cleanly at a signal.
    pub fn runner(&self, execute: Execute, output: &Output) -> anyhow::Result<Runner> {
        let mut runner = Runner::new()?;
        runner.timeout = self.timeout.unwrap_or(runner.timeout);
        runner.execute = execute;
        runner.keeps_stdout_clean = output.json;
        runner.show = match output {
            Output { quiet: true, .. } => Show::Never,
            Output { verbose: true, .. } => Show::EveryRun,
            _ => Show::FirstRun,
        };
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, runner.stop.clone())?;
        }
        Ok(runner)
    }
}
