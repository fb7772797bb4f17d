//! Showing how far a freeze has come: a bar on a terminal, and a line now and then elsewhere.

use super::Output;
use crate::context::Progress;
use crate::text::count;
use frozen_kernels_bundle::Key;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The pause between two lines on the runs, off a terminal.
const PAUSE: Duration = Duration::from_secs(30);

pub struct Meter<'a> {
    output: &'a Output,
    /// Counts the runs and the modules to compile together.
    bar: ProgressBar,
    /// The messages that are shown only once, and have been.
    said: HashSet<String>,
    last_line: Instant,
    runs: u64,
    /// The fewest runs that each recording still needs, by its spool.
    runs_left: HashMap<PathBuf, u64>,
    modules_found: u64,
    modules_done: u64,
    kernels: HashSet<Key>,
}

impl<'a> Meter<'a> {
    pub fn new(output: &'a Output) -> Self {
        let bar = if output.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
        let style =
            ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:20}] {elapsed}: {wide_msg}");
        bar.set_style(style.expect("the template is valid").progress_chars("=> "));
        bar.set_prefix("Freezing");
        bar.enable_steady_tick(Duration::from_millis(200));
        let (said, runs_left, kernels) = (HashSet::new(), HashMap::new(), HashSet::new());
        let (last_line, [runs, modules_found, modules_done]) = (Instant::now(), [0; 3]);
        Self { output, bar, said, last_line, runs, runs_left, modules_found, modules_done, kernels }
    }

    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Recording(run) => self.status("Recording", &run),
            Progress::Replaying(text) | Progress::Warning(text)
                if !self.said.insert(text.clone()) => {}
            Progress::Replaying(run) => {
                self.status("Replaying", &format!("{run}, with other tuning candidates winning"))
            }
            Progress::Warning(warning) => self.bar.suspend(|| self.output.warning(warning)),
            Progress::Retrying(run) => self.status("Retrying", &format!("{run}, this time alone")),
            Progress::Resuming => {
                self.status("Resuming", "an unfinished freeze. --fresh starts over")
            }
            Progress::Expecting { spool, runs } => _ = self.runs_left.insert(spool, runs),
            Progress::Ran { spool, kernels } => {
                self.runs += 1;
                self.runs_left.entry(spool).and_modify(|left| *left = left.saturating_sub(1));
                self.kernels.extend(kernels);
                let is_due = self.bar.is_hidden() && self.last_line.elapsed() > PAUSE;
                if is_due || self.output.verbose {
                    self.last_line = Instant::now();
                    self.status("Finished", &self.summary());
                }
            }
            Progress::Found(modules) => self.modules_found = modules,
            Progress::Assembled(kernel) => {
                self.modules_done += 1;
                if self.output.verbose {
                    self.status("Compiled", &kernel);
                } else if self.bar.is_hidden() && self.modules_done.is_multiple_of(50) {
                    self.status("Compiled", &count(self.modules_done, "kernel"));
                }
            }
        }
        let (done, all) = self.steps();
        self.bar.set_length(all);
        self.bar.set_position(done);
        self.bar.set_message(self.summary());
    }

    /// The steps that are done, and all that are known.
    fn steps(&self) -> (u64, u64) {
        let runs = self.runs + self.runs_left.values().sum::<u64>();
        (self.runs + self.modules_done, runs + self.modules_found)
    }

    /// The estimate takes the steps to come for as slow as those so far.
    fn summary(&self) -> String {
        let (done, all) = self.steps();
        let left = self.bar.elapsed().mul_f64(all.saturating_sub(done) as f64 / done.max(1) as f64);
        format!(
            "{}, {} or more to go; {} found, {} compiled; about {} left",
            count(self.runs, "run"),
            self.runs_left.values().sum::<u64>(),
            count(self.kernels.len() as u64, "kernel"),
            self.modules_done,
            HumanDuration(left),
        )
    }

    fn status(&self, verb: &str, message: &str) {
        self.bar.suspend(|| self.output.status(verb, message));
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
