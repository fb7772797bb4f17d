//! Running the user's program once, on the stand-in or a real device, and hearing from it.

mod cache_guard;
mod effort;
mod family;
mod group;
mod input;
mod port;
mod result;
mod server;
mod setup;
mod signals;
mod supervise;
mod tail;
mod trouble;
mod workload;

pub(crate) use effort::Effort;
pub use input::Input;
pub(crate) use result::{Run, UNEXPLORED};
pub(crate) use setup::{CacheFolder, Setup};
pub use workload::Workload;

use crate::backend::vulkan::shim::{self, Traces};
use crate::backend::{self, Venue};
use crate::error::TEMPORARY_PREFIX;
use crate::stand_in::{self, Journal, StandIn};
use crate::{Error, Execute};
use cache_guard::CacheGuard;
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_host::scratch::{self, Scratch};
use frozen_kernels_host::session::{self, Process, Runtime, Session};
use group::Group;
use port::Port;
use server::Server;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use supervise::{Ending, Patience};
use tail::Tail;
use tempfile::TempDir;
use trouble::Trouble;

/// How often a program that hangs is started.
const TRIES: u32 = 12;

/// Which runs show the program's output. That of the others is shown only if they fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Show {
    Never,
    FirstRun,
    EveryRun,
}

/// Runs programs. Its temporary files go when it is dropped.
#[derive(Debug)]
pub struct Runner {
    /// How long one run may take.
    pub timeout: Duration,
    /// How much the stand-in computes.
    pub execute: Execute,
    /// Which runs show the program's output.
    pub show: Show,
    /// Whether the program's standard output goes to standard error.
    pub keeps_stdout_clean: bool,
    /// Set this, from a signal handler for instance, to end all work with [`Error::Interrupted`].
    pub stop: Arc<AtomicBool>,
    dir: Scratch,
    stand_ins: Mutex<BTreeMap<Option<DriverVersion>, StandIn>>,
    /// Whether a run has left a process behind that did not end.
    leaves_daemons: AtomicBool,
    /// Held while a server runs that has an address of its own choosing.
    fixed_address: Mutex<()>,
}

