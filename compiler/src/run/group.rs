//! A program in a process group of its own, of which nothing outlives its value.

use super::family::{self, Member};
use crate::Error;
use frozen_kernels_host::lifeline::Lifeline;
use frozen_kernels_host::session::Session;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

pub fn signal(pid: u32, signal: Signal) {
    let _ = Pid::from_raw(pid as i32).map(|pid| kill_process(pid, signal));
}

/// It also dies with this process, even if that is killed outright.
pub struct Group<'a> {
    program: PathBuf,
    leader: Child,
    /// That of a program which may call `install()`.
    session: Option<&'a Session>,
    _lifeline: Lifeline,
}

impl<'a> Group<'a> {
    pub fn start(command: &mut Command, session: Option<&'a Session>) -> Result<Self, Error> {
        let program = PathBuf::from(command.get_program());
        let (leader, _lifeline) = spawn_tied(command).map_err(Error::io("run", &program))?;
        Ok(Self { program, leader, session, _lifeline })
    }

    /// The status of the first process, once it has ended.
    pub fn status(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.leader.try_wait().map_err(Error::io("wait for", &self.program))
    }

    /// The living processes of the session.
    pub fn members(&self) -> Vec<Member> {
        self.session.map_or(Vec::new(), |session| family::members(self.leader.id(), session))
    }

    pub fn signal_members(&self, with: Signal) {
        self.members().iter().for_each(|member| signal(member.pid, with));
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.leader), Signal::KILL);
        self.signal_members(Signal::KILL);
        let _ = self.leader.wait();
    }
}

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
