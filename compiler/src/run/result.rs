//! What a run left behind, and what it means.

use super::signals;
use super::trouble::Trouble;
use crate::backend::Backend;
use crate::backend::vulkan::shim::Traces;
use crate::stand_in::{Journal, RecentCall};
use crate::{Error, Execution};
use frozen_kernels_bundle::cuda::DriverVersion;
use frozen_kernels_bundle::{Device, Manifest};
use frozen_kernels_host::linked::Copies;
use frozen_kernels_host::report::Report;
use frozen_kernels_host::session::{Outcome, Process, Runtime};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitStatus;

const MANY_KERNELS: u64 = 32;

/// The warning for a large program that times itself, and has met only ties.
pub(crate) const UNEXPLORED: &str = "the program times kernels by itself. On a card its tuner may try \
    other variants than here, and compile them. Turn its tuning off in production, or add a workload \
    in which it tries every variant";

pub(crate) struct Run {
    /// The workload and the device, for messages.
    pub label: String,
    pub status: ExitStatus,
    pub processes: Vec<Process>,
    /// What a server's processes had done after each set of values but the last.
    pub earlier: Vec<Vec<Process>>,
    /// That of each process.
    pub(super) runtimes: Vec<Runtime>,
    pub journal: Option<Journal>,
    /// What it did on Mesa's shim, and the files that it wrote there which may hold timings.
    pub(super) traces: Traces,
    pub(super) discarded: BTreeSet<PathBuf>,
    /// What to do, if it panicked for want of another back end's device.
    pub(super) wrong_target: Option<&'static str>,
    /// The end of the output, if it was not shown.
    pub(super) output: String,
    /// The name of a process that outlived the program, and was killed.
    pub(super) abandoned: Option<String>,
    pub(super) trouble: Option<Trouble>,
    pub(super) is_cut_short: bool,
    /// Why an earlier try hung.
    pub(super) hang: Option<String>,
    /// The driver that was chosen, and a call that the program made and that driver lacks.
    pub(super) lacked: Option<(DriverVersion, RecentCall)>,
}

