//! The thread that writes to the disk cache, so that a slow disk holds up nothing else.

use super::{contained, lock, threads};
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long all flushes and the exit together wait for one backlog.
const PATIENCE: Duration = Duration::from_millis(1500);

type Job = Box<dyn FnOnce() + Send>;

struct Backlog {
    jobs: VecDeque<Job>,
    is_worked_on: bool,
    waited: Duration,
}

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { jobs: VecDeque::new(), is_worked_on: false, waited: Duration::ZERO });
static CLEARED: Condvar = Condvar::new();

/// Has `job` done after those before it. Where no thread can be had, the caller does it.
pub fn submit(job: impl FnOnce() + Send + 'static) {
    let mut backlog = lock(&BACKLOG);
    backlog.jobs.push_back(Box::new(job));
    let is_worked_on = std::mem::replace(&mut backlog.is_worked_on, true);
    drop(backlog);
    if !is_worked_on && !threads::spawn("frozen-store", work) {
        work();
    }
}

fn work() {
    while let Some(job) = next() {
        contained(job);
    }
}

fn next() -> Option<Job> {
    let mut backlog = lock(&BACKLOG);
    if backlog.jobs.is_empty() {
        (backlog.is_worked_on, backlog.waited) = (false, Duration::ZERO);
        CLEARED.notify_all();
    }
    backlog.jobs.pop_front()
}

/// Waits for the jobs, though not for long, and says whether they are done.
pub fn wait() -> bool {
    let (backlog, started) = (lock(&BACKLOG), Instant::now());
    let patience = PATIENCE.saturating_sub(backlog.waited);
    let (mut backlog, _) = CLEARED
        .wait_timeout_while(backlog, patience, |backlog| backlog.is_worked_on)
        .unwrap_or_else(PoisonError::into_inner);
    if backlog.is_worked_on {
        backlog.waited += started.elapsed();
    }
    !backlog.is_worked_on
}

/// Waits for the jobs, however long they take.
pub fn wait_to_the_end() {
    drop(CLEARED.wait_while(lock(&BACKLOG), |backlog| backlog.is_worked_on));
}
