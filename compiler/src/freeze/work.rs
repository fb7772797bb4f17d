//! The threads of a freeze, which assemble while recording goes on.

use crate::compile::Modules;
use crate::slots::Slots;
use crate::spool::Stock;
use crate::{Error, Runner};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

type Record<'a> = &'a (dyn Fn(usize) -> Result<(), Error> + Sync);

/// Runs the threads. Each records a lane while one waits, and otherwise compiles what the spools
/// have received, until the lanes are done. With no lane, they compile all that is left. The first error stops them all.
pub fn work<'c>(
    runner: &Runner,
    slots: &Slots,
    modules: &Modules,
    (lanes, record): (usize, Record),
    stocks: &(dyn Fn() -> Vec<Stock<'c>> + Sync),
) -> Result<(), Error> {
    let (started, finished, failure) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(None));
    let worker = || -> Result<(), Error> {
        while let Some(lane) =
            Some(started.fetch_add(1, Ordering::SeqCst)).filter(|lane| *lane < lanes)
        {
            record(lane)?;
            finished.fetch_add(1, Ordering::SeqCst);
        }
        while !runner.stop.load(Ordering::Relaxed) {
            let is_last_look = finished.load(Ordering::SeqCst) == lanes;
            if is_last_look && lanes > 0 {
                return Ok(());
            }
            match modules.next(stocks) {
                Some(job) => {
                    let _slot = slots.take();
                    modules.compile(job)?;
                }
                None if is_last_look => return Ok(()),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
        Err(Error::Interrupted)
    };
    std::thread::scope(|scope| {
        for _ in 0..slots.count {
            scope.spawn(|| {
                if let Err(error) = worker() {
                    failure.lock().unwrap().get_or_insert(error);
                    runner.stop.store(true, Ordering::Relaxed);
                }
            });
        }
    });
    let failure = failure.into_inner().unwrap();
    // The flag stays set only for the caller's own interruption, so that the runner can be reused.
    runner.stop.store(matches!(failure, Some(Error::Interrupted)), Ordering::Relaxed);
    failure.map_or(Ok(()), Err)
}