impl Runner {
    /// A runner that shows the first run's output, and gives each run an hour.
    pub fn new() -> Result<Self, Error> {
        let parent = std::env::temp_dir();
        scratch::sweep(&parent, TEMPORARY_PREFIX);
        let dir = Scratch::new(&parent, TEMPORARY_PREFIX)
            .map_err(Error::io("create a folder in", &parent))?;
        let (timeout, stop) = (Duration::from_secs(3600), Arc::default());
        let execute = Execute::default();
        Ok(Self {
            timeout,
            execute,
            show: Show::FirstRun,
            keeps_stdout_clean: false,
            stop,
            dir,
            stand_ins: Mutex::default(),
            leaves_daemons: false.into(),
            fixed_address: Mutex::default(),
        })
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn new_dir(&self) -> Result<TempDir, Error> {
        tempfile::tempdir_in(self.scratch())
            .map_err(Error::io("create a folder in", self.scratch()))
    }

    /// The stand-in with the calls of `driver`, or of every driver.
    fn stand_in(&self, driver: Option<DriverVersion>) -> Result<StandIn, Error> {
        Ok(match self.stand_ins.lock().unwrap().entry(driver) {
            Entry::Occupied(written) => written.get().clone(),
            Entry::Vacant(new) => {
                new.insert(StandIn::write_as(&self.new_dir()?.keep(), driver)?).clone()
            }
        })
    }

    /// Runs the program. If it fails after reading what the stand-in did not compute, it runs again
    /// with more, as long as one timeout lasts. `setup` keeps the effort that it took.
    pub(crate) fn persistently(&self, setup: &mut Setup) -> Result<Run, Error> {
        let Setup { workload, .. } = setup;
        let has_fixed_address = workload.is_server() && !workload.takes_a_port();
        let _alone = has_fixed_address.then(|| self.fixed_address.lock());
        let deadline = Instant::now().checked_add(self.timeout);
        let mut run = self.past_hangs(setup, deadline)?;
        while !run.status.success()
            && let Some(effort) = setup.effort.raised(&run.execution())
        {
            setup.effort = effort;
            run = match self.past_hangs(setup, deadline) {
                // The failure says more than that its repetition took too long.
                Err(Error::TimedOut { .. }) => break,
                Ok(again) if again.trouble.as_ref().is_some_and(Trouble::is_timeout) => break,
                again => again?,
            };
            if let Some(journal) = &mut run.journal {
                journal.execution.raised_to = setup.effort.factor();
            }
        }
        // It may have missed a folder that it made before its first timing.
        if run.may_have_failed_by_chance() && run.times_itself() {
            let private = Setup { cache_folder: CacheFolder::Private, ..setup.clone() };
            match self.past_hangs(&private, deadline) {
                Ok(again) if again.status.success() => return Ok(again),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ => {}
            }
        }
        Ok(run)
    }

    /// Starts the program again whenever the runtime says that it hangs. In a recording each try gets
    /// further, since the spool keeps what the others have compiled and measured.
    ///
    /// A call that its driver lacks is noted here, not hidden: CubeCL survives the panic of a failed
    /// lookup, so the run could pass for a good one.
    fn past_hangs(&self, setup: &Setup, deadline: Option<Instant>) -> Result<Run, Error> {
        let (mut hang, mut tries) = (None, 1..TRIES);
        let run = loop {
            match self.supervised(setup, deadline, None) {
                Err(Error::Hung(cause)) if tries.next().is_some() => hang = Some(cause),
                result => break result?,
            }
        };
        let lacked =
            setup.held_to().zip(run.newest_call()).filter(|(driver, call)| call.since > *driver);
        Ok(Run { hang, lacked, ..run })
    }

    /// Runs the program in a process group of its own, of which nothing survives the call.
    fn supervised(
        &self,
        setup: &Setup,
        deadline: Option<Instant>,
        only_calls_of: Option<DriverVersion>,
    ) -> Result<Run, Error> {
        let is_shown =
            self.show == Show::EveryRun || (self.show == Show::FirstRun && setup.is_first);
        let mut tail = None;
        let port = port_for(setup.workload)?;
        let workload = &setup.filled(0, port.as_ref());
        let run = self.run(setup, workload, only_calls_of, |mut command, session| {
            for name in setup.backend.hidden_variables() {
                command.env_remove(name);
            }
            if !is_shown {
                tail = Some(Tail::of(&mut command)?);
            }
            let Self { timeout, stop, leaves_daemons, .. } = self;
            let patience = Patience { timeout: *timeout, deadline, stop, session, leaves_daemons };
            let group = Group::start(command.stdin(workload.input.open()?), Some(session))?;
            if workload.is_server() {
                Server { group, setup, port: port.as_ref(), patience }.serve()
            } else {
                supervise::to_its_end(group, setup, &patience)
            }
        })?;
        let output = tail.filter(|_| !run.status.success()).map(Tail::quoted).unwrap_or_default();
        Ok(Run { output, ..run })
    }

    /// Runs the program as a shell would: on our terminal, with our input, for as long as it takes.
    /// A server runs until its client has.
    pub(crate) fn in_foreground(&self, setup: &Setup) -> Result<Run, Error> {
        if setup.workload.is_server() {
            return self.supervised(setup, None, setup.held_to());
        }
        let workload = &setup.filled(0, None);
        self.run(setup, workload, setup.held_to(), |mut command, _| {
            supervise::in_foreground(&mut command, workload).map(Ending::from)
        })
    }

    fn run(
        &self,
        setup: &Setup,
        workload: &Workload,
        only_calls_of: Option<DriverVersion>,
        execute: impl FnOnce(Command, &Session) -> Result<Ending, Error>,
    ) -> Result<Run, Error> {
        let dir = self.new_dir()?;
        let journal = dir.path().join("journal");
        let session = Session::create(dir.path(), &setup.request)
            .map_err(Error::io("write to", dir.path()))?;

        let mut command = Command::new(&workload.program);
        command.args(&workload.args).envs(&workload.env).envs(setup.variables.iter().cloned());
        command.env(session::VARIABLE, dir.path());
        if let Some(dir) = &workload.dir {
            command.current_dir(dir);
        }
        match &setup.venue {
            Venue::Attached => {}
            Venue::StandIn(machine) => {
                let stand_in = self.stand_in(only_calls_of)?;
                command.envs(stand_in.environment(machine)).env(stand_in::JOURNAL, &journal);
                instruct_the_stand_in(&mut command, setup)?;
            }
            Venue::Shim(radeon) => _ = command.envs(shim::set_up(radeon, dir.path())?),
        }
        let guard = guard_the_cache(&mut command, setup, workload, dir.path());
        if self.keeps_stdout_clean {
            command.stdout(Stdio::from(std::io::stderr()));
        }
        let ending = execute(command, &session);
        let is_full = scratch::is_full(dir.path());
        let traces = Traces::read(dir.path());
        let (journal, discarded) = match setup.venue.machine() {
            Some(_) => (Some(with_stored_timings(Journal::read(&journal), guard)), BTreeSet::new()),
            None => (None, guard.map(CacheGuard::finish).unwrap_or_default()),
        };
        let Ending { status, abandoned, trouble, earlier } = ending?;
        // The journal and the reports may be cut short, and would pass for whole.
        if is_full {
            return Err(Error::TemporaryFolderFull);
        }
        let label = setup.label_at(earlier.len());
        let heard = session.signed_processes().map_err(|cause| match cause.kind() {
            ErrorKind::Other => Error::Runtime { run: label.clone(), problem: cause.to_string() },
            _ => Error::io("read", dir.path())(cause),
        });
        let heard = heard?;
        let mut silent = heard.iter().filter(|(process, _)| process.outcome.is_none());
        let is_cut_short =
            silent.any(|it| !(workload.is_server() && was_idle(it, &heard, &session)));
        let (processes, runtimes) = heard.into_iter().unzip();
        Ok(Run {
            label,
            status,
            processes,
            earlier,
            runtimes,
            journal,
            traces,
            discarded,
            wrong_target: session
                .absence()
                .and_then(|it| backend::after_absence(setup.backend, &it)),
            output: String::new(),
            abandoned,
            trouble,
            is_cut_short,
            hang: None,
            lacked: None,
        })
    }
}

fn instruct_the_stand_in(command: &mut Command, setup: &Setup) -> Result<(), Error> {
    command.envs([setup.effort.variable()]);
    command.env(stand_in::TIES, if setup.ties { "1" } else { "0" });
    if let Some(tape) = &setup.tape {
        let _ = std::fs::remove_dir_all(tape);
        std::fs::create_dir(tape).map_err(Error::io("create", tape))?;
        command.env(stand_in::RECORD_TAPE, tape);
    }
    Ok(())
}

/// Whether a process that gave no report is known to have launched nothing. An older runtime makes no
/// promise either way.
fn was_idle(
    (process, runtime): &(Process, Runtime),
    all: &[(Process, Runtime)],
    session: &Session,
) -> bool {
    let has_answered =
        |(other, _): &(Process, _)| other.build == process.build && other.outcome.is_some();
    (runtime.promises_reports || all.iter().any(has_answered))
        && !session.owes_a_report(process.pid)
}

fn port_for(workload: &Workload) -> Result<Option<Port>, Error> {
    if workload.takes_a_port() {
        return Port::free().map(Some).map_err(Error::io("find a port for", &workload.program));
    }
    if workload.tells_the_client(port::NAME) {
        return Err(Error::Usage(format!(
            "the client of {workload} is told {{port}}, and the server is not. Add it to the \
             server's arguments or variables, or give the client the server's own port"
        )));
    }
    Ok(None)
}

fn guard_the_cache(
    command: &mut Command,
    setup: &Setup,
    workload: &Workload,
    run_folder: &Path,
) -> Option<CacheGuard> {
    if setup.cache_folder == CacheFolder::Users || setup.venue.is_real() {
        return None;
    }
    let guard = CacheGuard::new(workload, run_folder)?;
    // Only the CUDA stand-in sees when a program takes a timing.
    if setup.cache_folder == CacheFolder::Private || setup.venue.machine().is_none() {
        guard.divert().ok()?;
    }
    command.env(cache_guard::VARIABLE, guard.link()).env(stand_in::CACHE_LINK, guard.link());
    Some(guard)
}

/// Adds to the journal what became of the program's own timings.
fn with_stored_timings(mut journal: Journal, guard: Option<CacheGuard>) -> Journal {
    let may_store = match (&journal.own_folder, &guard) {
        (Some(folder), Some(guard)) => !folder.starts_with(guard.link()),
        _ => journal.timed,
    };
    let discarded = guard.map(CacheGuard::finish).unwrap_or_default();
    journal.execution.may_keep_timings = may_store && journal.launched && discarded.is_empty();
    journal.execution.discarded = discarded;
    journal
}
