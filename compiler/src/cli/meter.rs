//! Showing how far a freeze has come: a bar on a terminal, and a line now and then elsewhere.

use super::Output;
use super::output::count;
use crate::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Between two lines on the runs, off a terminal.
const PAUSE: Duration = Duration::from_secs(30);

pub struct Meter<'a> {
    output: &'a Output,
    /// Counts the runs and the modules to compile together.
    bar: ProgressBar,
    said: HashSet<Said>,
    last_line: Instant,
    runs: Count,
    modules: Count,
    kernels: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Said {
    Replaying(String),
    Warning(String),
}

#[derive(Default)]
struct Count {
    done: u64,
    all: u64,
}

impl<'a> Meter<'a> {
    pub fn new(output: &'a Output) -> Self {
        let bar = if output.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
        let style =
            ProgressStyle::with_template("{prefix:>12.cyan.bold} [{bar:20}] {elapsed}: {wide_msg}");
        bar.set_style(style.expect("the template is valid").progress_chars("=> "));
        bar.set_prefix("Freezing");
        bar.enable_steady_tick(Duration::from_millis(200));
        let (said, runs, modules, kernels) = Default::default();
        Self { output, bar, said, last_line: Instant::now(), runs, modules, kernels }
    }

    pub fn show(&mut self, progress: Progress) {
        match progress {
            Progress::Recording(run) => self.status("Recording", &run),
            Progress::Replaying(run) => self.say_once(Said::Replaying(run)),
            Progress::Warning(warning) => self.say_once(Said::Warning(warning)),
            Progress::Retrying(run) => self.status("Retrying", &format!("{run}, this time alone")),
            Progress::Resuming => {
                self.status("Resuming", "an unfinished freeze. --fresh starts over")
            }
            Progress::Runs { done, left, kernels } => {
                (self.runs, self.kernels) = (Count { done, all: done + left }, kernels);
                let is_due = self.bar.is_hidden() && self.last_line.elapsed() > PAUSE;
                if is_due || self.output.verbose {
                    self.last_line = Instant::now();
                    self.status("Finished", &self.summary());
                }
            }
            Progress::Found(modules) => self.modules.all = modules,
            Progress::Compiled(kernel) => {
                self.modules.done += 1;
                if self.output.verbose {
                    self.status("Compiled", &kernel);
                } else if self.bar.is_hidden() && self.modules.done.is_multiple_of(50) {
                    self.status("Compiled", &count(self.modules.done, "kernel"));
                }
            }
        }
        let Count { done, all } = self.steps();
        self.bar.set_length(all);
        self.bar.set_position(done);
        self.bar.set_message(self.summary());
    }

    fn steps(&self) -> Count {
        Count { done: self.runs.done + self.modules.done, all: self.runs.all + self.modules.all }
    }

    /// The estimate takes the steps to come for as slow as those so far.
    fn summary(&self) -> String {
        let Count { done, all } = self.steps();
        let left = self.bar.elapsed().mul_f64(all.saturating_sub(done) as f64 / done.max(1) as f64);
        format!(
            "{}, {} or more to go; {} found, {} compiled; about {} left",
            count(self.runs.done, "run"),
            self.runs.all - self.runs.done,
            count(self.kernels, "kernel"),
            self.modules.done,
            HumanDuration(left),
        )
    }

    fn status(&self, verb: &str, message: &str) {
        self.bar.suspend(|| self.output.status(verb, message));
    }

    fn say_once(&mut self, said: Said) {
        match &said {
            _ if self.said.contains(&said) => {}
            Said::Replaying(run) => {
                self.status("Replaying", &format!("{run}, with other tuning candidates winning"))
            }
            Said::Warning(warning) => self.bar.suspend(|| self.output.warning(warning)),
        }
        self.said.insert(said);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
