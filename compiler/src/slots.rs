//! How many programs and assemblers run at once.

use crate::Error;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};

const MAX: usize = 1024;

pub struct Slots {
    pub count: usize,
    free: Mutex<usize>,
    freed: Condvar,
}

/// Free again once it is dropped.
pub struct Slot<'a>(&'a Slots);

impl Slots {
    /// By default one a core.
    pub fn new(jobs: Option<NonZero<usize>>) -> Self {
        let jobs = jobs.or(std::thread::available_parallelism().ok());
        let count = jobs.map_or(1, NonZero::get).min(MAX);
        Self { count, free: count.into(), freed: Condvar::new() }
    }

    pub fn take(&self) -> Slot<'_> {
        *self.freed.wait_while(self.free.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Slot(self)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.free.lock().unwrap() += 1;
        self.0.freed.notify_one();
    }
}

/// Works through `items` on some threads, and keeps their order. None is begun after an error.
pub fn map<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    let (waiting, has_failed) = (Mutex::new(items.iter().enumerate()), AtomicBool::new(false));
    let next = || waiting.lock().unwrap().next().filter(|_| !has_failed.load(Ordering::Relaxed));
    let done = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some((position, item)) = next() {
                    let result = work(item);
                    has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
                    done.lock().unwrap().push((position, result));
                }
            });
        }
    });
    let mut done = done.into_inner().unwrap();
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, result)| result).collect()
}
