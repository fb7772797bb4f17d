//! All that the tool prints. Results go to standard output, the rest to standard error.

use crate::execution::Execution;
use crate::text::count;
use anstyle::AnsiColor;
use frozen_kernels_bundle::Printable;
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print the result as JSON, and nothing else on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Print results, warnings and errors only
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Name every kernel, and show the output of every run
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Output {
    /// Writes to standard output. A reader that has seen enough is no error.
    pub fn bytes(&self, bytes: &[u8]) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }

    /// Prints a command's result: `value` as JSON, or else the lines of `text`.
    pub fn result(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> Vec<String>,
    ) -> io::Result<()> {
        let lines = if self.json { vec![serde_json::to_string_pretty(value)?] } else { text() };
        let line = |line: &String| {
            if self.json { format!("{line}\n") } else { format!("{}\n", Printable(line)) }
        };
        self.bytes(lines.iter().map(line).collect::<String>().as_bytes())
    }

    /// A step, in the manner of Cargo.
    pub fn status(&self, verb: &str, message: impl Display) {
        if !self.quiet {
            labelled(AnsiColor::Green, &format!("{verb:>12}"), Printable(message));
        }
    }

    /// Tells of runs that were repeated, and of files that the program wrote and that were not kept.
    pub fn interventions(&self, execution: &Execution) {
        if let Some(factor) = execution.raised_to {
            let why = "a run that failed for want of budget";
            self.status("Repeated", format_args!("{why}. --execute {factor}x starts with more"));
        }
        if let Some(first) = execution.discarded.first() {
            let files = count(execution.discarded.len() as u64, "cache file");
            let why = "that may hold made-up timings";
            self.status("Discarded", format_args!("{files} {why}, such as {first}"));
        }
    }

    /// All that there is to say of what the stand-in computed.
    pub fn execution(&self, execution: &Execution) {
        self.interventions(execution);
        execution.warnings().iter().for_each(|warning| self.warning(warning));
    }

    pub fn warning(&self, message: impl Display) {
        labelled(AnsiColor::Yellow, "warning:", Printable(message));
    }

    /// Only an error may have several lines. The later ones are indented, so that none can pass for
    /// a message of its own.
    pub fn error(&self, message: impl Display) {
        let text = message.to_string();
        let lines = Vec::from_iter(text.split('\n').map(|line| Printable(line).to_string()));
        labelled(AnsiColor::Red, "error:", lines.join("\n  "));
    }
}

/// `anstream` drops the colour under `NO_COLOR` and off a terminal.
fn labelled(colour: AnsiColor, label: &str, message: impl Display) {
    let style = colour.on_default().bold();
    let _ = anstream::stderr().write_all(format!("{style}{label}{style:#} {message}\n").as_bytes());
}

pub fn exit_code(ok: bool) -> ExitCode {
    if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
