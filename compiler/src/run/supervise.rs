//! Starting a program, waiting for it, and leaving none of its processes behind.

use super::family::{self, Member};
use super::{Input, Setup, Workload};
use crate::Error;
use frozen_kernels_host::lifeline::Lifeline;
use frozen_kernels_host::session::Session;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(3);
/// How long the processes that a program leaves behind may take to call `install()`.
const GRACE: Duration = Duration::from_secs(10);
/// The same, once that wait has been in vain.
const SHORT_GRACE: Duration = Duration::from_secs(1);

/// How long a run is waited for.
pub struct Patience<'a> {
    /// For the message, once the deadline has passed.
    pub timeout: Duration,
    pub deadline: Option<Instant>,
    pub stop: &'a AtomicBool,
    /// Whether a run has left a process behind that did not end.
    pub leaves_daemons: &'a AtomicBool,
}

pub struct Ending {
    pub status: ExitStatus,
    /// The name of a process that outlived the program, and was killed.
    pub abandoned: Option<String>,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        Self { status, abandoned: None }
    }
}

fn signal(pid: u32, signal: Signal) {
    let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
}

/// Kills all that a run started, when dropped.
struct Group<'a> {
    leader: Child,
    session: &'a Session,
}

impl Group<'_> {
    fn members(&self) -> Vec<Member> {
        family::members(self.leader.id(), self.session)
    }

    /// Whether one of `members` has called `install()`, and not yet reported.
    fn is_recording(&self, members: &[Member]) -> bool {
        let mut processes = self.session.processes().unwrap_or_default().into_iter();
        processes.any(|p| p.outcome.is_none() && members.iter().any(|member| member.pid == p.pid))
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.leader), Signal::KILL);
        self.members().iter().for_each(|member| signal(member.pid, Signal::KILL));
        let _ = self.leader.wait();
    }
}

/// Starts the program in a group that dies with this process, even if that is killed outright.
fn spawn_tied(command: &mut Command) -> io::Result<(Child, Lifeline)> {
    let lifeline = Lifeline::new()?;
    let far_end = lifeline.far_end().as_raw_fd();
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        command.process_group(0).pre_exec(move || {
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::fcntl(far_end, libc::F_SETFD, 0);
            Ok(())
        });
    }
    let leader = command.spawn()?;
    lifeline.tie(-(leader.id() as i32));
    Ok((leader, lifeline))
}

pub fn in_own_group(
    command: &mut Command,
    setup: &Setup,
    session: &Session,
    Patience { timeout, deadline, stop, leaves_daemons }: Patience,
) -> Result<Ending, Error> {
    let program = &setup.workload.program;
    command.stdin(setup.workload.input.open()?);
    let (leader, _lifeline) = spawn_tied(command).map_err(Error::io("run", program))?;
    let mut group = Group { leader, session };
    let is_overdue = || deadline.is_some_and(|deadline| Instant::now() > deadline);
    let pause = || {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if is_overdue() {
            return Err(Error::TimedOut { run: setup.to_string(), timeout });
        }
        std::thread::sleep(POLL);
        Ok(())
    };
    let status = loop {
        match group.leader.try_wait().map_err(Error::io("wait for", program))? {
            _ if stop.load(Ordering::Relaxed) => return Err(Error::Interrupted),
            Some(status) => break status,
            None => pause()?,
        }
    };

    // A child that records may outlive its parent, and may not have called `install()` yet.
    let grace = if leaves_daemons.load(Ordering::Relaxed) { SHORT_GRACE } else { GRACE };
    let mut last_sign = Instant::now();
    while status.success()
        && let members @ [_, ..] = &*group.members()
    {
        if group.is_recording(members) {
            last_sign = Instant::now();
        } else if last_sign.elapsed() > grace || is_overdue() {
            leaves_daemons.store(true, Ordering::Relaxed);
            return Ok(Ending { status, abandoned: Some(members[0].name.clone()) });
        }
        pause()?;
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
