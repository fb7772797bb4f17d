//! How a run is started.
//!
//! It gets a folder with a *session*: the request to the runtime, and later each process's report.
//! [`Driver::prepare`](backend::Driver::prepare) puts the stand-in under its command, and a server gets a free port.

use super::cache_guard::{self, CacheGuard};
use super::group::Group;
use super::port::{self, Port};
use super::server::Server;
use super::tail::Tail;
use super::wait::{self, Waiter};
use super::{Launcher, Purpose, RunResult, RunSpec, Tunings};
use crate::Error;
use crate::backend;
use crate::context::Context;
use frozen_kernels_host::cache::Cache;
use frozen_kernels_host::scratch;
use frozen_kernels_host::session::{self, AnyPath, Process, Recording, Request, Session};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// Which runs show the program's output. That of the others is shown only if they fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Show {
    Never,
    FirstRun,
    EveryRun,
}

pub struct ProcessLauncher<'a> {
    context: &'a Context<'a>,
    /// How long one run may take.
    timeout: Duration,
    show: Show,
    /// Whether the program's standard output goes to standard error.
    keeps_stdout_clean: bool,
    /// Whether a run has left a process behind that did not end.
    leaves_daemons: AtomicBool,
    /// Held while a server runs that has an address of its own choosing.
    fixed_address: Mutex<()>,
}

impl Launcher for ProcessLauncher<'_> {
    fn run(&self, spec: &RunSpec) -> Result<RunResult, Error> {
        let has_fixed_address = spec.workload.is_server() && !spec.workload.takes_a_port();
        let _alone = has_fixed_address.then(|| self.fixed_address.lock());
        let folder = self.context.new_dir()?;
        let dir = folder.path();
        let tunings = Cache::new(dir.join("tunings"), u64::MAX);
        let session = Session::create(dir, &request(spec, &tunings)?);
        let session = session.map_err(Error::io("write to", dir))?;

        let port = Port::for_workload(spec.workload)?;
        let mut command = self.command(spec, port.as_ref(), dir)?;
        let guard = guard_the_cache(&mut command, spec, dir);
        let ended = self.start_and_wait(command, spec, port.as_ref(), &session);

        let (is_full, mut trace) = (scratch::is_full(dir), spec.driver.read(dir));
        cache_guard::account_for_timings(guard, &mut trace);
        let mut result = match ended {
            Err(Error::Hung(cause)) => RunResult { hang: Some(cause), ..RunResult::failure() },
            ended => ended?,
        };
        // The journal and the reports may be cut short, and would pass for whole.
        if is_full {
            return Err(Error::TemporaryFolderFull);
        }
        result.warnings.extend(trace.doubt.map(String::from));
        let measured = measured(spec, &tunings);
        with_reports(RunResult { trace, measured, ..result }, spec, &session)
    }
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        context: &'a Context,
        timeout: Duration,
        show: Show,
        keeps_stdout_clean: bool,
    ) -> Self {
        let (leaves_daemons, fixed_address) = (AtomicBool::new(false), Mutex::new(()));
        Self { context, timeout, show, keeps_stdout_clean, leaves_daemons, fixed_address }
    }

    fn command(&self, spec: &RunSpec, port: Option<&Port>, dir: &Path) -> Result<Command, Error> {
        let workload = port::filled(spec, 0, port);
        let mut command = workload.command(workload.program.as_ref(), &workload.args);
        command.envs(spec.variables.iter().cloned()).env(session::VARIABLE, dir);
        if self.keeps_stdout_clean {
            command.stdout(Stdio::from(std::io::stderr()));
        }
        spec.driver.prepare(&mut command, dir, &spec.simulation)?;
        Ok(command)
    }

    /// `freeze-kernels run` starts a program in the foreground, unless it is a server. Any other
    /// gets a [`Group`] of processes, of which nothing survives this call.
    fn start_and_wait(
        &self,
        mut command: Command,
        spec: &RunSpec,
        port: Option<&Port>,
        session: &Session,
    ) -> Result<RunResult, Error> {
        if matches!(spec.purpose, Purpose::Run) && !spec.workload.is_server() {
            return wait::in_foreground(&mut command, spec.workload).map(RunResult::from);
        }
        for name in spec.driver.backend().hidden_variables() {
            command.env_remove(name);
        }
        let is_shown =
            self.show == Show::EveryRun || (self.show == Show::FirstRun && spec.is_first);
        let tail = if is_shown { None } else { Some(Tail::of(&mut command)?) };
        let group = Group::start(command.stdin(spec.workload.input.open()?), Some(session))?;
        // The command holds the tail's pipe open.
        drop(command);

        let Self { context, timeout, ref leaves_daemons, .. } = *self;
        let waiter =
            Waiter { context, spec, session, timeout, since: Instant::now(), leaves_daemons };
        let mut result = match spec.workload.is_server() {
            true => Server { group, spec, port, waiter }.serve()?,
            false => wait::to_its_end(group, &waiter)?,
        };
        if !result.status.success() {
            result.output = tail.map(Tail::quoted).unwrap_or_default();
        }
        Ok(result)
    }
}

