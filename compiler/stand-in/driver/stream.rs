//! Streams and events. All work is done when its call returns, so only time is kept.

use super::benchmark;
use super::status::*;
use crate::settings::{SETTINGS, note};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, Once};

thread_local! {
    /// Made-up nanoseconds. CubeCL drives each device from one thread.
    static CLOCK: Cell<u64> = const { Cell::new(0) };
}

pub fn pass_time(nanoseconds: u64) {
    CLOCK.set(CLOCK.get() + nanoseconds);
}

/// A handle with nothing behind it. 1 and 2 name CUDA's default streams.
fn handle() -> Result<usize, Status> {
    static NEXT: AtomicUsize = AtomicUsize::new(16);
    Ok(NEXT.fetch_add(16, Ordering::Relaxed))
}

/// What an event holds.
#[derive(Clone, Copy, Default)]
pub struct Record {
    nanoseconds: u64,
    is_benchmark: bool,
}

type Event = *mut Mutex<Record>;

/// # Safety
/// Both events are alive.
unsafe fn milliseconds(start: Event, end: Event) -> f32 {
    static TIMED: Once = Once::new();
    // SAFETY: the caller's promise.
    let [start, end] = [start, end].map(|event| *unsafe { &*event }.lock().unwrap());
    if !end.is_benchmark {
        TIMED.call_once(|| {
            note(crate::protocol::Event::Timed);
            if let Some(link) = &SETTINGS.cache_link {
                let _ = std::fs::rename(link.with_extension("next"), link);
            }
        });
    }
    (end.nanoseconds as f64 - start.nanoseconds as f64) as f32 / 1e6
}

answering! {
    fn cuStreamCreate() -> usize { handle() }
    fn cuStreamCreateWithPriority() -> usize { handle() }
    fn cuEventCreate() -> Event { Ok(Box::into_raw(Box::default())) }
    fn cuEventElapsedTime(start: Event, end: Event) -> f32 {
        // SAFETY: the driver API requires live events.
        Ok(unsafe { milliseconds(start, end) })
    }
    fn cuEventElapsedTime_v2(start: Event, end: Event) -> f32 {
        note_call!(cuEventElapsedTime_v2);
        // SAFETY: the driver API requires live events.
        Ok(unsafe { milliseconds(start, end) })
    }
}

succeeding!(
    cuStreamSynchronize cuStreamWaitEvent cuStreamQuery cuStreamDestroy_v2
    cuEventSynchronize cuEventQuery
);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventRecord(event: Event, _stream: usize) -> Status {
    // A window without a launch must still have a length.
    pass_time(1000);
    let record = Record { nanoseconds: CLOCK.get(), is_benchmark: benchmark::is_benchmark() };
    // SAFETY: the driver API requires a live event.
    *unsafe { &*event }.lock().unwrap() = record;
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuEventDestroy_v2(event: Event) -> Status {
    // SAFETY: it came from `cuEventCreate`, and is destroyed once.
    drop(unsafe { Box::from_raw(event) });
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuCtxGetStreamPriorityRange(
    least: *mut i32,
    greatest: *mut i32,
) -> Status {
    // SAFETY: the driver API requires valid or null out-parameters.
    unsafe { (answer(least, Ok(0)), answer(greatest, Ok(-5))) };
    SUCCESS
}
