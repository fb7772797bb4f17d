//! Waiting for a program that ends by itself, and for the processes that it leaves behind.

use super::family::Member;
use super::group::{Group, signal};
use super::trouble::Trouble;
use super::{Input, Setup, Workload};
use crate::Error;
use frozen_kernels_host::session::{Process, Session};
use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(3);
/// How long the processes that a program leaves behind may take to call `install()`, and a server
/// to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);
/// The same, once that wait has been in vain.
const SHORT_GRACE: Duration = Duration::from_secs(1);

/// How long a run is waited for.
#[derive(Clone, Copy)]
pub struct Patience<'a> {
    /// For the message, once the deadline has passed.
    pub timeout: Duration,
    pub deadline: Option<Instant>,
    pub stop: &'a AtomicBool,
    pub session: &'a Session,
    /// Whether a run has left a process behind that did not end.
    pub leaves_daemons: &'a AtomicBool,
}

impl Patience<'_> {
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Gives the whole time again.
    pub fn renew(&mut self) {
        self.deadline = self.deadline.and_then(|_| Instant::now().checked_add(self.timeout));
    }

    pub fn grace(&self) -> Duration {
        if self.leaves_daemons.load(Ordering::Relaxed) { SHORT_GRACE } else { GRACE }
    }

    pub fn shorten_grace(&self) {
        self.leaves_daemons.store(true, Ordering::Relaxed);
    }

    fn heed_stop(&self) -> Result<(), Error> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn heed_hang(&self) -> Result<(), Error> {
        self.session.hang().map_or(Ok(()), |cause| Err(Error::Hung(cause)))
    }

    /// Sleeps for a moment, whatever the deadline.
    pub fn nap(&self) -> Result<(), Error> {
        std::thread::sleep(POLL);
        self.heed_stop()?;
        self.heed_hang()
    }

    pub fn pause(&self, setup: &Setup) -> Result<(), Error> {
        self.heed_stop()?;
        if self.is_overdue() {
            return Err(Error::TimedOut { run: setup.label_at(0), timeout: self.timeout });
        }
        self.nap()
    }
}

#[derive(Default)]
pub struct Ending {
    /// A server's is a success if its client's was, however SIGTERM ended it.
    pub status: ExitStatus,
    /// The name of a process that outlived the program, and was killed.
    pub abandoned: Option<String>,
    /// Why a server's run failed.
    pub trouble: Option<Trouble>,
    /// What a server's processes had done after each client but the last.
    pub earlier: Vec<Vec<Process>>,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        Self { status, ..Self::default() }
    }
}

/// Whether one of `members` has called `install()`, and not yet reported.
fn is_recording(session: &Session, members: &[Member]) -> bool {
    let mut processes = session.processes().unwrap_or_default().into_iter();
    processes.any(|p| p.outcome.is_none() && members.iter().any(|member| member.pid == p.pid))
}

pub fn to_its_end(mut group: Group, setup: &Setup, patience: &Patience) -> Result<Ending, Error> {
    let status = loop {
        match group.status()? {
            Some(status) => break status,
            None => patience.pause(setup)?,
        }
    };
    patience.heed_stop()?;
    // Built with `panic = "abort"`, the program dies where it would hang.
    if !status.success() {
        patience.heed_hang()?;
    }

    // A child that records may outlive its parent, and may not have called `install()` yet.
    let (grace, mut last_sign) = (patience.grace(), Instant::now());
    while status.success()
        && let members @ [_, ..] = &*group.members()
    {
        if is_recording(patience.session, members) {
            last_sign = Instant::now();
        } else if last_sign.elapsed() > grace || patience.is_overdue() {
            patience.shorten_grace();
            return Ok(Ending { abandoned: Some(members[0].name.clone()), ..status.into() });
        }
        patience.pause(setup)?;
    }
    Ok(status.into())
}

pub fn in_foreground(command: &mut Command, workload: &Workload) -> Result<ExitStatus, Error> {
    if let Input::File(_) = workload.input {
        command.stdin(workload.input.open()?);
    }
    let mut run = || {
        let mut signals =
            signal_hook::iterator::Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // A terminal sends its signals to the program too, and twice would mean more.
            let is_shared = |number| {
                [SIGINT, SIGQUIT].contains(&number)
                    && std::io::IsTerminal::is_terminal(&std::io::stderr())
            };
            let passed_on =
                signals.wait().filter(|&number| number != SIGCHLD && !is_shared(number));
            passed_on.filter_map(Signal::from_named_raw).for_each(|it| signal(child.id(), it));
        }
    };
    run().map_err(Error::io("run", &workload.program))
}
