//! Running a server: waiting until it is ready, driving it with its client, and stopping it.

use super::group::Group;
use super::port::{self, Port};
use super::tail::Tail;
use super::trouble::{Kind, Trouble};
use super::wait::Waiter;
use super::{RunResult, RunSpec};
use crate::Error;
use crate::project::Workload;
use frozen_kernels_host::session::Process;
use rustix::process::Signal;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The pause between two tries of a client. A client also notices a server's death about this much before we do.
const CLIENT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server<'a> {
    pub group: Group<'a>,
    pub spec: &'a RunSpec<'a>,
    pub port: Option<&'a Port>,
    pub waiter: Waiter<'a>,
}

impl Server<'_> {
    pub fn serve(mut self) -> Result<RunResult, Error> {
        let mut trouble = match self.port {
            Some(port) => match self.wait_for(port)? {
                None => self.run_client(0)?,
                trouble => trouble,
            },
            None => self.run_client_until_it_succeeds()?,
        };
        let mut earlier = Vec::new();
        while trouble.is_none() {
            let processes = self.collect_reports()?;
            let is_done = earlier.len() + 1 >= self.spec.values.len();
            if is_done || !is_as_good_as_new(&processes) || self.end()?.is_some() {
                self.stop()?;
                return Ok(RunResult { earlier, ..RunResult::default() });
            }
            self.end_the_call(&processes)?;
            earlier.push(processes);
            self.waiter.since = Instant::now();
            trouble = self.run_client(earlier.len())?;
        }
        Ok(RunResult { trouble, earlier, ..RunResult::failure() })
    }

    /// The server's status once it is gone. A wrapper that succeeds may leave the server running.
    fn end(&mut self) -> Result<Option<ExitStatus>, Error> {
        let status = self.group.status()?;
        Ok(status.filter(|status| !status.success() || self.group.members().is_empty()))
    }

    fn wait_for(&mut self, port: &Port) -> Result<Option<Trouble>, Error> {
        while !port.accepts() {
            if let Some(status) = self.end()? {
                return Ok(Some(self.trouble(Kind::EndedEarly(status), String::new())));
            }
            if self.waiter.is_overdue() {
                let kind = Kind::NeverListened { port: port.number() };
                return Ok(Some(self.trouble(kind, String::new())));
            }
            self.waiter.nap()?;
        }
        Ok(None)
    }

    fn run_client_until_it_succeeds(&mut self) -> Result<Option<Trouble>, Error> {
        let mut last_failure = None;
        while !self.waiter.is_overdue() {
            match self.run_client(0)? {
                Some(Trouble { kind: Kind::ClientFailed(_), client_output, .. }) => {
                    last_failure = Some(client_output)
                }
                // The deadline has cut a try short that would have failed like the others.
                Some(Trouble { kind: Kind::ClientHung, .. }) if last_failure.is_some() => {}
                verdict => return Ok(verdict),
            }
        }
        Ok(Some(self.trouble(Kind::NeverAnswered, last_failure.unwrap_or_default())))
    }

    /// Runs the client with the n-th set of values.
    fn run_client(&mut self, n: usize) -> Result<Option<Trouble>, Error> {
        let (mut client, tail) = start_client(&port::filled(self.spec, n, self.port))?;
        // A server may end well at its client's request, before the client does.
        let has_failed = |status: ExitStatus| !status.success();
        while client.status()?.is_none()
            && !self.group.status()?.is_some_and(has_failed)
            && !self.waiter.is_overdue()
        {
            self.waiter.nap()?;
        }
        let ended = client.status()?;
        if ended.is_some_and(|status| status.success())
            && !self.group.status()?.is_some_and(has_failed)
        {
            return Ok(None);
        }
        std::thread::sleep(CLIENT_PAUSE);
        drop(client);
        let kind = match (self.end()?, ended) {
            (Some(status), _) => Kind::Died(status),
            (None, Some(status)) => Kind::ClientFailed(status),
            (None, None) => Kind::ClientHung,
        };
        Ok(Some(self.trouble(kind, tail.quoted())))
    }

    fn trouble(&self, kind: Kind, client_output: String) -> Trouble {
        Trouble { kind, timeout: self.waiter.timeout, client_output }
    }

    /// SIGTERM ends most programs without their exit handlers, so the runtime reports before it.
    fn collect_reports(&self) -> Result<Vec<Process>, Error> {
        let session = self.waiter.session;
        session.call_for_reports().map_err(Error::io("write to", session.dir()))?;
        while self.group.members().iter().any(|member| session.owes_a_report(member.pid)) {
            self.waiter.pause()?;
        }
        Ok(session.processes().unwrap_or_default())
    }

    /// Has the living processes that have reported do so again at the next call.
    fn end_the_call(&self, processes: &[Process]) -> Result<(), Error> {
        let has_reported =
            |pid: &u32| processes.iter().any(|it| it.pid == *pid && it.outcome.is_some());
        let members = self.group.members().into_iter().map(|member| member.pid);
        let (session, answered) =
            (self.waiter.session, Vec::from_iter(members.filter(has_reported)));
        session.end_the_call(&answered).map_err(Error::io("write to", session.dir()))
    }

    /// Whatever ignores the signal is killed with the group.
    fn stop(&self) -> Result<(), Error> {
        let deadline = Instant::now() + self.waiter.grace();
        self.group.signal_members(Signal::TERM);
        while !self.group.members().is_empty() {
            if Instant::now() > deadline {
                self.waiter.shorten_grace();
                break;
            }
            self.waiter.nap()?;
        }
        Ok(())
    }
}

/// Whether the next request will launch what it would in a new start. A race that has been run is not
/// run again, though its candidates may need other kernels for another shape.
fn is_as_good_as_new(processes: &[Process]) -> bool {
    let mut outcomes = processes.iter().filter_map(|process| process.outcome.as_ref()).peekable();
    outcomes.peek().is_some() && outcomes.all(|outcome| outcome.report.tuning.measured == 0)
}

/// The client is no part of the session, and does not meet the stand-in.
fn start_client(workload: &Workload) -> Result<(Group<'static>, Tail), Error> {
    let (program, args) = workload.client.split_first().expect("a server has a client");
    let mut command = workload.command(program, args);
    command.stdin(Stdio::null());
    let tail = Tail::of(&mut command)?;
    Ok((Group::start(&mut command, None)?, tail))
}