impl Run {
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.processes.iter().filter_map(|process| process.outcome.as_ref())
    }

    pub fn devices(&self) -> Vec<&Device> {
        self.outcomes().flat_map(|outcome| &outcome.devices).collect()
    }

    /// The builds whose kernels were WGSL, each with its device.
    pub fn unstored(&self) -> Vec<Manifest> {
        let manifest = |(process, runtime): (&Process, &Runtime)| {
            let device =
                process.outcome.as_ref().filter(|it| it.report.wgsl > 0)?.devices.first()?;
            Some(Manifest::of(device, process.build.clone()?, &runtime.cubecl))
        };
        self.processes.iter().zip(&self.runtimes).filter_map(manifest).collect()
    }

    pub fn is_on_wgsl(&self, backend: &dyn Backend) -> bool {
        self.unstored().iter().any(|it| backend.owns(&it.platform))
    }

    pub fn is_untaped(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.untaped)
    }

    /// Whether the program read the stand-in's clock outside CubeCL's tuner.
    pub fn times_itself(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.timed)
    }

    /// Whether it has so many kernels that a search through their variants could take hours.
    pub fn is_large(&self) -> bool {
        let report = self.report();
        report.bundle + report.disk + report.jit >= MANY_KERNELS
    }

    /// The newest call that it made of those that not every driver has.
    pub fn newest_call(&self) -> Option<RecentCall> {
        self.journal.as_ref()?.newest_call
    }

    /// What the user should know, though the run may be good.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let discarded = self.discarded.first().map(|file| {
            format!(
                "{} was not kept, since it may hold timings of kernels that never ran",
                file.display()
            )
        });
        self.killings().chain(self.traces.doubt().map(String::from)).chain(discarded)
    }

    /// A warning for each reason that we had to kill a process.
    fn killings(&self) -> impl Iterator<Item = String> {
        let abandoned = self.abandoned.iter().map(|name| {
            format!(
                "the program left {name} running, which was stopped. Kernels that it would have \
                 launched are not covered; make the program wait for it"
            )
        });
        abandoned.chain(self.hang.iter().map(|cause| {
            format!(
                "the program hung, and was started again: {cause}. It can do so in production too"
            )
        }))
    }

    /// Whether the program read back memory that may not hold what it would on a card.
    pub fn has_read_uncomputed(&self) -> bool {
        self.traces.has_read || !self.execution().uncomputed_reads.is_empty()
    }

    /// Whether the program ended as one does when memory runs out.
    pub fn was_killed(&self) -> bool {
        signals::was_killed(
            self.trouble.as_ref().and_then(Trouble::server_status).unwrap_or(self.status),
        )
    }

    /// Whether it failed in a way that other programs on the machine may have caused. A run that
    /// has used up its time is not worth another.
    pub fn may_have_failed_by_chance(&self) -> bool {
        !self.status.success() && !self.trouble.as_ref().is_some_and(Trouble::is_timeout)
    }

    /// What the stand-in computed.
    pub fn execution(&self) -> Execution {
        self.journal.as_ref().map(|journal| journal.execution.clone()).unwrap_or_default()
    }

    /// Fails unless the program ended well, with the runtime installed, having launched something.
    pub fn diagnose(&self) -> Result<(), Error> {
        let run = self.label.clone();
        if let Some((driver, call)) = self.lacked {
            return Err(Error::LacksNewerCall { run, driver, call: call.to_string() });
        }
        if let Some(journal) = self.journal.as_ref().filter(|journal| !journal.lacking.is_empty()) {
            return Err(Error::Lacking {
                run,
                calls: Vec::from_iter(journal.lacking.clone()).join(", "),
            });
        }
        if let Some(problem) = self.processes.iter().find_map(|process| process.problem.clone()) {
            return Err(Error::Runtime { run, problem });
        }
        if let Some(error) = self.traces.failure() {
            return Err(error);
        }
        let has_loaded = self.outcomes().any(|outcome| !outcome.kernels.is_empty());
        if let Some(advice) = self.wrong_target.filter(|_| !has_loaded && !self.status.success()) {
            return Err(Error::WrongTarget { run, advice });
        }
        if !self.status.success() {
            let mut doubts = self.execution().doubts();
            doubts.extend(self.traces.doubt().map(String::from));
            let doubts = doubts.iter().map(|doubt| format!("\nnote: {doubt}"));
            if let Some(trouble) = &self.trouble {
                let problem = [trouble.explain(&self.output)].into_iter().chain(doubts).collect();
                return Err(Error::Server { run, problem });
            }
            let output = [self.output.clone()].into_iter().chain(doubts).collect();
            return Err(Error::Failed { run, status: self.status, output, advice: self.advice() });
        }
        if self.processes.is_empty() {
            return Err(Error::NotInstalled(run));
        }
        if !self.outcomes().any(|outcome| outcome.launched) {
            if let Some(problem) = self.rival() {
                return Err(Error::Runtime { run, problem });
            }
            return Err(match &self.journal {
                Some(journal)
                    if journal.launched && self.outcomes().count() < self.processes.len() =>
                {
                    let problem = "it ended without running exit handlers. Return from main, or call std::process::exit. If it is a server, update frozen-kernels".into();
                    Error::Runtime { run, problem }
                }
                Some(journal) if journal.launched => {
                    Error::NotInstalled(format!("the process of {run} that launches kernels"))
                }
                _ => Error::NothingLaunched(run),
            });
        }
        Ok(())
    }

    /// Says so if a process has its runtime on another CubeCL than its kernels. An older runtime
    /// does not notice that by itself.
    fn rival(&self) -> Option<String> {
        self.processes.iter().zip(&self.runtimes).find_map(|(process, runtime)| {
            let copies = Copies::in_parts([&*std::fs::read(&process.object).ok()?]);
            let rival = copies.rival_of(&runtime.cubecl).filter(|rival| rival.is_alone())?;
            Some(rival.message(&runtime.package))
        })
    }

    /// A likely cause of a failure.
    fn advice(&self) -> &'static str {
        if let Some(cause) = signals::likely_cause(self.status) {
            return cause;
        }
        let has_launched = self.outcomes().any(|outcome| outcome.launched)
            || self.journal.as_ref().is_some_and(|journal| journal.launched);
        if self.processes.is_empty() || has_launched {
            return "Make sure that it runs with these arguments.";
        }
        "Make sure that it runs with these arguments. It ended after install() and before its first \
         kernel. If it configures CubeCL or a kernel cache itself, call frozen_kernels::install() after \
         that, and before it opens a device"
    }

    /// Whether a process was killed, or ended without its exit handlers.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// The reports of all processes as one.
    pub fn report(&self) -> Report {
        let mut origins = BTreeMap::new();
        for (key, &origin) in self.outcomes().flat_map(|outcome| &outcome.kernels) {
            origins.entry(key).and_modify(|worst| *worst = origin.max(*worst)).or_insert(origin);
        }
        let mut report = Report::default();
        self.outcomes().for_each(|outcome| report.absorb(&outcome.report));
        report.count(origins.into_values());
        report.add_up();
        report
    }
}