/// What the runtime is asked to do. A recording's tuning results are put into `folder`.
fn request(spec: &RunSpec, folder: &Cache) -> Result<Request, Error> {
    let Purpose::Record { spool, tunings, earlier } = &spec.purpose else {
        return Ok(Request::Observe);
    };
    for (manifest, tuning) in tunings.values() {
        folder.put_tuning(manifest, tuning.clone()).map_err(Error::bundle(folder.dir()))?;
    }
    Ok(Request::Record(Recording {
        spool: spool.to_path_buf(),
        tunings: folder.dir().to_owned(),
        earlier: earlier.map(|bundle| AnyPath(bundle.to_owned())),
        is_simulated: !spec.driver.is_real(),
    }))
}

/// The results in `folder` that the run was not given, and that are of its driver's back end.
fn measured(spec: &RunSpec, folder: &Cache) -> Tunings {
    let Purpose::Record { tunings: given, .. } = &spec.purpose else { return Tunings::new() };
    let mut measured = Tunings::new();
    for (manifest, tuning) in folder.all_tunings() {
        let id = (manifest.build.clone(), tuning.key());
        if spec.driver.backend().owns(&manifest.platform) && !given.contains_key(&id) {
            measured.insert(id, (manifest, tuning));
        }
    }
    measured
}

fn guard_the_cache(command: &mut Command, spec: &RunSpec, dir: &Path) -> Option<CacheGuard> {
    if matches!(spec.purpose, Purpose::Run) || spec.driver.is_real() {
        return None;
    }
    let guard = CacheGuard::new(spec.workload, dir)?;
    // Only the stand-in sees when a program takes a timing.
    if spec.has_private_cache || spec.driver.stand_in_version().is_none() {
        guard.divert().ok()?;
    }
    command.env(cache_guard::VARIABLE, guard.link());
    Some(guard)
}

/// Adds what the program's processes have said.
fn with_reports(result: RunResult, spec: &RunSpec, session: &Session) -> Result<RunResult, Error> {
    let label = spec.label_at(result.earlier.len());
    let processes = session.processes().map_err(|cause| match cause.kind() {
        ErrorKind::Other => Error::Unserved(format!("{label} cannot use frozen kernels: {cause}")),
        _ => Error::io("read", session.dir())(cause),
    })?;
    // A server is stopped by a signal, so those of its processes that launched nothing never report.
    let is_idle = |it: &Process| spec.workload.is_server() && !session.owes_a_report(it.pid);
    let is_cut_short = processes.iter().any(|it| it.outcome.is_none() && !is_idle(it));
    let wrong_target =
        session.absence().and_then(|name| backend::after_absence(spec.driver.backend(), &name));
    Ok(RunResult { label, processes, is_cut_short, wrong_target, ..result })
}
