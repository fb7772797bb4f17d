//! Running a command to its end, and asserting on what it did.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or 128 and the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub usage: Usage,
}

/// What a process and its children took.
#[derive(Debug, Clone, Copy)]
pub struct Usage {
    pub wall: Duration,
    pub cpu: Duration,
    /// The peak of the largest process.
    pub memory_bytes: u64,
}

pub trait Run {
    fn run(&mut self) -> Outcome;
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let started = Instant::now();
        #[expect(clippy::zombie_processes, reason = "`wait4` reaps it")]
        let child = self.spawn().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and both pointers are to live values.
        let used = unsafe {
            let mut used: libc::rusage = std::mem::zeroed();
            assert!(libc::wait4(child.id() as i32, &mut status, 0, &mut used) > 0);
            used
        };
        let wall = started.elapsed();
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let usage = Usage {
            wall,
            cpu: time(used.ru_utime) + time(used.ru_stime),
            memory_bytes: used.ru_maxrss as u64 * 1024,
        };
        let code = if libc::WIFEXITED(status) {
            libc::WEXITSTATUS(status)
        } else {
            128 + libc::WTERMSIG(status)
        };
        Outcome { code, stdout: text(stdout), stderr: text(stderr), usage }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let (stdout, stderr) = (&self.stdout, &self.stderr);
        assert!(
            stdout.contains(words) || stderr.contains(words),
            "{words:?} is not in:\n{stdout}\n{stderr}"
        );
        self
    }

    /// Asserts that it succeeded, and that the runtime gave one warning for each of `words`, with
    /// those words in it, and no other.
    #[track_caller]
    pub fn warns(self, words: &[&str]) -> Self {
        let warnings: Vec<_> =
            self.stderr.lines().filter(|line| line.starts_with("frozen-kernels:")).collect();
        let matches = words.iter().all(|words| warnings.iter().any(|line| line.contains(words)));
        assert!(
            warnings.len() == words.len() && matches,
            "expected {words:?} in:\n{}",
            self.stderr
        );
        self.ok()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}
